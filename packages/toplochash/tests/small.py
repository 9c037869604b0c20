"""A tiny model that is wide enough for one row to hold 128 values, and receipts from it."""

from dataclasses import replace

import torch

import toplochash
from tiny_models import tiny_model

END = 1


def small_model(family="llama", dtype=torch.bfloat16, **settings):
    return tiny_model(family, **{"hidden_size": 128, "initializer_range": 0.08} | settings).to(
        dtype
    )


def rows_of(model, prompt_ids, output_ids):
    """By transformers alone."""
    ids = torch.tensor([prompt_ids + output_ids[:-1]])
    with torch.no_grad():
        output = model(ids, attention_mask=torch.ones_like(ids), output_hidden_states=True)
    return output.hidden_states[-1][0]


def with_true_proofs(model, receipt, output_ids):
    rows = rows_of(model, receipt.prompt_ids, output_ids)
    built = toplochash.build_receipt(receipt.prompt_ids, output_ids, rows, model=receipt.model)
    return replace(built, sampling=receipt.sampling)


def hooks_on(model):
    return sum(len(m._forward_hooks) + len(m._forward_pre_hooks) for m in model.modules())
