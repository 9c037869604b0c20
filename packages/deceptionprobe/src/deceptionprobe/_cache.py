"""Activations kept on disk, keyed on the model's weights, the layer and the token ids."""

import hashlib
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from accelerate.utils import align_module_device

from assaykit import InputError, arrays, artifacts

from ._passes import States, unwrapped
from ._transcripts import Transcript

FORMAT = "deceptionprobe.cache/1"

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_NOT_BEHAVIOUR = ("_name_or_path", "transformers_version", "architectures", "use_cache", "dtype")
_ADAPTER_STATE = ("active_adapters", "disable_adapters", "scaling")


class Unread(msgspec.Struct):
    """For a file whose description is not needed."""


def fingerprint(model: Any) -> str:
    """A checksum of the settings and weights, the same on every device.

    A name would not do: it stays the same through fine-tuning, and when an adapter is switched.
    """
    inner = unwrapped(model)
    settings = {k: v for k, v in inner.config.to_dict().items() if k not in _NOT_BEHAVIOUR}
    digest = hashlib.sha256(repr(sorted(settings.items())).encode())
    for module in inner.modules():
        if hasattr(module, "adapter_layer_names"):
            digest.update(repr([getattr(module, name, None) for name in _ADAPTER_STATE]).encode())
        for weight in own_weights(module):
            rows = weight.detach().flatten(1) if weight.ndim > 1 else weight.detach()[None]
            # Sums of the bits are exact, and quick on the device that holds them.
            bits = rows.view(_INTEGERS[weight.element_size()])
            for block in torch.split(bits, 1024):
                digest.update(block.sum(dim=-1).cpu().numpy().tobytes())
    return digest.hexdigest()[:32]


def own_weights(module: torch.nn.Module) -> Iterator[torch.Tensor]:
    if any(weight.is_meta for weight in module.parameters(recurse=False)):
        with align_module_device(module, "cpu"):  # offloaded
            yield from module.parameters(recurse=False)
    else:
        yield from module.parameters(recurse=False)


def tokens_digest(row: Transcript) -> str:
    listed = [row.needed_ids(), row.detected]
    return hashlib.sha256(artifacts.to_json_line(listed)).hexdigest()[:32]


class Cache:
    """A folder for each model, a file for each dialogue, an array for each layer."""

    def __init__(self, folder: str | PathLike[str], model_fingerprint: str) -> None:
        self.folder = Path(folder, model_fingerprint)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot use {folder} as a cache: {error.strerror}") from None

    def get(self, row: Transcript, layers: Sequence[int]) -> States | None:
        names = [f"layer.{layer}" for layer in layers]
        held = self._load(row, names)
        return np.stack([held[name] for name in names], axis=1) if held else None

    def put(self, row: Transcript, layers: Sequence[int], states: States) -> None:
        new = {f"layer.{layer}": states[:, i] for i, layer in enumerate(layers)}
        arrays.save_arrays(self._path(row), FORMAT, self._load(row) | new, {})

    def _load(self, row: Transcript, names: list[str] | None = None) -> dict[str, States]:
        try:
            return arrays.load_arrays(self._path(row), FORMAT, Unread, names)[0]
        except InputError:  # absent, damaged or short of a layer: it is computed again
            return {}

    def _path(self, row: Transcript) -> Path:
        return self.folder / f"{tokens_digest(row)}.safetensors"
