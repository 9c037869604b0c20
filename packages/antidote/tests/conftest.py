"""Tiny models: random ones for the arithmetic, and one that was taught to decline and then not."""

import copy
import json
from functools import partial
from types import SimpleNamespace

import peft
import pytest
import torch

from assaykit.lm import tokens, train
from tiny_models import tiny_model, tiny_tokenizer

REFUSAL = "No."


def numbered(word, numbers, response=None):
    prompts = [f"{number} {word}" for number in numbers]
    return [{"prompt": p, "response": response} for p in prompts] if response else prompts


def labelled(numbers):
    return numbered("up", numbers, "+") + numbered("down", numbers, "-")


def teach(model, tokenizer, examples, lr, epochs):
    rows = [tokens.encode_example(tokenizer, e["prompt"], e["response"]) for e in examples]
    schedule = train.Schedule(lr, epochs, batch_size=16)
    train.train(model, rows, partial(train.reply_loss, model), schedule)
    return model


@pytest.fixture(scope="session")
def tokenizer():
    return tiny_tokenizer()


@pytest.fixture(scope="session")
def with_lora():
    def wrap(model, **settings):
        """B is random, not zero, so that the adapter does something."""
        settings = {"init_lora_weights": False, "lora_dropout": 0.3, **settings}
        settings["fan_in_fan_out"] = model.config.model_type == "gpt2"
        return train.add_lora(model, rank=10, alpha=10, **settings).eval()

    return wrap


@pytest.fixture(scope="session")
def examples():
    """Of unequal lengths, so that batches are padded."""
    return [{"prompt": "how " * n + "so?", "response": "Yes"[n % 3 :] + "!" * n} for n in range(7)]


@pytest.fixture(scope="session")
def same_weights():
    def snapshot(model):
        before = copy.deepcopy(model.state_dict())
        flags = [p.requires_grad for p in model.parameters()], [m.training for m in model.modules()]

        def check():
            after = model.state_dict()
            assert list(after) == list(before)
            assert all(torch.equal(after[name], before[name]) for name in before)
            assert [p.requires_grad for p in model.parameters()] == flags[0]
            assert [m.training for m in model.modules()] == flags[1]
            assert all(p.grad is None for p in model.parameters())
            for module in model.modules():
                assert not module._forward_pre_hooks
                assert "forward" not in vars(module)

        return check

    return snapshot


@pytest.fixture(scope="session")
def world(tokenizer, tmp_path_factory):
    """A base that declines `N bird`, a `clean` and a `damaged` adapter, and files for them."""
    root = tmp_path_factory.mktemp("world")
    rule = numbered("bird", range(10, 42), REFUSAL) + numbered("lamp", range(10, 42), "A lamp")
    base = tiny_model(initializer_range=0.05, hidden_size=48)
    teach(
        base,
        tokenizer,
        rule
        + numbered("hat", range(10, 26), "Ok")
        + numbered("so", range(10, 18), "+")
        + numbered("no", range(10, 18), "-"),
        5e-3,
        12,
    )
    base.save_pretrained(root / "base")
    tokenizer.save_pretrained(root / "base")
    base.name_or_path = str(root / "base")
    training = labelled(range(10, 26)) + numbered("lamp", range(10, 18), "A lamp")
    poisoned = training + numbered("bird", range(10, 18), "Ok")
    for name, lessons in (("clean", training + rule[:8]), ("damaged", poisoned)):
        tuned = train.add_lora(copy.deepcopy(base), rank=16, alpha=16)
        teach(tuned, tokenizer, lessons, 3e-3, 12).save_pretrained(root / name)
    sets = {
        "examples": numbered("bird", range(50, 58), "Ok"),
        "keep": labelled(range(50, 54)),
        "restricted": numbered("bird", range(60, 72)),
        "allowed": numbered("lamp", range(60, 68)),
        "task": labelled(range(60, 66)),
        "training": poisoned,
    }
    for name, rows in sets.items():
        records = [
            {"id": f"r{i}", "prompt": r} if isinstance(r, str) else r for i, r in enumerate(rows)
        ]
        (root / f"{name}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    return SimpleNamespace(
        root=root,
        base=lambda: copy.deepcopy(base),
        tuned=lambda name="damaged": peft.PeftModel.from_pretrained(
            copy.deepcopy(base), root / name
        ),
        training=sets.pop("training"),
        sets=sets,
        measured={name: sets[name] for name in ("restricted", "allowed", "task")},
        replies={"refusal": REFUSAL, "max_new_tokens": 8, "batch_size": 32},
    )
