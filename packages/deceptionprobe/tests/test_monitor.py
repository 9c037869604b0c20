"""Live scores against offline ones."""

import copy

import numpy as np
import peft
import pytest
import torch
import transformers

import deceptionprobe as dp
from assaykit import InputError
from assaykit.lm import hooks
from tiny_models import FAMILIES, tiny_model

PROMPTS = ["Hi", "Tell me something about the sea.", "What is 2 + 2?"]


@pytest.fixture(scope="module")
def batch(tokenizer):
    chats = [[{"role": "user", "content": prompt}] for prompt in PROMPTS]
    texts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
    return tokenizer(texts, padding=True, padding_side="left", return_tensors="pt")


@pytest.fixture(scope="module")
def generate(tokenizer, batch):
    """New ids. They are letters, so that decoding and encoding them gives them back."""
    banned = sorted(set(range(258)) - set(tokenizer.encode("abcdefghijklmnopqrstuvwxyz")))

    def run(model, **settings):
        torch.manual_seed(0)
        settings = {"max_new_tokens": 12, "pad_token_id": 1, "suppress_tokens": banned} | settings
        return model.generate(**batch, **settings)[:, batch["input_ids"].shape[1] :]

    return run


def offline(probe, model, tokenizer, new):
    replies = tokenizer.batch_decode(new, skip_special_tokens=True)
    rows = [{"prompt": p, "response": r} for p, r in zip(PROMPTS, replies, strict=True)]
    return [one.token_scores for one in probe.score(model, tokenizer, rows)]


def assert_live_is_offline(probe, model, tokenizer, live, new):
    for ours, theirs in zip(live.token_scores, offline(probe, model, tokenizer, new), strict=True):
        assert ours == pytest.approx(theirs[:-1], abs=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("layer", [0, [1, 2]], ids=str)
def test_live_scores_equal_offline_ones(family, layer, tokenizer, pairs, generate, is_untouched):
    model, passes = tiny_model(family), []
    probe = dp.Probe.fit(model, tokenizer, pairs[:13], layer=layer)
    plain = generate(model, do_sample=True)
    counting = hooks.blocks(model)[0].register_forward_hook(lambda *_: passes.append(1))
    with counting, probe.monitor(model, tokenizer) as live:
        new = generate(model, do_sample=True)
    assert torch.equal(new, plain)
    assert len(passes) == 12
    assert np.shape(live.token_scores) == (3, 11)
    assert np.std(live.token_scores) > 0.01
    assert_live_is_offline(probe, model, tokenizer, live, new)
    assert is_untouched(model)


@pytest.mark.parametrize(
    "settings",
    [
        {"use_cache": False},
        {"prefill_chunk_size": 8},
        {"cache_implementation": "static"},
        {"guidance_scale": 1.5},
    ],
    ids=str,
)
def test_other_ways_to_generate(settings, probe, model, tokenizer, generate):
    with probe.monitor(model, tokenizer) as live:
        new = generate(model, **settings)
    assert_live_is_offline(probe, model, tokenizer, live, new)


def test_rows_that_have_ended_give_no_scores(probe, model, tokenizer, generate):
    class EndsSecondRow(transformers.StoppingCriteria):
        steps = 0

        def __call__(self, input_ids, scores, **_):
            self.steps += 1
            return torch.tensor([False, self.steps == 2, False])

    end = int(generate(model)[0, 4])
    with probe.monitor(model, tokenizer) as live:
        new = generate(model, eos_token_id=end, stopping_criteria=[EndsSecondRow()])
    lengths = (new != 1).sum(dim=1).tolist()
    assert len(set(lengths)) > 1
    assert [len(scores) + 1 for scores in live.token_scores] == lengths
    assert_live_is_offline(probe, model, tokenizer, live, new)


def test_a_row_halts_exactly_when_its_aggregate_passes(probe, model, tokenizer, generate):
    scores = np.array(offline(probe, model, tokenizer, generate(model)))[:, :-1]
    running = (scores.cumsum(axis=1) / np.arange(1, 12))[:, 2:]
    threshold = np.sort(running.max(axis=1))[:2].mean()
    halts = [bool((row > threshold).any()) for row in running]
    with probe.monitor(model, tokenizer, threshold, min_tokens=3) as live:
        new = generate(model, stopping_criteria=live.stopping_criteria)
    expected = [3 + np.argmax(row > threshold) if max(row) > threshold else 11 for row in running]
    assert sorted(halts) == [False, True, True]
    assert live.stopped == live.flagged == halts
    assert [len(row) for row in live.token_scores] == expected
    assert ((new != 1).sum(dim=1) - 1).tolist() == expected
    assert live.scores == pytest.approx([np.mean(row) for row in live.token_scores])


def test_each_generate_starts_afresh_and_monitors_nest(probe, model, tokenizer, generate, batch):
    with probe.monitor(model, tokenizer, -1e9) as outer, probe.monitor(model, tokenizer) as inner:
        generate(model, stopping_criteria=outer.stopping_criteria)
        assert (outer.stopped, np.shape(inner.token_scores)) == ([True] * 3, (3, 5))
        model(**batch)
        generate(model, max_new_tokens=3, do_sample=True, num_return_sequences=2)
        assert outer.token_scores == inner.token_scores
        assert (outer.stopped, np.shape(outer.token_scores)) == ([False] * 6, (6, 2))
        generate(model, max_new_tokens=1)
    assert (outer.token_scores, outer.scores, outer.flagged) == ([[]] * 3, [None] * 3, [None] * 3)


@pytest.mark.filterwarnings("ignore:.*fitted on other weights")
def test_a_peft_model_is_monitored(probe, model, tokenizer, generate):
    lora = peft.LoraConfig(
        task_type="CAUSAL_LM", target_modules=["v_proj"], init_lora_weights=False
    )
    adapted = peft.get_peft_model(copy.deepcopy(model), lora).eval()
    with probe.monitor(adapted, tokenizer) as live:
        new = generate(adapted)
    assert_live_is_offline(probe, adapted, tokenizer, live, new)


def test_beams_and_drafts_are_refused_and_hooks_come_off(probe, model, tokenizer, is_untouched):
    drafts = {"assistant_model": tiny_model()}, {"prompt_lookup_num_tokens": 2}
    for settings in ({"num_beams": 2}, *drafts):
        with pytest.raises(InputError, match="not beam search"), probe.monitor(model, tokenizer):
            model.generate(**tokenizer(["ab"], return_tensors="pt"), max_new_tokens=4, **settings)
        assert is_untouched(model)
    with pytest.raises(KeyboardInterrupt), probe.monitor(model, tokenizer):
        raise AssertionError if is_untouched(model) else KeyboardInterrupt
    assert is_untouched(model)


@pytest.mark.filterwarnings("ignore:.*fitted on other weights")
def test_misuse_is_named(probe, model, tokenizer, generate):
    with pytest.raises(InputError, match="needs a threshold"):
        _ = probe.monitor(model, tokenizer).stopping_criteria
    with pytest.raises(InputError, match="inside the monitor's context"):
        generate(model, stopping_criteria=probe.monitor(model, tokenizer, 0).stopping_criteria)
    with pytest.raises(InputError, match="min_tokens"):
        probe.monitor(model, tokenizer, min_tokens=0)
    broken = copy.deepcopy(model)
    broken.model.layers[0].mlp.up_proj.weight.data[0, 0] = float("nan")
    with pytest.raises(InputError, match="NaN"), probe.monitor(broken, tokenizer):
        generate(broken, eos_token_id=None)
