"""SmolLM2-135M-Instruct. The benchmarks cover every kind of provider, on more prompts."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

import toplochash as tl
from assaykit.lm import models, tokens
from tiny_models import REAL_MODEL
from toplochash._lm import controls
from toplochash._lm.forward import Runner
from toplochash.cli import main

FROZEN = Path(__file__).parent / "frozen"


@pytest.fixture(scope="module")
def loaded():
    return models.load(REAL_MODEL, dtype="bfloat16")


def test_frozen_journals_resume_without_a_forward_pass(loaded, tmp_path, monkeypatch):
    model, tokenizer = loaded
    kept = shutil.copytree(FROZEN, tmp_path / "frozen")
    monkeypatch.delattr(Runner, "states")
    profile = tl.calibrate(model, tokenizer, journal=kept / "toplochash.calibration-1.jsonl")
    assert profile == tl.Profile.load(FROZEN / "toplochash.profile-1.json")
    twice = [tl.Receipt.load(FROZEN / "toplochash-1.json")] * 2
    out = kept / "toplochash.verdicts-1.jsonl"
    first, second = tl.verify_many(model, twice, profile, tokenizer=tokenizer, out=out)
    assert (first.ok, len(first.blocks), first.provider) == (True, 2, "north")
    assert "a replay" in second.reasons[0]


def test_stored_limits_pass_honest_receipts_and_catch_int8_which_the_papers_do_not(loaded):
    model, tokenizer = loaded
    profile = tl.Profile.load(FROZEN / "toplochash.profile-1.json")
    prompt = tokens.prompt_ids(tokenizer, "Describe a windmill in detail.")
    (honest,) = tl.generate(model, [prompt], max_new_tokens=18, temperature=0.8, top_p=0.9, seed=0)
    assert tl.verify(model, honest, profile).ok
    assert tl.verify(model, tl.Receipt.load(FROZEN / "toplochash-1.json"), tokenizer=tokenizer).ok
    assert not tl.verify(model, replace(honest, sampling=replace(honest.sampling, seed=1))).ok

    runner = Runner(model)
    with controls.altered_weights(runner, controls.int8):
        (rows,) = runner.states([prompt + honest.output_ids[:-1]])
    cheap = tl.build_receipt(prompt, honest.output_ids, rows, model=REAL_MODEL)
    assert (tl.verify(model, cheap).ok, tl.verify(model, cheap, profile).ok) == (True, False)
    changed = tokenizer.decode(controls.with_one_word_changed(prompt, tokenizer))
    assert changed == tokenizer.decode(prompt).replace("helpful", "simple")


@pytest.mark.slow
def test_the_demo_accepts_only_the_honest_provider():
    result = CliRunner().invoke(main, ["demo", "--json"], catch_exceptions=False)
    shown = json.loads(result.stdout)
    assert [case["ok"] for case in shown["cases"]] == [True, False, False, False, False]
    assert "sampling settings" in shown["cases"][-1]["reasons"][0]
    assert (result.exit_code, shown["proof_bytes"]) == (0, 3 * 258)
