"""Checks on the lists that callers pass."""

from collections.abc import Iterable
from typing import TypeVar

from assaykit import InputError

Item = TypeVar("Item")


def listed(values: Iterable[Item], name: str, length: int | None = None) -> list[Item]:
    """A list, from anything but a lone text, which would fall into letters."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list, not one {type(values).__name__}")
    items = list(values)
    if length is not None and len(items) != length:
        raise InputError(f"{name} has {len(items):,} items, where {length:,} are needed")
    return items


def texts(values: Iterable[object], name: str, length: int | None = None) -> list[str]:
    """None, and a data frame's NaN, are empty texts."""
    items = listed(values, name, length)
    for number, item in enumerate(items, start=1):
        if not (isinstance(item, str | None) or (isinstance(item, float) and item != item)):
            raise InputError(f"item {number} of {name} must be text, not {type(item).__name__}")
    return [item if isinstance(item, str) else "" for item in items]
