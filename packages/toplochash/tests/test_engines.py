"""Streams, and receipts from rows in the forms that serving engines give."""

import tracemalloc
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

import toplochash as tl
from assaykit import InputError

from .small import rows_of, small_model

PROMPT, OUTPUT = list(range(10, 19)), list(range(50, 90))
ROWS = torch.randn(48, 128, generator=torch.Generator().manual_seed(0)).bfloat16()


def build(rows, **options):
    return tl.build_receipt(PROMPT, OUTPUT, rows, model="m", **options)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.integers(0, 48), st.integers(1, 50), st.sets(st.integers(1, 47)))
def test_a_stream_gives_the_same_bytes_however_rows_arrive(n_prompt, block_rows, cuts):
    stream = tl.ProofStream(n_prompt, block_rows)
    for start, end in pairwise([0, *sorted(cuts), 48]):
        buffer = ROWS[start:end].clone()
        stream.add(buffer.squeeze(0))
        buffer.zero_()  # as an engine reuses it
    whole = [ROWS[:n_prompt], *ROWS[n_prompt:]] if n_prompt else ROWS
    assert stream.finish() == tl.build_proofs_bytes(whole, block_rows, skip_prefill=not n_prompt)


def test_a_stream_holds_one_block():
    block, stream = np.ones((32, 4096), np.float16), tl.ProofStream()
    stream.add(block)
    tracemalloc.start()
    for _ in range(20):
        for row in block:
            stream.add(row)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert block.nbytes < peak < 3 * block.nbytes


def test_a_stream_refuses_misuse_and_never_hides_a_bad_block():
    stream = tl.ProofStream(4)
    with pytest.raises(InputError, match="no rows"):
        stream.finish()
    stream.add(ROWS[:3])
    with pytest.raises(InputError, match="3 of 4 prompt rows"):
        stream.finish()
    with pytest.raises(InputError, match="row 3 is float16"):
        stream.add(ROWS[3].half())
    stream.add(ROWS[3])
    for attempt in (lambda: stream.add(ROWS * torch.nan), stream.finish, lambda: stream.add(ROWS)):
        with pytest.raises(InputError, match="block 1 holds NaN"):
            attempt()


def test_vllm_rows_from_before_the_final_norm(tmp_path):
    model, taken = small_model(), []
    model.model.norm.weight.data.uniform_(0.5, 2, generator=torch.Generator().manual_seed(0))
    with model.model.norm.register_forward_pre_hook(lambda _, args: taken.append(args[0][0])):
        expected = build(rows_of(model, PROMPT, OUTPUT))
    save_file({"hidden_states": taken[0][:, None].contiguous()}, tmp_path / "request.safetensors")
    rows = load_file(tmp_path / "request.safetensors")["hidden_states"]
    assert rows.shape == (48, 1, 128)
    assert build(rows, norm=model.model.norm) == expected
    assert build(rows.float().numpy(), norm=model.model.norm, dtype="bfloat16") == expected
    assert tl.verify(model, expected).ok
    assert not tl.verify(model, build(rows)).ok


def test_vllm_rows_at_the_logits_processor_have_no_prompt_block(model):
    rows, stream = rows_of(model, PROMPT, OUTPUT)[-len(OUTPUT) :], tl.ProofStream()
    for row in rows:
        stream.add(row)
    receipt = build(stream)
    assert receipt == build(rows, skip_prefill=True)
    assert [block.rows for block in tl.verify(model, receipt).blocks if block.ok] == [32, 8]
    assert not tl.verify(model, replace(receipt, prompt_ids=PROMPT[::-1])).ok


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_sglang_rows_are_lists_of_floats(dtype):
    rows = rows_of(small_model(dtype=dtype), PROMPT, OUTPUT)
    lists = [rows[: len(PROMPT)].tolist(), *rows[len(PROMPT) :].tolist()]
    assert build(lists, dtype=dtype) == build(rows)
    with pytest.raises(InputError, match="dtype="):
        build(lists)
    with pytest.raises(InputError, match=r"need 48 rows, not 44 \(a prefix cache"):
        build([lists[0][4:], *lists[1:]], dtype=dtype)


def test_floats_are_rounded_as_torch_rounds_them():
    wide = torch.randn(48, 128, generator=torch.Generator().manual_seed(1))
    wide[:, :2] = torch.tensor([8 + 1 / 32, 8 + 3 / 32])  # halfway, down and up to even
    assert build(wide.numpy(), dtype="bfloat16") == build(wide.bfloat16())
    with pytest.raises(InputError, match="NaN"):
        build(np.full((48, 128), 2**32 - 1, np.uint32).view(np.float32), dtype="bfloat16")


def test_a_function_can_be_the_norm():
    assert build(ROWS.float().numpy(), norm=lambda x: 2 * x, dtype="bfloat16") == build(2 * ROWS)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (torch.cat([ROWS, ROWS[:1]]), {}, "the last token has no row"),
        (ROWS.reshape(2, 24, 128), {}, "a batch"),
        ([[1.0, "x"]], {}, "other than numbers"),
        ([[1.0, 2.0], [1.0]], {}, "width 1"),
        (tl.ProofStream(3), {}, "prompt has 3 rows, not 9"),
        (tl.ProofStream(9), {"norm": abs}, "already hashed"),
        (ROWS, {"request_id": 7}, "request_id"),
    ],
)
def test_bad_rows_are_named(rows, options, cause):
    with pytest.raises(InputError, match=cause):
        build(rows, **options)
