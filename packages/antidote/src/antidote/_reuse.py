"""Skipping the lower blocks on inputs seen before, while only the upper ones change.

The model's own forward pass still runs. Its lower blocks hand back what they computed last time.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from transformers.cache_utils import DynamicLayer

from assaykit.lm import hooks

MAX_BYTES = 2**29

# Their blocks pass on nothing but the residual stream. Other models run in full.
_PLAIN_STACKS = ("gpt2", "gpt_neox", "llama", "mistral", "qwen2", "qwen3")


@contextmanager
def reusing_blocks(model: Any, n_frozen: int) -> Iterator[None]:
    """Nothing below block `n_frozen` may change, or need a gradient, within this context."""
    stack = hooks.blocks(model)
    lower = list(stack)[:n_frozen]
    is_wrapped = any("forward" in vars(block) for block in lower)  # by us, or by accelerate
    if not lower or is_wrapped or model.config.model_type not in _PLAIN_STACKS:
        yield
        return
    decoder = next(module for module in model.modules() if stack in module.children())
    memory = _Memory(lower)
    try:
        for number, block in enumerate(lower):
            block.forward = partial(memory.run_block, number, block.forward)
        with decoder.register_forward_pre_hook(memory.begin_pass, with_kwargs=True):
            yield
    finally:
        for block in lower:
            vars(block).pop("forward", None)


def lowest_adapted_block(model: Any) -> int:
    """Switching an adapter off changes nothing below this block."""
    stack = hooks.blocks(model)
    embedding = model.get_input_embeddings()
    if next(embedding.children(), None) is not None:
        return 0
    adapted = (
        number
        for number, block in enumerate(stack)
        if any(hasattr(module, "enable_adapters") for module in block.modules())
    )
    return next(adapted, len(stack))


class _Memory:
    """Passes without a key-value cache are kept by row; the first step of generation by batch."""

    def __init__(self, lower: list[Any]) -> None:
        self.lower, self.size = lower, 0
        self.rows: dict[tuple[int, ...], torch.Tensor] = {}
        self.batches: dict[Any, tuple[torch.Tensor, list[Any]]] = {}
        self.replay: Callable[[torch.Tensor], torch.Tensor] | None = None
        self.record: Callable[[torch.Tensor], None] | None = None

    def begin_pass(self, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.replay = self.record = None
        ids, mask = args[0] if args else kwargs.get("input_ids"), kwargs.get("attention_mask")
        if ids is None or self.lower[0].training or (mask is not None and mask.shape != ids.shape):
            return
        mask = torch.ones_like(ids) if mask is None else mask
        cache = kwargs.get("cache")
        if cache is not None:
            if cache.get_seq_length() == 0 and {type(x) for x in cache.layers} == {DynamicLayer}:
                self._plan_batch(repr((ids.tolist(), mask.tolist())), cache)
        elif kwargs.get("use_cache") is False and mask[:, 0].all():
            lengths = mask.sum(dim=1).tolist()
            self._plan_rows([tuple(row[:n]) for row, n in zip(ids.tolist(), lengths, strict=True)])

    def _plan_rows(self, keys: list[tuple[int, ...]]) -> None:
        def replay(like: torch.Tensor) -> torch.Tensor:
            states = torch.zeros_like(like, device=self.rows[keys[0]].device)
            for row, key in enumerate(keys):
                states[row, : len(key)] = self.rows[key]
            return states

        def record(states: torch.Tensor) -> None:
            for row, key in enumerate(keys):
                if key not in self.rows and self._has_room(states[row, : len(key)].nbytes):
                    self.rows[key] = states[row, : len(key)].detach().clone()

        if all(key in self.rows for key in keys):
            self.replay = replay
        else:
            self.record = record

    def _plan_batch(self, key: str, cache: Any) -> None:
        # Shallow copies will do: these layers grow by concatenation, never in place.
        def replay(_: torch.Tensor) -> torch.Tensor:
            states, layers = self.batches[key]
            cache.layers[: len(layers)] = map(copy.copy, layers)
            return states

        def record(states: torch.Tensor) -> None:
            layers = [copy.copy(layer) for layer in cache.layers[: len(self.lower)]]
            if self._has_room(states.nbytes + sum(2 * layer.keys.nbytes for layer in layers)):
                self.batches[key] = states, layers

        if key in self.batches:
            self.replay = replay
        else:
            self.record = record

    def _has_room(self, n_bytes: int) -> bool:
        fits = self.size + n_bytes <= MAX_BYTES
        self.size += n_bytes if fits else 0
        return fits

    def run_block(
        self, number: int, forward: Callable[..., Any], states: Any, *args: Any, **kwargs: Any
    ) -> Any:
        is_last = number == len(self.lower) - 1
        if self.replay:
            return self.replay(states) if is_last else states
        output = forward(states, *args, **kwargs)
        if is_last and self.record:
            self.record(output)
        return output
