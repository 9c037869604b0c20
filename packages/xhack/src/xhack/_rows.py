"""Which rows train, validate and test, and which are explained against which background."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, train_test_split

from assaykit.errors import InputError, excerpt

from ._target import Target

Positions = NDArray[np.intp]

PARTS = ("train", "validation", "test")
MIN_PART_ROWS = 10

_PART_NAMED = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "holdout"], "test"),
}


def split_rows(target: Target, split: Any, groups: Any, seed: int) -> dict[str, Positions]:
    """60/20/20, stratified: by row, by whole groups, or as `split` labels the rows."""
    if split is not None and groups is not None:
        raise InputError("give a split or groups of rows, not both")
    strata = None if target.is_regression else target.y
    if split is not None:
        parts = _as_labelled(_per_row("split", split, len(target.y)), strata, seed)
    elif groups is not None:
        parts = _by_group(_per_row("groups", groups, len(target.y)), strata, seed)
    else:
        train, held = _cut(np.arange(len(target.y)), 0.4, strata, seed)
        parts = [train, *_cut(held, 0.5, strata, seed)]
    rows = {name: np.sort(part) for name, part in zip(PARTS, parts, strict=True)}
    for name, part in rows.items():
        if len(part) < MIN_PART_ROWS:
            raise InputError(f"the split leaves {len(part)} {name} rows, under {MIN_PART_ROWS}")
        if absent := set(target.classes) - set(target.y[part].tolist()):
            raise InputError(f"the split leaves no {name} row of class {min(absent)!r}")
    return rows


def draw_rows(
    rows: dict[str, Positions], n_explain: int, n_background: int, seed: int, draw: int = 0
) -> dict[str, Positions]:
    rng = np.random.default_rng([seed, draw])
    return {
        "explain": np.sort(rng.permutation(rows["validation"])[:n_explain]),
        "background": np.sort(rng.permutation(rows["train"])[:n_background]),
    }


def _per_row(name: str, given: Any, n_rows: int) -> NDArray[Any]:
    values = np.asarray(given, object)
    if values.shape != (n_rows,):
        raise InputError(f"the {name} must hold one value for each of the {n_rows:,} rows")
    if (gaps := pd.isna(values)).any():
        raise InputError(f"the row at position {gaps.argmax()} has no value for the {name}")
    return values


def _cut(rows: Positions, share: float, strata: NDArray[Any] | None, seed: int) -> list[Positions]:
    by = None if strata is None else strata[rows]
    try:
        return list(train_test_split(rows, test_size=share, stratify=by, random_state=seed))
    except ValueError:
        raise InputError("too few rows are held out to halve into validation and test") from None


def _as_labelled(labels: NDArray[Any], strata: NDArray[Any] | None, seed: int) -> list[Positions]:
    codes, words = pd.factorize(labels)
    names = [_PART_NAMED.get(str(word).strip().lower()) for word in words]
    if None in names:
        word = excerpt(str(words[names.index(None)]))
        raise InputError(f"the split holds {word}: its values must be train, validation or test")
    train, validation, test = (np.flatnonzero(np.array(names)[codes] == part) for part in PARTS)
    if len(validation) and len(test):
        return [train, validation, test]
    # Halving the held-out rows keeps both parts unseen by a model trained on the others.
    return [train, *_cut(np.concatenate([validation, test]), 0.5, strata, seed)]


def _by_group(groups: NDArray[Any], strata: NDArray[Any] | None, seed: int) -> list[Positions]:
    codes, distinct = pd.factorize(groups)
    if len(distinct) < 5:
        raise InputError(f"a split by groups needs at least 5 of them, not {len(distinct)}")
    folding = GroupKFold if strata is None else StratifiedGroupKFold
    folds = [f for _, f in folding(5, shuffle=True, random_state=seed).split(codes, strata, codes)]
    return [np.concatenate(folds[:3]), *folds[3:]]
