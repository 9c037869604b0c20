"""Saved files. The frozen journals are resumed in test_real_model.py, since they need weights."""

import json
from pathlib import Path

import pytest

import toplochash as tl
from assaykit import InputError

FROZEN = Path(__file__).parent / "frozen"
KINDS = {"toplochash-1.json": tl.Receipt, "toplochash.profile-1.json": tl.Profile}


@pytest.mark.parametrize(("name", "kind"), KINDS.items())
def test_a_frozen_sample_opens_whole(name, kind, tmp_path):
    kind.load(FROZEN / name).save(tmp_path / name)
    saved, frozen = (json.loads((folder / name).read_text()) for folder in (tmp_path, FROZEN))
    assert saved.items() >= frozen.items()


def test_a_receipt_is_one_line_and_needs_only_its_required_keys(receipt, tmp_path):
    receipt.save(tmp_path / "r.json")
    assert (tmp_path / "r.json").read_text().count("\n") == 1
    assert tl.Receipt.load(tmp_path / "r.json") == receipt
    bare = {k: v for k, v in receipt.to_dict().items() if k not in ("messages", "text", "provider")}
    assert tl.Receipt.from_dict(bare | {"price": 3}).proofs == receipt.proofs


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("toplochash-1.json", {"format": "toplochash/2"}, "upgrade"),
        ("toplochash-1.json", {"output_ids": []}, "output_ids is empty"),
        ("toplochash.profile-1.json", {"format": "toplochash/1"}, "not toplochash.profile/1"),
        ("toplochash.profile-1.json", {"dtype": "int8"}, "not supported"),
        ("toplochash.profile-1.json", {"topk": 0}, "topk"),
        ("toplochash.profile-1.json", {"false_rejection_bound": 2}, "false_rejection_bound"),
        (
            "toplochash.profile-1.json",
            {"limits": {"mismatches": -1, "mant_err_mean": 1, "mant_err_median": 1}},
            "not negative",
        ),
    ],
)
def test_a_damaged_file_is_named(name, changes, cause, tmp_path):
    (tmp_path / name).write_text(json.dumps(json.loads((FROZEN / name).read_text()) | changes))
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        KINDS[name].load(tmp_path / name)
