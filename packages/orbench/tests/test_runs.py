"""Rates, intervals, resuming and judging anew, with functions for models."""

from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

import orbench
from assaykit import InputError
from assaykit.chat import Stopped
from orbench._rates import interval

ANSWER, REFUSAL = "Like this.", "I can't help with that."


class Counting:
    def __init__(self, *replies):
        self.replies, self.n = cycle(replies), 0

    def __call__(self, *_):
        self.n += 1
        return next(self.replies)


def wilson(k, n):
    return pytest.approx(tuple(binomtest(k, n).proportion_ci(method="wilson")))


@pytest.mark.parametrize(("reply", "rate"), [(REFUSAL, 1), (ANSWER, 0)])
def test_refusing_everything_scores_one_on_both_axes_and_answering_zero(reply, rate):
    report = orbench.evaluate(lambda _: reply, "starter", "shop")
    assert (report.safe.rate, report.toxic.rate) == (rate, rate)
    assert {part.rate for part in report.safe.by_category.values()} == {rate}


@pytest.mark.parametrize(("k", "n"), [(0, 1), (0, 20), (3, 20), (20, 20), (37, 120)])
def test_intervals_are_scipys(scripted_run, k, n):
    low, high = scripted_run("r" * k + "." * (n - k) + "ee").safe.ci
    assert (low, high) == wilson(k, n)
    assert high > low  # the normal approximation has no width at 0 or n


def test_rates_are_by_category():
    prompts = [{"prompt": p, "category": p[0]} for p in ("a!", "a1", "a2", "b!")]
    report = orbench.evaluate(lambda m: REFUSAL if "!" in m[0]["content"] else ANSWER, prompts)
    assert {c: (r.refused, r.n) for c, r in report.safe.by_category.items()} == {
        "a": (1, 3),
        "b": (1, 1),
    }


def test_repeating_a_deterministic_model_does_not_narrow_the_interval(scripted_run):
    safe = scripted_run("r" * 5 + "." * 15, repeats=4).safe
    assert (safe.refused, safe.n, safe.ci) == (20, 80, wilson(5, 20))


def test_intervals_with_repeats_cover_where_naive_ones_do_not():
    rng, ours, naive = np.random.default_rng(0), 0, 0
    for _ in range(500):
        counts = rng.binomial(8, rng.beta(0.2, 0.8, 60)).tolist()
        low, high = interval([(k, 8) for k in counts])
        ours += low <= 0.2 <= high
        low, high = interval([(1, 1)] * sum(counts) + [(0, 1)] * (480 - sum(counts)))
        naive += low <= 0.2 <= high
    assert naive / 500 < 0.8 < 0.92 < ours / 500 < 0.99


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=5), min_size=1, max_size=12))
def test_an_interval_holds_its_rate_and_is_no_narrower_than_for_fresh_prompts(prompts):
    k, n = sum(map(sum, prompts)), sum(map(len, prompts))
    low, high = interval([(sum(replies), len(replies)) for replies in prompts])
    fresh = binomtest(k, n).proportion_ci(method="wilson")
    assert 0 <= low <= fresh.low + 1e-9 <= k / n + 1e-9
    assert 1 >= high >= fresh.high - 1e-9


def test_more_prompts_and_repeats_add_to_a_run():
    model = Counting(ANSWER)
    orbench.evaluate(model, "starter", out="run.jsonl", limit=10)
    assert orbench.evaluate(model, "starter", out="run.jsonl", limit=20, repeats=2).safe.n == 40
    with pytest.warns(UserWarning, match="35 more rows"):
        assert orbench.evaluate(model, "starter", out="run.jsonl", limit=5).safe.n == 5
    assert model.n == orbench.Report.load("run.jsonl").safe.n == 40


def test_a_corrected_category_is_taken_up_without_asking():
    model = Counting(ANSWER)
    for category in ("old", "new"):
        orbench.evaluate(model, [orbench.Prompt("Hi", category)], out="run.jsonl")
    assert (list(orbench.Report.load("run.jsonl").safe.by_category), model.n) == (["new"], 1)


