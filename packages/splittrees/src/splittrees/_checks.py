"""Checks of settings, targets and weights, made once at the door."""

import math
import numbers
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import column_or_1d

from assaykit import InputError

from ._columns import Table, read_columns

MAX_DEPTH = 20
MAX_CLASSES = 256
MAX_TESTS = 100_000


def check_whole(name: str, value: Any, low: int, high: float = math.inf) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, int | np.integer)
        or not low <= value <= high
    ):
        span = f"of {low} or more" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{name} must be a whole number {span}, got {value!r}")


def check_number(name: str, value: Any, *, positive: bool = False) -> None:
    """A finite number of 0 or more; or, if `positive`, any number above 0."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputError(f"{name} must be a number, got {value!r}")
    if not (float(value) > 0 if positive else 0 <= float(value) < math.inf):
        raise InputError(
            f"{name} must be {'above 0' if positive else 'finite and 0 or more'}, got {value}"
        )


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not isinstance(value, str | bool | np.bool_) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}; got {value!r}")


@dataclass(frozen=True)
class TrainingData:
    """The rows that have weight."""

    table: Table
    classes: NDArray[Any]
    labels: NDArray[np.intp]  # positions in `classes`
    weights: NDArray[np.float64]


def read_training_data(
    estimator: BaseEstimator, X: Any, y: Any, sample_weight: Any, class_weight: Any = None
) -> TrainingData:
    table = read_columns(estimator, X)
    classes, labels = read_target(y, table.n_rows)
    weights = read_weights(sample_weight, table.n_rows)
    if class_weight is not None:
        weights = weights * _class_weights(class_weight, classes, labels, weights)[labels]
        if not 0 < weights.sum() < math.inf:
            raise InputError("class_weight leaves all weights zero, or too large to add up")
    if weights.all():
        return TrainingData(table, classes, labels, weights)
    rows = np.flatnonzero(weights)
    return TrainingData(table.take(rows), classes, labels[rows], weights[rows])


def read_target(y: Any, n_rows: int) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The sorted classes, and each row's position among them."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None")
    values = _one_column(y)
    if len(values) != n_rows:
        raise InputError(f"X has {n_rows} rows but y has {len(values)}")
    codes, distinct = pd.factorize(values)
    if codes.min() < 0:
        raise InputError(
            f"y is missing (NaN) in row {codes.argmin()}: drop the rows with no target"
        )
    found = _typed_classes(np.asarray(distinct))
    if found.dtype.kind == "f" and not np.all(np.isfinite(found) & (found == np.rint(found))):
        example = found[~np.isfinite(found) | (found != np.rint(found))][0]
        raise InputError(
            f"the target is continuous (it holds {example}), and these trees need classes"
        )
    if len(found) > MAX_CLASSES:
        raise InputError(
            f"the target has {len(found)} different values, above the limit of {MAX_CLASSES} "
            "classes: if it is continuous, cut it into ranges"
        )
    classes, rank = np.unique(found, return_inverse=True)
    return classes, rank[codes]


def _one_column(y: Any) -> NDArray[Any]:
    mixed_list = isinstance(y, list | tuple) and len({isinstance(label, str) for label in y}) > 1
    values = np.asarray(y, object if mixed_list else None)
    if values.dtype.kind == "c":
        raise InputError("Complex data not supported in y")
    if values.ndim == 2 and values.shape[1] == 1:
        column_or_1d(np.zeros((1, 1)), warn=True)  # scikit-learn's own warning
        return values[:, 0]
    if values.ndim != 1:
        raise InputError(f"y must be one column of labels, got shape {values.shape}")
    return values


def _typed_classes(found: NDArray[Any]) -> NDArray[Any]:
    if found.dtype.kind in "biufU" or all(isinstance(label, str) for label in found):
        return found
    if found.dtype.kind == "O" and all(isinstance(v, numbers.Real | np.bool_) for v in found):
        return np.array(found.tolist())
    raise InputError(
        f"Unknown label type: y must be all text or all numbers, got {found[:4].tolist()}"
    )


def read_weights(sample_weight: Any, n_rows: int) -> NDArray[np.float64]:
    if sample_weight is None:
        return np.ones(n_rows)
    try:
        weights = np.asarray(sample_weight, np.float64)
    except (TypeError, ValueError):
        raise InputError("sample_weight must hold numbers") from None
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight must have shape ({n_rows},), got {weights.shape}")
    bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if len(bad):
        raise InputError(
            f"weights must be finite and not negative, but row {bad[0]} has {weights[bad[0]]}"
        )
    if not weights.any():
        raise InputError("all weights are zero: at least one must be above zero")
    if not 1e-100 < weights.max() < 1e100:
        raise InputError(f"the largest weight, {weights.max()}, must lie between 1e-100 and 1e100")
    return weights


def _class_weights(
    class_weight: Any, classes: NDArray[Any], labels: NDArray[np.intp], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(labels, weights, len(classes))
        share = totals.sum() / np.count_nonzero(totals)
        return np.asarray(share / np.where(totals > 0, totals, np.inf))
    if not isinstance(class_weight, Mapping):
        raise InputError(f"class_weight must be 'balanced', a dict or None, got {class_weight!r}")
    known = classes.tolist()
    unknown = [label for label in class_weight if label not in known]
    # A cross-validation fold may lack a class; a stray key beside an unweighted class is a slip.
    if unknown and any(label not in class_weight for label in known):
        raise InputError(f"class_weight names {unknown[0]!r}, but the classes are {known}")
    for label, weight in class_weight.items():
        check_number(f"class_weight[{label!r}]", weight)
    return np.array([class_weight.get(label, 1.0) for label in known], np.float64)
