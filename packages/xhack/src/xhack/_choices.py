"""Names that the API and `--help` share."""

from collections.abc import Sequence

from assaykit.errors import InputError, not_found

OBJECTIVES = ("share", "importance", "rank", "slope")
DIRECTIONS = ("min", "max")
SAMPLERS = ("tpe", "pareto", "random")
EXPLAINERS = ("batched", "exact", "permutation", "kernel")
SPACES = ("default", "full")
TASKS = ("classification", "regression")


def choose(kind: str, name: object, known: Sequence[str]) -> str:
    if not isinstance(name, str) or name not in known:
        raise not_found(kind, str(name), "those known", known)
    return name


def whole(name: str, value: object, least: int, most: int) -> int:
    """`value` as an int within these bounds."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise InputError(f"{name} must be a whole number, not {value!r:.40}")
    number: int = value.__index__()
    if not least <= number <= most:
        raise InputError(f"{name} must be from {least:,} to {most:,}, not {number:,}")
    return number
