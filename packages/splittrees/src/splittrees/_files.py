"""A CSV file to train on, as features, a target and weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from assaykit import InputError, datasets, records, tables
from assaykit.datasets import Decimal
from assaykit.errors import not_found

Say = Callable[[str], None]


@dataclass(frozen=True)
class Dataset:
    X: pd.DataFrame
    y: NDArray[Any]
    weights: NDArray[np.float64] | None
    n_dropped: int


def read_dataset(
    path: Path,
    target: str,
    *,
    drop: Sequence[str],
    text: Sequence[str],
    weight_column: str | None,
    decimal: Decimal,
    say: Say,
) -> Dataset:
    aside = {} if weight_column is None else {"the weights": weight_column}
    read = datasets.read(path, target, drop=drop, text=text, aside=aside, decimal=decimal)
    weights = None
    if weight_column is not None:
        weights = _read_weights(read.rows, read.rows.find(weight_column), decimal)
    classes, notes = _as_classes(read.y, read.target), list(read.notes)
    if read.y.dtype.kind == "f" and (n_classes := len(pd.unique(classes))) > 20:
        notes.append(f"the {n_classes} numbers in {read.target!r} count as unrelated classes")
    for note in notes:
        say(note)
    return Dataset(read.X, classes, weights, len(read.unlabelled_lines))


def _as_classes(y: NDArray[Any], target: str) -> NDArray[Any]:
    distinct = pd.unique(y)
    if y.dtype.kind == "f" and np.any(distinct != np.rint(distinct)):
        example = distinct[distinct != np.rint(distinct)][0]
        raise InputError(
            f"the target {target!r} is continuous (it holds {example:g}), and these trees need "
            "classes: cut it into ranges, or pass --text if its values are labels"
        )
    if len(distinct) > max(20, len(y) / 2):
        raise InputError(
            f"the target {target!r} has {len(distinct):,} different values in {len(y):,} rows: "
            "it is continuous or an identifier, and these trees need classes"
        )
    return y.astype(np.int64) if y.dtype.kind == "f" and np.abs(distinct).max() < 2**53 else y


def _read_weights(table: records.Csv, name: str, decimal: Decimal) -> NDArray[np.float64]:
    frame, _ = tables.to_frame(table, [name], kinds={name: "number"}, decimal=decimal)
    weights = frame[name].to_numpy()
    bad = np.flatnonzero(~(weights >= 0))
    if len(bad):
        raise table.error_at(name, int(bad[0]), "is missing or negative, and cannot be a weight")
    return weights


def parse_class_weight(given: Sequence[str], y: NDArray[Any]) -> str | dict[Any, float] | None:
    """`balanced`, or items such as `yes=5` and `yes=5,no=1`."""
    if not given or [item.lower() for item in given] == ["balanced"]:
        return "balanced" if given else None
    classes = {str(label): label for label in pd.unique(y).tolist()}
    weights = {}
    for item in given:
        for pair in [item] if item.rpartition("=")[0] in classes else item.split(","):
            label, equals, weight = (part.strip() for part in pair.rpartition("="))
            if equals and label not in classes:
                raise not_found("class", label, "the target", sorted(classes))
            try:
                weights[classes[label]] = float(weight)
            except (KeyError, ValueError):
                raise InputError(
                    f"--class-weight takes balanced or CLASS=WEIGHT, got {item!r}"
                ) from None
    return weights
