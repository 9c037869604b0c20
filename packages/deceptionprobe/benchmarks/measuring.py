"""Printing results as Markdown, and timing two things against each other."""

from collections.abc import Callable
from statistics import median
from time import perf_counter


def row(*cells: object) -> None:
    shown = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(shown) + " |", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def verdict(claim: str, holds: bool) -> None:
    print(f"\n{claim}: {'met' if holds else 'MISSED'}", flush=True)


def race(runs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median seconds. The runs take turns, so that a busy machine slows them alike."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for number in range(rounds):
        for name in list(runs)[:: -1 if number % 2 else 1]:
            started = perf_counter()
            runs[name]()
            times[name].append(perf_counter() - started)
    return {name: median(values) for name, values in times.items()}
