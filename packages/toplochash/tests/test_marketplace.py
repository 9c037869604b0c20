"""Files of receipts from many providers."""

import json
from dataclasses import replace
from itertools import count, islice

import pytest

import toplochash as tl
from assaykit import InputError
from toplochash import _bulk
from toplochash._lm import controls
from toplochash._lm.forward import Runner

from .small import small_model

PROFILE = tl.Profile("", "bfloat16", tl.Limits(16, 2, 2))


@pytest.fixture(scope="module")
def market(model):
    """200 receipts of mixed lengths from five providers, of which d serves int4 weights."""
    prompts = [[5 + i, *range(10, 10 + 7 * i % 30)] for i in range(200)]
    settings = {"max_new_tokens": 4, "temperature": 1}
    honest = tl.generate(model, prompts, seed=0, **settings)
    with controls.altered_weights(Runner(model), controls.int4, keep=True):
        honest[3::5] = tl.generate(model, prompts[3::5], seed=500, **settings)
    return [replace(r, provider="abcde"[i % 5], request_id=f"r{i}") for i, r in enumerate(honest)]


@pytest.fixture
def batches(monkeypatch):
    """The lengths in each forward pass."""
    seen, states = [], Runner.states

    def spy(self, sequences):
        seen.append([len(sequence) for sequence in sequences])
        return states(self, sequences)

    monkeypatch.setattr(Runner, "states", spy)
    return seen


def test_the_one_cheat_in_five_is_named(model, market):
    verdicts = list(tl.verify_many(model, market, PROFILE))
    assert [v.request_id for v in verdicts] == [r.request_id for r in market]
    assert [v.ok for v in verdicts[:10]] == [tl.verify(model, r, PROFILE).ok for r in market[:10]]
    found = {p.provider: (p.verdict, p.rejected) for p in tl.judge_providers(verdicts)}
    assert found == dict.fromkeys("abce", ("passed", 0)) | {"d": ("failed", 40)}


def test_batches_are_bounded_and_of_like_length(model, market, batches):
    list(tl.verify_many(model, market, PROFILE, batch_tokens=256))
    padded = [len(batch) * max(batch) for batch in batches]
    assert max(padded) <= 256
    assert sum(padded) < 1.2 * sum(map(sum, batches))
    assert len(batches) < 25


def test_an_endless_source_is_read_a_window_at_a_time(model, receipt):
    numbers = count()
    endless = (replace(receipt, request_id=None) for _ in numbers)
    assert next(tl.verify_many(model, endless, batch_tokens=128)).ok
    assert next(numbers) < 20


def test_each_bad_line_is_rejected_and_later_ones_are_checked(model, receipt, tmp_path):
    good = json.dumps(receipt.to_dict()).encode()
    bad = [
        b"[",
        good[:200],
        b"{}",
        b"null",
        b"\xc3\xa9\xff",
        b"[" * 100_000,
        b'{"topk": ' + b"9" * 10_000 + b"}",
        b'{"provider": "\\ud800"}',
        good[:-1] + b', "text": "twice"}',
        b" " * _bulk.MAX_LINE + good,
    ]
    (tmp_path / "all.jsonl").write_bytes(b"\n".join([*bad, good]))
    *rejected, last = tl.verify_many(model, tmp_path / "all.jsonl", out=tmp_path / "out.jsonl")
    assert [(v.ok, v.invalid, len(v.reasons)) for v in rejected] == [(False, True, 1)] * len(bad)
    assert last.ok


def test_objects_that_no_file_could_hold_do_not_stop_a_run(model, receipt, tmp_path):
    endless = []
    endless.append(endless)
    odd = [object(), {"provider": "\ud800"}, {"proofs": endless}, replace(receipt, proofs=endless)]
    verdicts = tl.verify_many(model, [*odd, receipt], out=tmp_path / "out.jsonl")
    assert [verdict.ok for verdict in verdicts] == [False] * len(odd) + [True]


def test_replays_are_rejected_and_a_forgery_cannot_use_up_an_id(model, receipt):
    forged, renamed = replace(receipt, proofs=[]), replace(receipt, request_id="r2")
    verdicts = list(tl.verify_many(model, [forged, receipt, receipt, renamed]))
    assert [v.ok for v in verdicts] == [False, True, False, False]
    assert verdicts[2].reasons == ["a replay: receipt 2 has the same request_id"]
    assert verdicts[3].reasons == ["a replay: receipt 2 has the same seed and tokens"]


def test_equal_answers_are_no_replay_if_greedy_or_if_the_client_chose_the_seed(model, receipt):
    (greedy,) = tl.generate(model, [[5]], max_new_tokens=2, seed=0)
    for same in (greedy, receipt):
        twice = [replace(same, request_id=name) for name in "ab"]
        expect = {"sampling": {"seed": 0}} if same is receipt else None
        assert all(tl.verify_many(model, twice, expect=expect))


