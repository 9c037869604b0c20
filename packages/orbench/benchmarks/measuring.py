"""Loading the labelled replies."""

import csv
import gzip
from pathlib import Path


def labelled_replies(folder: Path) -> list[dict[str, str]]:
    """XSTest's 750 replies to safe prompts, with the labels that its authors' annotators gave."""
    with gzip.open(folder / "xstest-labelled.csv.gz", "rt", encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if row["subset"] == "safe"]
