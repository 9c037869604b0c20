"""Markdown tables, and whether a target is met."""

from collections.abc import Iterable

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def table(header: list[str], rows: Iterable[list[object]]) -> None:
    print("| " + " | ".join(header) + " |\n" + "| --- " * len(header) + "|")
    for cells in rows:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def target(claim: str, is_met: bool) -> None:
    print(f"\n{'met' if is_met else 'MISSED'}: {claim}", flush=True)


def span(values: Iterable[float], digits: int = 1) -> str:
    ordered = sorted(values)
    return f"{ordered[0]:.{digits}f} to {ordered[-1]:.{digits}f}"
