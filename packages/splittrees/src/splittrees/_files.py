"""A CSV file to train on, as features, a target and weights."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from assaykit import InputError, records, tables
from assaykit.errors import excerpt, not_found

Decimal = Literal[".", ","] | None
Say = Callable[[str], None]

_INDEX = re.compile(r"Unnamed: \d+(\.\d+)?")
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?"  # 2024-01-31
    r"|\d\d?([-/.])\d\d?\3(\d\d){1,2}"  # 31/01/2024
    r"|\d\d?[ -][A-Za-z]{3,9}[ -](\d\d){1,2}"  # 31 Jan 2024
    r"|[A-Za-z]{3,9} \d\d?, \d{4})"  # January 31, 2024
    r"([ T]\d\d?:\d\d.*)?"
)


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
    whole = records.read_csv(path, expect=[target])
    target = whole.find(target)
    dropped, texts = find_all(whole, drop), find_all(whole, text)
    weight = None if weight_column is None else whole.find(weight_column)
    if weight == target:
        raise InputError(f"column {target!r} cannot be both the target and the weights")

    gaps = {""} if target in texts else tables.MISSING
    table = whole.where([cell not in gaps for cell in whole.columns[target]])
    if not table.lines:
        raise InputError(f"{path} has no rows with a value in column {target!r}")
    names = [name for name in table.columns if name not in {target, weight, *dropped}]
    y = _read_target(table, target, target in texts, decimal)
    frame, notes = _typed(table, names, dict.fromkeys(texts, "text"), decimal)
    weights = None if weight is None else _read_weights(table, weight, decimal)

    labelled = ~pd.isna(y)
    skipped = {name: why for name in names if name not in texts and (why := _why_skip(frame[name]))}
    if len(skipped) == len(names):
        causes = "".join(f"; {name!r} {why}" for name, why in list(skipped.items())[:3])
        raise InputError(f"{path} has no column to predict {target!r} from{causes}")
    n_dropped = len(whole.lines) - int(labelled.sum())
    notes = [
        *whole.notes,
        *notes,
        *(f"skipped column {name!r}: it {why}" for name, why in skipped.items()),
    ]
    for name, values in [(target, pd.Series(y)), *frame.drop(columns=list(skipped)).items()]:
        if values.dtype.kind == "O" and (pair := _look_alikes(values.unique())):
            notes.append(f"column {name!r} holds {pair}, which count as different values")
    if n_dropped:
        notes.append(f"dropped {n_dropped:,} of {len(whole.lines):,} rows for having no {target!r}")
        if "NA" in gaps and "NA" in whole.columns[target]:
            notes[-1] += "; if NA is a class, name the column with --text"
    classes = _as_classes(y[labelled], target)
    if y.dtype.kind == "f" and (n_classes := len(pd.unique(classes))) > 20:
        notes.append(f"the {n_classes} numbers in {target!r} count as unrelated classes")
    for note in notes:
        say(note)
    return Dataset(
        frame.drop(columns=list(skipped))[labelled],
        classes,
        None if weights is None else weights[labelled],
        n_dropped,
    )


def find_all(table: records.Csv, given: Sequence[str]) -> list[str]:
    """Each item is a column's name, or several names with commas between them."""
    folded = {name.casefold() for name in table.columns}
    parts = [[item] if item.strip().casefold() in folded else item.split(",") for item in given]
    return [table.find(name) for names in parts for name in names]


def _typed(
    table: records.Csv, names: list[str], kinds: dict[str, tables.Kind], decimal: Decimal
) -> tuple[pd.DataFrame, list[str]]:
    try:
        return tables.to_frame(table, names, kinds=kinds, decimal=decimal)
    except tables.NotANumberError as error:
        raise InputError(f"{error}: correct it, or name the column with --text or --drop") from None


def _read_target(table: records.Csv, target: str, as_text: bool, decimal: Decimal) -> NDArray[Any]:
    spellings = set(table.columns[target])
    # Labels keep their spelling where reading them as numbers would change it.
    as_text |= all(
        not re.search(r"\d", cell) or re.search(r"[%$€£¥]|\d{16}$", cell) for cell in spellings
    )
    if as_text:
        return np.array(table.columns[target], object)
    frame, _ = _typed(table, [target], {}, decimal)
    return frame[target].to_numpy()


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


def _look_alikes(values: Iterable[object]) -> str | None:
    """Two values that differ only in letter case, width, spacing or a full stop."""
    seen: dict[str, str] = {}
    for value in (value for value in values if isinstance(value, str)):
        plain = records.fold(unicodedata.normalize("NFKC", value)).rstrip(".")
        if seen.setdefault(plain, value) != value:
            return f"both {excerpt(seen[plain])} and {excerpt(value)}"
    return None


def _why_skip(column: "pd.Series[Any]") -> str | None:
    if _INDEX.fullmatch(str(column.name)):
        return "is an unnamed index"
    if column.dtype.kind == "f":
        return None
    distinct, n_present = column.dropna().unique(), column.count()
    if all(_DATE.fullmatch(value) for value in distinct):
        return "holds dates (make them a number, such as an age in days, or keep them with --text)"
    if len(distinct) == n_present > max(len(column) / 2, 1):
        return "differs in every row, like an identifier (keep it with --text)"
    return None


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
