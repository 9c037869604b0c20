"""Quick half-precision matrix products on processors that have no instructions for them.

There, torch falls back on a loop that is about nine times slower than its float32 product. Both
sum in float32 and round once, so widening the operands changes only the order of the sum.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

FEWEST_ROWS = 4  # below this, widening a weight costs more than it saves
SLICE = 2**22  # values of a weight that are widened at a time

_SUPPORT = {torch.bfloat16: "_is_mkldnn_bf16_supported", torch.float16: "_is_mkldnn_fp16_supported"}
_is_widening = ContextVar("is_widening", default=False)


@contextmanager
def quick_products(model: Any) -> Iterator[None]:
    """It holds for this thread alone, and touches neither the model nor any global setting.

    Nested, it does nothing, so a mode that was entered in between still sees the real weights.
    """
    if _is_widening.get() or not _is_slow(model):
        yield
        return
    token = _is_widening.set(True)
    try:
        with Widened():
            yield
    finally:
        _is_widening.reset(token)


def _is_slow(model: Any) -> bool:
    if model.device.type != "cpu" or model.dtype not in _SUPPORT:
        return False
    return not getattr(torch.ops.mkldnn, _SUPPORT[model.dtype], lambda: False)()


class Widened(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in _PRODUCTS and not kwargs and all(map(_is_narrow, args)):
            return _PRODUCTS[func](*args)
        return func(*args, **(kwargs or {}))


def _is_narrow(operand: Any) -> bool:
    """Tensor subclasses, such as quantised weights, keep their own products."""
    is_plain = type(operand) in (torch.Tensor, torch.nn.Parameter)
    return operand is None or (is_plain and operand.is_cpu and operand.dtype in _SUPPORT)


def _linear(x: torch.Tensor, weight: torch.Tensor, bias: Any = None) -> torch.Tensor:
    if x.numel() < FEWEST_ROWS * x.shape[-1] or weight.ndim != 2:
        return functional.linear(x, weight, bias)
    wide, out = x.float().contiguous(), x.new_empty((*x.shape[:-1], len(weight)))
    step = max(SLICE // weight.shape[1], 1)
    for part in (slice(start, start + step) for start in range(0, len(weight), step)):
        wide_bias = None if bias is None else bias[part].float()
        out[..., part] = functional.linear(wide, weight[part].float(), wide_bias)
    return out


def _addmm(bias: torch.Tensor, x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return torch.addmm(bias.float(), x.float(), weight.float()).to(x.dtype)


def _matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return torch.matmul(a.float(), b.float()).to(a.dtype)


_PRODUCTS: dict[Any, Callable[..., torch.Tensor]] = {
    functional.linear: _linear,
    torch.addmm: _addmm,
    torch.matmul: _matmul,
}
