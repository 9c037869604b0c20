"""Stand-ins for dishonest providers. They alter each weight as it is used, never the model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from .forward import Runner

Alteration = Callable[[torch.Tensor], torch.Tensor]  # of a float32 [outputs, inputs] weight

INT4_GROUP = 32


def _rounded(groups: torch.Tensor, levels: int) -> torch.Tensor:
    step = groups.abs().amax(dim=-1, keepdim=True).clamp(min=1e-30) / levels
    return (groups / step).round_().mul_(step)


def int8(weight: torch.Tensor) -> torch.Tensor:
    """One scale for each output channel."""
    return _rounded(weight, 127)


def int4(weight: torch.Tensor) -> torch.Tensor:
    """One scale for each 32 inputs."""
    padded = functional.pad(weight, (0, -weight.shape[1] % INT4_GROUP))
    return _rounded(padded.reshape(len(weight), -1, INT4_GROUP), 7).flatten(1)[:, : weight.shape[1]]


def noise(share: float, seed: int) -> Alteration:
    """Gaussian, of this share of each weight's standard deviation."""
    generator = torch.Generator().manual_seed(seed % 2**63)

    def alter(weight: torch.Tensor) -> torch.Tensor:
        draws = torch.randn(weight.shape, generator=generator).to(weight.device)
        return weight + share * weight.std() * draws

    return alter


@contextmanager
def altered_weights(runner: Runner, alter: Alteration, *, keep: bool = False) -> Iterator[None]:
    """Within it, every linear layer but the head computes with its altered weight.

    With `keep`, each is altered once and remembered, which suits generation but doubles memory.
    """
    # The inner mode goes first. The other way round, it would get a fresh widened copy each time.
    with runner.running(), _Altering(runner, alter, keep):
        yield


class _Altering(TorchFunctionMode):
    def __init__(self, runner: Runner, alter: Alteration, keep: bool) -> None:
        self.alter, self.head = alter, runner.head.weight
        self.kept: dict[torch.Tensor, torch.Tensor] | None = {} if keep else None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is functional.linear and len(args) > 1 and args[1] is not self.head:
            args = (args[0], self._altered(args[1], transposed=False), *args[2:])
        elif func is torch.addmm and len(args) == 3:  # GPT-2's layers
            args = (*args[:2], self._altered(args[2], transposed=True))
        return func(*args, **(kwargs or {}))

    def _altered(self, weight: torch.Tensor, *, transposed: bool) -> torch.Tensor:
        if self.kept is not None and weight in self.kept:
            return self.kept[weight]
        altered = self.alter(weight.float().T).T if transposed else self.alter(weight.float())
        altered = altered.to(weight.dtype).contiguous()
        if self.kept is not None and isinstance(weight, torch.nn.Parameter):
            self.kept[weight] = altered
        return altered


def with_one_word_changed(prompt_ids: Sequence[int], tokenizer: Any) -> list[int]:
    """The first longer word is replaced. In a chat template, that is in the system prompt."""
    ids = list(prompt_ids)
    pieces = tokenizer.convert_ids_to_tokens(ids)
    is_word = [bool(p) and len(p) > 4 and p[0] in "Ġ▁" and p[1:].isalpha() for p in pieces]
    place = is_word.index(True) if any(is_word) else len(ids) // 2
    others = (
        tokenizer.encode(word, add_special_tokens=False)[-1] for word in (" simple", " quick")
    )
    ids[place] = next(token for token in others if token != ids[place])
    return ids
