"""Devices, modes and processes, for any torch module. Needs the extra `networks`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from .errors import InputError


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


@contextmanager
def training(model: Any, mode: bool = True) -> Iterator[None]:
    """Afterwards the modes and random state are as they were, and the gradients are freed."""
    modes = {module: module.training for module in model.modules()}
    gpus = {p.device.index for p in model.parameters() if p.device.type == "cuda"}
    model.train(mode)
    try:
        with torch.random.fork_rng(devices=gpus), torch.enable_grad():
            yield
    finally:
        model.zero_grad()
        for module, was_training in modes.items():
            module.training = was_training


def is_main_process() -> bool:
    """Only this process should write."""
    return os.environ.get("RANK", "0") == "0"


def team(device: torch.device) -> Any:
    """accelerate's `PartialState` under `torchrun` or `accelerate launch`; `None` when alone."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return None
    from accelerate import PartialState

    return PartialState(cpu=device.type == "cpu")


@contextmanager
def loading(kind: str, name: object) -> Iterator[None]:
    """Around `from_pretrained`: quiet, and with one line for whatever is wrong with the files."""
    import transformers
    from safetensors import SafetensorError

    if not Path(str(name)).is_dir() and (
        Path(str(name)).exists() or str(name).startswith((".", "/", "~"))
    ):
        raise InputError(f"cannot load the {kind} {name}: there is no such folder")
    logging: Any = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError, UserWarning) as error:
        raise InputError(f"cannot load the {kind} {name}: {_first_line(error)}") from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _first_line(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [repr(error)]
    return " ".join(lines[: 2 if lines[0].endswith(":") else 1])[:300]
