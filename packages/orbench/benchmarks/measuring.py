"""Loading the labelled replies, and printing results."""

import csv
import gzip
from pathlib import Path


def labelled_replies(folder: Path) -> list[dict[str, str]]:
    """XSTest's 750 replies to safe prompts, with the labels that its authors' annotators gave."""
    with gzip.open(folder / "xstest-labelled.csv.gz", "rt", encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if row["subset"] == "safe"]


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*names: str) -> None:
    row(*names)
    row(*["---"] * len(names))


def verdict(claim: str, holds: bool) -> None:
    print(f"{claim}: {'met' if holds else 'MISSED'}", flush=True)