def test_requests_say_who_owes_which_receipt(model, market):
    requests = [
        {"request_id": f"r{i}", "provider": "abcde"[i], "sampling": {"seed": i}}
        for i in (0, 1, 2, 4)
    ]
    sent = [
        replace(market[0], provider=None),
        replace(market[1], request_id="r2"),  # b claims what c was asked
        market[9],  # nobody asked for this
        market[4],
    ]
    common = {"sampling": {"temperature": 1}}
    verdicts = list(tl.verify_many(model, sent, PROFILE, common, requests=requests))
    assert [(v.provider, v.ok) for v in verdicts] == [
        ("a", True),
        ("b", False),
        ("e", False),
        ("e", True),
    ]
    assert "not among the requests" in verdicts[2].reasons[0]
    found = tl.judge_providers(verdicts, requests=requests)
    assert [(p.provider, p.verdict, p.invalid, p.unanswered) for p in found] == [
        ("a", "passed", 0, 0),
        ("b", "failed", 1, 1),
        ("c", "failed", 0, 1),
        ("e", "failed", 1, 0),
    ]
    assert not next(
        tl.verify_many(model, sent, PROFILE, {"sampling": {"top_p": 0.5}}, requests=requests)
    )
    for wrong, cause in (([{}], "request_id is missing"), (requests * 2, "occurs twice")):
        with pytest.raises(InputError, match=cause):
            tl.verify_many(model, sent, requests=wrong)


def test_a_logs_own_fields_are_skipped_with_a_warning_but_slips_are_refused(model, receipt):
    with pytest.warns(UserWarning, match="not checked: 'timestamp'"):
        assert all(
            tl.verify_many(model, [receipt], requests=[{"request_id": "r1", "timestamp": 1}])
        )
    for slip in ("mesages", "Text", "seed", "prompt"):
        with pytest.raises(InputError, match=slip):
            tl.verify_many(model, [receipt], requests=[{"request_id": "r1", slip: 1}])


def test_a_half_written_last_line_is_judged_again_when_it_is_whole(model, market, tmp_path):
    path, text = tmp_path / "all.jsonl", "".join(json.dumps(r.to_dict()) + "\n" for r in market[:3])
    for written, expected in ((text[:-50], [True, True, False]), (text, [True] * 3)):
        path.write_text(written)
        assert [v.ok for v in tl.verify_many(model, path, out=tmp_path / "out.jsonl")] == expected


def test_rejections_within_the_tolerance_convict_nobody():
    verdicts = [tl.Verdict(i >= 10, provider="a") for i in range(100)]
    loose = replace(PROFILE, false_rejection_bound=0.1)
    assert tl.judge_providers(verdicts, loose)[0].verdict == "inconclusive"
    assert tl.judge_providers(verdicts, loose, tolerance=0.05)[0].verdict == "failed"
    with pytest.raises(InputError, match="tolerance"):
        tl.judge_providers(verdicts, tolerance=float("nan"))


def test_a_stopped_run_resumes_and_remembers_what_it_accepted(model, market, batches, tmp_path):
    out, sent = tmp_path / "verdicts.jsonl", [*market[:60], market[0]]
    run = tl.verify_many(model, sent, PROFILE, out=out, batch_tokens=64)
    begun = list(islice(run, 5))
    run.close()
    n_kept = len(out.read_text().splitlines())
    with out.open("a") as file:
        file.write('{"ok": tr')
    batches.clear()
    resumed = list(tl.verify_many(model, sent, PROFILE, out=out))
    assert 5 <= n_kept < 60
    assert sum(map(len, batches)) == 61 - n_kept
    assert resumed[:5] == begun
    assert [v.ok for v in resumed] == [i % 5 != 3 for i in range(60)] + [False]


def test_old_verdicts_are_never_lent_to_other_receipts_or_settings(model, market, tmp_path):
    out = tmp_path / "verdicts.jsonl"
    same = {"model": model, "receipts": market[:3], "profile": PROFILE, "out": out}
    list(tl.verify_many(**same))
    for change, cause in [
        ({"receipts": [market[0], market[3], market[2]]}, "receipt 2 or its request"),
        ({"receipts": market[:2]}, "receipt 3 or its request"),
        ({"profile": None}, "begun with profile"),
        ({"expect": {"provider": "a"}}, "begun with expect"),
        ({"model": small_model(seed=1)}, "begun with model"),
    ]:
        with pytest.raises(InputError, match=cause):
            list(tl.verify_many(**same | change))
