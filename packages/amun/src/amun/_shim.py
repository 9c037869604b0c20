import os, torch
from typing import *
from contextlib import contextmanager
from assaykit import InputError
from assaykit._decoding import read_text

PartialState = int


def pick_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA if there is one."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot use the device {name!r}: {_first_line(error)}") from None


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """No dropout and no gradients; afterwards each module is in the mode that it was in."""
    training = [module for module in model.modules() if module.training]
    try:
        for module in training:
            module.training = False
        with torch.no_grad():
            yield
    finally:
        for module in training:
            module.training = True


def is_main_process() -> bool:
    """Only this process should write."""
    return os.environ.get("RANK", "0") == "0"


def _team(device: torch.device) -> PartialState | None:
    several = int(os.environ.get("WORLD_SIZE", "1")) > 1
    return PartialState(cpu=device.type == "cpu") if several else None


@contextmanager
def _training(model: Any, dropout: bool) -> Iterator[None]:
    """Afterwards the modes and random state are as they were, and the gradients are freed."""
    modes = {module: module.training for module in model.modules()}
    gpus = {p.device.index for p in model.parameters() if p.device.type == "cuda"}
    model.train(dropout)
    try:
        with torch.random.fork_rng(devices=gpus), torch.enable_grad():
            yield
    finally:
        model.zero_grad()
        for module, mode in modes.items():
            module.training = mode


training = _training
team = _team
