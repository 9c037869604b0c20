from dataclasses import replace

import pytest

import toplochash
from assaykit.lm.tokens import prompt_ids
from tiny_models import tiny_tokenizer

from .small import small_model


@pytest.fixture(scope="session")
def model():
    return small_model()


@pytest.fixture(scope="session")
def tokenizer():
    return tiny_tokenizer()


@pytest.fixture(scope="session")
def receipt(model, tokenizer):
    """Honest, sampled, and tied to its request: a prompt block, a full one and a tail."""
    messages = [{"role": "user", "content": "Name a river."}]
    (made,) = toplochash.generate(
        model, [prompt_ids(tokenizer, messages)], max_new_tokens=40, temperature=1.0, seed=0
    )
    assert len(made.output_ids) == 40
    text = tokenizer.decode(made.output_ids, skip_special_tokens=True)
    return replace(made, messages=messages, text=text, request_id="r1", provider="north")
