"""The options that several commands share."""

from pathlib import Path
from typing import Any

import click

from assaykit.cli import FILE, combined, decimal_option

from ._choices import DISTS

DATA = click.Path(exists=True, dir_okay=False, path_type=Path)

schema = click.option("--schema", type=FILE, required=True, help="The concepts, as JSON.")
rules = click.option("--rules", type=FILE, required=True, help="The rules, one a line.")
detector = click.option("--detector", type=FILE, required=True, help="What `fit --out` wrote.")
outliers = click.option("--outliers", type=FILE, required=True, help="A CSV file of outliers.")
dist = click.option(
    "--dist", type=click.Choice(DISTS), default="genextreme", help="The base scores' distribution."
)
l2 = click.option("--l2", default=1e-3, help="The penalty on the weights.")
reading = combined(
    click.option(
        "--base-column",
        metavar="COL",
        help="The base score's column, if not `base`. A saved detector remembers it.",
    ),
    decimal_option,
)


def number_list(_: Any, __: Any, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter("give numbers, separated by commas") from None


def assignments(_: Any, __: Any, texts: tuple[str, ...]) -> dict[str, str]:
    pairs = {name.strip(): value.strip() for name, _, value in (t.partition("=") for t in texts)}
    if len(pairs) < len(texts) or not all(pairs.values()):
        raise click.BadParameter("write CONCEPT=VALUE, once for a concept")
    return pairs
