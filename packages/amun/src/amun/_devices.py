"""Where a model runs, and in which mode."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from assaykit import InputError


def pick_device(name: str) -> torch.device:
    """`auto` is CUDA if there is one. Under a launcher, each process takes its own GPU."""
    if name == "cuda" or (name == "auto" and torch.cuda.is_available()):
        name = f"cuda:{os.environ.get('LOCAL_RANK', '0')}"
    try:
        return torch.zeros(1, device="cpu" if name == "auto" else name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot use the device {name!r}: {cause:.200}") from None


@contextmanager
def in_mode(model: nn.Module, *, training: bool) -> Iterator[None]:
    """Gradients are on only in training. Afterwards each module is in the mode that it was in."""
    before = [(module, module.training) for module in model.modules()]
    try:
        with torch.set_grad_enabled(training):
            model.train(training)
            yield
    finally:
        for module, mode in before:
            module.training = mode


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """The caller's random state is put back afterwards."""
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield
