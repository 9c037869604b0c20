"""Telling whether two models are the same one, whatever their name, dtype or placement."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from assaykit.lm import hooks

from ._cache import own_weights
from ._files import warn
from ._passes import unwrapped

if TYPE_CHECKING:
    from ._probe import Probe

Sample = tuple[float, ...]

_PER_MATRIX, _MOST_MODULES = 4, 1024


def weight_sample(model: Any) -> Sample:
    """A few values from each matrix of the blocks. Unlike a checksum, they survive rounding."""
    modules = [module for block in hooks.blocks(unwrapped(model)) for module in _in_use(block)]
    values: list[float] = []
    for module in modules[:: len(modules) // _MOST_MODULES + 1]:
        for weight in own_weights(module):
            if weight.ndim > 1 and type(weight.data) is torch.Tensor:  # not packed or sharded
                spread = weight.data.reshape(-1)[:: weight.numel() // _PER_MATRIX + 1]
                values += spread.float().nan_to_num().tolist()
    return tuple(float(f"{value:.5g}") for value in values)


def warn_of_model(probe: "Probe", name: str, sample: Sample) -> None:
    """Names count only where the weights are unknown."""
    if sample and probe.weight_sample:
        if not _same_weights(sample, probe.weight_sample):
            own, other = probe.model_name or "unnamed", name or "this model"
            warn(f"the probe was fitted on other weights ({own}) than those of {other}")
    elif name and probe.model_name and name != probe.model_name:
        warn(f"the probe was fitted on {probe.model_name}, not {name}")


def _same_weights(first: Sample, second: Sample) -> bool:
    """Up to the rounding of bfloat16, and float16's underflow."""
    return len(first) == len(second) and np.allclose(first, second, rtol=2**-7, atol=1e-7)


def _in_use(module: Any) -> Iterator[torch.nn.Module]:
    """Those with weights of their own, less the adapters that are switched off."""
    if next(module.parameters(recurse=False), None) is not None:
        yield module
    for name, child in module.named_children():
        parts = [child]
        if name in getattr(module, "adapter_layer_names", ()):
            active = [] if module.disable_adapters else module.active_adapters
            parts = [part for adapter, part in child.named_children() if adapter in active]
        for part in parts:
            yield from _in_use(part)
