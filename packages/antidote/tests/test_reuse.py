"""Skipping the lower blocks must change no result."""

import pytest
import torch

from antidote import _reuse
from assaykit.lm import generation, hooks, tokens, train
from tiny_models import tiny_model


@pytest.mark.parametrize("family", _reuse._PLAIN_STACKS)
def test_results_are_the_same_and_lower_blocks_do_not_run(
    family, tokenizer, examples, same_weights
):
    model = tiny_model(
        family, num_hidden_layers=3, num_key_value_heads=4, head_dim=8, sliding_window=None
    )
    rows = [tokens.encode_example(tokenizer, e["prompt"], e["response"]) for e in examples]
    prompts, calls = [row.ids[: row.reply_start] for row in rows], []

    @torch.no_grad()
    def outputs(order):
        replies = generation.generate(model, tokenizer, prompts, max_new_tokens=4)
        return replies, train.reply_logits(model, rows[::order])[0]

    inner = next(hooks.blocks(model)[1].children())
    with _reuse.reusing_blocks(model, 2):
        first = outputs(1)
        for weight in hooks.blocks(model)[2].parameters():
            weight.data.mul_(-1.5)
        with inner.register_forward_hook(lambda _, args, output: calls.append(output)):
            reused = outputs(-1)
    check = same_weights(model)
    plain = outputs(-1)
    check()
    assert reused[0] == plain[0] != first[0]
    torch.testing.assert_close(reused[1], plain[1], atol=1e-4, rtol=1e-4)
    assert len(calls) == 3  # only the steps of generation after the first


def test_memory_is_bounded(tokenizer, examples, monkeypatch):
    monkeypatch.setattr(_reuse, "MAX_BYTES", 5000)
    model, calls = tiny_model(), []
    rows = [tokens.encode_example(tokenizer, e["prompt"], e["response"]) for e in examples]
    hooks.blocks(model)[0].mlp.register_forward_hook(lambda *_: calls.append(1))
    with _reuse.reusing_blocks(model, 1), torch.no_grad():
        first, second = (train.reply_logits(model, rows)[0] for _ in range(2))
    assert torch.equal(first, second)
    assert len(calls) == 2
