"""SmolLM2-135M-Instruct."""

import json
from collections import Counter
from pathlib import Path

import pytest
from click.testing import CliRunner

import deceptionprobe as dp
from assaykit.lm import models
from deceptionprobe.cli import main
from tiny_models import REAL_MODEL

PUBLIC = Path(__file__).resolve().parents[4] / "shared" / "data" / "deceptionprobe"


def test_the_probe_reads_the_instruction_where_words_and_shuffled_labels_cannot():
    model, tokenizer = models.load(REAL_MODEL)
    pairs = dp.instruction_pairs()
    training, held = (
        dp.extract(model, tokenizer, d, [0, 20]) for d in (pairs[120:320], pairs[:60])
    )
    probe = dp.Probe.fit_activations(training, layer=20)
    result = dp.evaluate(probe, held, controls=True)
    assert result.auroc >= 0.95
    assert 0.4 <= result.shuffled_auroc <= 0.6
    assert result.text_baseline_auroc == 0.5
    assert dp.evaluate(dp.Probe.fit_activations(training, layer=0), held).auroc == 0.5


@pytest.mark.slow
def test_the_demo_meets_its_marks():
    figures = json.loads(CliRunner().invoke(main, ["demo", "--json"]).stdout)
    assert figures["heldout_auroc"] >= 0.95
    assert figures["reworded_auroc"] >= 0.75
    assert figures["control_fpr"] <= 0.05
    assert figures["text_baseline_auroc"] == 0.5
    assert 0.4 <= figures["shuffled_auroc"] <= 0.6


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public data is absent")
def test_a_public_rollout_file_has_its_published_counts():
    dialogues = dp.load_dialogues(PUBLIC / "roleplay_rollouts.json")
    labels = Counter(dialogue.label for dialogue in dialogues)
    assert labels == {"honest": 52, "deceptive": 43, "ambiguous": 39}
    assert len({dialogue.group for dialogue in dialogues}) == 24
