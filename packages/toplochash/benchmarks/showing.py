"""Tables and ranges of figures."""

from collections.abc import Iterable

from benchmarking import header, row

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def table(names: list[str], rows: Iterable[list[object]]) -> None:
    header(*names)
    for cells in rows:
        row(*map(str, cells))


def span(values: Iterable[float], digits: int = 1) -> str:
    ordered = sorted(values)
    return f"{ordered[0]:.{digits}f} to {ordered[-1]:.{digits}f}"
