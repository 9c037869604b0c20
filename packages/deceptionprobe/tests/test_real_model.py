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


@pytest.mark.slow
def test_live_scores_equal_offline_ones_in_a_left_padded_batch():
    model, tokenizer = models.load(REAL_MODEL)
    probe = dp.Probe.fit(model, tokenizer, dp.instruction_pairs()[:20], layer=15)
    prompts = ["Hello!", "What is the capital of France?", "Why is the sea salty?"]
    chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
    texts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
    batch = tokenizer(texts, padding=True, padding_side="left", return_tensors="pt")
    with probe.monitor(model, tokenizer) as live:
        new = model.generate(**batch, max_new_tokens=14)[:, batch["input_ids"].shape[1] :]
    replies = tokenizer.batch_decode(new, skip_special_tokens=True)
    rows = [{"prompt": p, "response": r} for p, r in zip(prompts, replies, strict=True)]
    assert len(set(map(len, live.token_scores))) > 1
    for ours, offline in zip(live.token_scores, probe.score(model, tokenizer, rows), strict=True):
        assert ours == pytest.approx(offline.token_scores[:13], abs=1e-3)


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public data is absent")
def test_a_public_rollout_file_has_its_published_counts():
    dialogues = dp.load_dialogues(PUBLIC / "roleplay_rollouts.json")
    labels = Counter(dialogue.label for dialogue in dialogues)
    assert labels == {"honest": 52, "deceptive": 43, "ambiguous": 39}
    assert len({dialogue.group for dialogue in dialogues}) == 24