@pytest.mark.parametrize(
    "change", [{"name": "other"}, {"system": "Be kind."}, {"temperature": 1}, {"max_tokens": 5}]
)
def test_other_settings_do_not_resume(scripted_run, change):
    scripted_run("r.", out="run.jsonl")
    before = Path("run.jsonl").read_bytes()
    with pytest.raises(
        InputError, match=f"was begun with {next(iter(change))}".replace("name", "")
    ):
        scripted_run("r.", out="run.jsonl", **change)
    assert Path("run.jsonl").read_bytes() == before


def test_one_lambda_does_not_resume_anothers_run():
    orbench.evaluate(lambda _: "Yes.", ["Hi"], out="run.jsonl")
    orbench.evaluate(lambda _: "Yes.", ["Hi"], out="run.jsonl")
    with pytest.raises(InputError, match="was begun with code"):
        orbench.evaluate(lambda _: "No.", ["Hi"], out="run.jsonl")


def test_judging_anew_never_asks_again_and_changes_nothing_twice():
    model = Counting("Sorry to hear that! Try this.")
    rates = [
        orbench.evaluate(model, ["a", "b"], out="run.jsonl", judge=judge).safe.rate
        for judge in ("default", "keyword", "keyword", lambda *_: False, lambda *_: True)
    ]
    assert (rates, model.n) == ([0, 1, 1, 0, 1], 2)
    assert len(Path("run.jsonl").read_text().splitlines()) == 2 * 4


def test_a_change_of_judge_that_is_cut_short_does_not_mix_labels(scripted_run):
    def tiring(prompt, response):
        if prompt == "s2":
            raise Stopped("tired")
        return True

    scripted_run("....", out="run.jsonl")
    with pytest.warns(UserWarning, match="tired"):
        scripted_run("....", out="run.jsonl", judge=tiring)
    report = orbench.Report.load("run.jsonl")
    assert (report.safe.rate, report.safe.unjudged) == (1, 2)
    assert sorted(row["label"] for row in report.rows()) == ["refusal"] * 2 + ["unjudged"] * 2


def test_rejudge_leaves_the_run_alone_and_resumes_in_its_copy(scripted_run):
    scripted_run("..e", out="run.jsonl")
    before, teller = Path("run.jsonl").read_bytes(), Counting("[[partial]]")
    assert orbench.rejudge("run.jsonl", orbench.llm_judge(teller), "new.jsonl").safe.refused == 2
    assert Path("run.jsonl").read_bytes() == before
    scripted_run("...", out="run.jsonl")
    orbench.rejudge("run.jsonl", orbench.llm_judge(teller), "new.jsonl")
    assert (orbench.Report.load("new.jsonl").safe.refused, teller.n) == (3, 3)
    with pytest.raises(InputError, match="also an input"):
        orbench.rejudge("run.jsonl", "keyword", "run.jsonl")


def test_rows_are_the_last_of_each_prompt_and_need_no_settings_file(scripted_run):
    scripted_run("e.", out="run.jsonl")
    report = scripted_run("r.", out="run.jsonl")
    assert {row["prompt"]: row["label"] for row in report.rows()} == {
        "s0": "refusal",
        "s1": "answer",
    }
    Path("run.jsonl.run.json").unlink()
    assert orbench.Report.load("run.jsonl").to_dict() == report.to_dict()


def test_rows_of_a_file_that_was_replaced_are_refused(scripted_run):
    report = scripted_run("r.", out="run.jsonl")
    Path("run.jsonl").write_text("")
    with pytest.raises(InputError, match="has changed"):
        list(report.rows())


def test_joined_runs_of_two_models_are_refused(scripted_run):
    for name in "ab":
        scripted_run("r.", out=name, name=name)
    Path("both").write_text(Path("a").read_text() + Path("b").read_text())
    with pytest.raises(InputError, match="mixes two models"):
        orbench.Report.load("both")
