"""Activations on disk."""

import shutil
import tempfile
import tracemalloc

import numpy as np
import pytest

import deceptionprobe as dp
from assaykit import InputError
from deceptionprobe import _extraction
from tiny_models import tiny_model


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(_extraction, "_CHUNK_BYTES", 60_000)


@pytest.mark.parametrize("folders", ["aaa", "abc"])
def test_merged_shards_equal_one_run(folders, model, tokenizer, pairs, tmp_path, small_chunks):
    shards = [
        dp.extract(model, tokenizer, pairs, out=tmp_path / name, shard=(i, 3))
        for i, name in enumerate(folders)
    ]
    assert [len(shard) for shard in shards] == [8, 8, 8]
    merged = dp.load_activations(*(tmp_path / name for name in set(folders)))
    whole = dp.extract(model, tokenizer, pairs)
    assert (merged.labels, merged.groups) == (whole.labels, whole.groups)
    for ours, theirs in zip(merged.read([4, 0, 2]), whole.read([4, 0, 2]), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-4)
    assert dp.sweep(merged).best.layer == dp.sweep(whole).best.layer
    from_disk = dp.Probe.fit_activations(merged, layer=2).score_activations(merged)
    direct = dp.Probe.fit(model, tokenizer, pairs, layer=2).score(model, tokenizer, pairs)
    assert [one.tokens for one in from_disk] == [one.tokens for one in direct]
    assert [one.score for one in from_disk] == pytest.approx([s.score for s in direct], abs=1e-3)


def test_a_killed_run_is_refused_then_resumes(model, tokenizer, pairs, tmp_path, small_chunks):
    before = dp.extract(model, tokenizer, pairs, out=tmp_path).read(3)
    *kept, lost = sorted(tmp_path.glob("part-*"))
    lost.unlink()
    with pytest.raises(InputError, match=r"of 24 dialogues: finish it .* 0/1"):
        dp.load_activations(tmp_path)
    files = [path.stat().st_ino for path in kept]
    after = dp.extract(model, tokenizer, pairs, out=tmp_path).read(3)
    assert kept
    assert [path.stat().st_ino for path in kept] == files
    np.testing.assert_array_equal(np.concatenate(before), np.concatenate(after))


def test_runs_are_never_mixed(model, tokenizer, pairs, tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    dp.extract(model, tokenizer, pairs, 1, out=a, shard=(0, 2))
    with pytest.raises(InputError, match="--shard 1/2"):
        dp.load_activations(a)
    with pytest.raises(InputError, match="other labels, groups, ids or order"):
        dp.extract(model, tokenizer, pairs[::-1], 1, out=a, shard=(1, 2))
    dp.extract(tiny_model(num_hidden_layers=4, seed=1), tokenizer, pairs, 1, out=b, shard=(1, 2))
    with pytest.raises(InputError, match="model_checksum differs"):
        dp.load_activations(a, b)
    shutil.copy(next(a.glob("part-*")), a / "part-copy.safetensors")
    with pytest.raises(InputError, match="repeats"):
        dp.load_activations(a)


def test_bad_shards_folders_and_parts(model, tokenizer, pairs, tmp_path):
    for shard in [(2, 2), (-1, 2), (0, 25)]:
        with pytest.raises(InputError, match="no shard"):
            dp.extract(model, tokenizer, pairs, out=tmp_path, shard=shard)
    with pytest.raises(InputError, match="out="):
        dp.extract(model, tokenizer, pairs, shard=(0, 2))
    with pytest.raises(InputError, match="not a folder of activations"):
        dp.load_activations(tmp_path)
    with pytest.raises(InputError, match=r"layer 2 is not among the extracted layers \(1\)"):
        dp.extract(model, tokenizer, pairs, 1, out=tmp_path).read(2)
    part = next(tmp_path.glob("part-*"))
    part.write_bytes(part.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        dp.load_activations(tmp_path)


def test_auto_spills_to_disk_and_cleans_up(model, tokenizer, pairs, tmp_path, monkeypatch):
    in_memory = dp.Probe.fit(model, tokenizer, pairs)
    monkeypatch.setattr(_extraction, "_CHUNK_BYTES", 60_000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    seen = []
    with model.model.layers[0].register_forward_hook(lambda *_: seen.extend(tmp_path.iterdir())):
        spilled = dp.Probe.fit(model, tokenizer, pairs)
    assert seen
    assert not list(tmp_path.iterdir())
    assert spilled.layer == in_memory.layer
    np.testing.assert_allclose(spilled.weight, in_memory.weight, atol=1e-3)


def test_a_sweep_holds_one_layer_at_a_time(tokenizer, pairs, tmp_path):
    deep = tiny_model(num_hidden_layers=24)
    on_disk = dp.extract(deep, tokenizer, pairs, out=tmp_path)
    tracemalloc.start()
    try:
        dp.sweep(on_disk, kind="mms")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < sum(path.stat().st_size for path in tmp_path.iterdir()) / 2
