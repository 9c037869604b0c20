"""The audited table, and its features: the players among which SHAP divides a prediction."""

import hashlib
import json
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from assaykit.errors import InputError, not_found

MIN_ROWS = 50
MAX_COLUMNS = 2000

Feature = str | int
FeatureGroups = Mapping[str, Sequence[Feature]]

_NUMERIC = {"integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty"}
_LIKE_AN_ID = re.compile(r"(^|[\W_])(?i:id|index|key)$|[a-z](Id|ID)$")


class Table:
    """`frame` is as the user's models take it; `plain` holds only float64 and text."""

    def __init__(self, X: Any, feature_groups: FeatureGroups | None = None) -> None:
        self.frame, self.is_array = _as_frame(X)
        self.columns = [f"x{c}" if self.is_array else str(c) for c in self.frame.columns]
        if len(set(self.columns)) < len(self.columns):
            raise InputError(f"column {max(self.columns, key=self.columns.count)!r} appears twice")
        self.is_categorical = np.array([_is_categorical(c) for _, c in self.frame.items()])
        self.plain = plain_columns(self.frame, self.is_categorical.tolist())
        for name, column in zip(self.columns, self.plain.values.T, strict=True):
            if (column == np.inf).any() or (column == -np.inf).any():
                raise InputError(f"column {name!r} holds infinity: replace it by a number or NaN")
        self.features, self.feature_of = _features(self.columns, feature_groups or {})

    def __len__(self) -> int:
        return len(self.frame)

    def given(self, frame: pd.DataFrame) -> Any:
        """In the form in which the table came."""
        return frame.to_numpy() if self.is_array else frame

    def rows(self, positions: NDArray[np.intp]) -> Any:
        return self.given(self.frame.iloc[positions])

    def find(self, feature: Feature) -> int:
        return _position("feature", feature, self.features)

    def members(self, feature: int) -> NDArray[np.intp]:
        return np.flatnonzero(self.feature_of == feature)

    def numeric_column(self, feature: int) -> int | None:
        """The feature's column, if it is a single numeric one."""
        first, *others = self.members(feature).tolist()
        return None if others or self.is_categorical[first] else first

    def sha256(self, y: NDArray[Any]) -> str:
        """Of names and values, so that it is the same however the file was saved."""
        digest = hashlib.sha256(json.dumps(self.columns).encode())
        for values in [*(column.to_numpy() for _, column in self.plain.items()), y]:
            if values.dtype.kind in "biuf":
                numbers = np.where(pd.isna(values), np.nan, values + 0.0)  # one NaN, one zero
                digest.update(numbers.astype("<f8").tobytes())
            else:
                digest.update(json.dumps([None if pd.isna(v) else str(v) for v in values]).encode())
        return digest.hexdigest()

    def warn_of_leaks(self, y: NDArray[Any], *, rows_are_grouped: bool) -> None:
        n_repeated = int(self.plain.assign(target=y).duplicated().sum())
        if n_repeated and not rows_are_grouped:
            warnings.warn(
                f"{n_repeated:,} of {len(self):,} rows repeat another: copies on both sides of the "
                "split flatter models that memorise",
                stacklevel=4,
            )
        for name, (_, column) in zip(self.columns, self.plain.items(), strict=True):
            if _is_identifier(name, column):
                warnings.warn(f"column {name!r} looks like an identifier: drop it", stacklevel=4)


def check_alignment(X: Any, **by_row: Any) -> None:
    """Rows are paired by position, which is wrong if only one side has been sorted."""
    for name, values in by_row.items():
        if isinstance(X, pd.DataFrame) and isinstance(values, pd.Series | pd.DataFrame):
            ours, theirs = X.index, values.index
            if not ours.equals(theirs) and len(ours) == len(theirs) and ours.isin(theirs).all():
                raise InputError(
                    f"X and {name} have the same index in different orders: pass "
                    f"{name}.loc[X.index], or {name}.to_numpy() to pair them by position"
                )


def plain_columns(X: Any, is_categorical: Sequence[bool]) -> pd.DataFrame:
    """Columns by position, as float64 or text, with NaN for every kind of gap."""
    columns = {}
    for position, (_, column) in enumerate(pd.DataFrame(X).items()):
        if is_categorical[position]:
            codes, distinct = pd.factorize(column)
            text = np.array([*map(str, distinct), np.nan], object)[codes]
            columns[position] = pd.Series(text, dtype=object)
        else:
            columns[position] = pd.Series(column.to_numpy(np.float64, na_value=np.nan))
    return pd.DataFrame(columns)


def _as_frame(X: Any) -> tuple[pd.DataFrame, bool]:
    if hasattr(X, "toarray"):
        raise InputError("sparse input is not supported: pass X.toarray()")
    if not isinstance(X, pd.DataFrame) and hasattr(X, "columns"):  # Polars and its like
        X = pd.DataFrame({name: X[name].to_numpy() for name in X.columns})
    is_array = not isinstance(X, pd.DataFrame)
    if is_array:
        # Left to itself, NumPy turns the numbers in a list that also holds text into text.
        X = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
        if X.ndim != 2:
            raise InputError("X must be a data frame, or an array of rows and columns")
    n_rows, n_columns = X.shape
    if n_rows < MIN_ROWS:
        raise InputError(f"an audit needs at least {MIN_ROWS} rows, not {n_rows}")
    if not 2 <= n_columns <= MAX_COLUMNS:
        raise InputError(f"an audit takes 2 to {MAX_COLUMNS:,} columns, not {n_columns:,}")
    return pd.DataFrame(X).reset_index(drop=True), is_array


def _is_categorical(column: "pd.Series[Any]") -> bool:
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind in _NUMERIC or kind in ("string", "categorical"):
        return kind not in _NUMERIC
    held = "text and other values mixed" if kind.startswith("mixed") else f"{kind} values"
    raise InputError(f"column {column.name!r} holds {held}: make it numbers, text or a category")


def _is_identifier(name: str, column: "pd.Series[Any]") -> bool:
    if column.dtype.kind == "O":
        return column.nunique() > len(column) / 2
    if not column.is_unique or (column % 1 != 0).any():
        return False
    return column.max() - column.min() == len(column) - 1 or bool(_LIKE_AN_ID.search(name))


def _features(columns: list[str], groups: FeatureGroups) -> tuple[list[str], NDArray[np.intp]]:
    """Their names, in the order of their first columns, and each column's feature."""
    group_of: dict[int, str] = {}
    for name, members in groups.items():
        if isinstance(members, str) or not isinstance(members, Iterable) or not len(members):
            raise InputError(f"the feature group {name!r} must be a list of columns")
        for position in (_position("column", member, columns) for member in members):
            if group_of.setdefault(position, str(name)) != str(name):
                raise InputError(f"column {columns[position]!r} is in two feature groups")
    if clash := {c for i, c in enumerate(columns) if i not in group_of} & set(group_of.values()):
        raise InputError(f"the feature group {min(clash)!r} has the name of another column")
    owners = [group_of.get(position, name) for position, name in enumerate(columns)]
    codes, names = pd.factorize(np.array(owners, object))
    if len(names) < 2:
        raise InputError("the feature groups leave only one feature")
    return names.tolist(), codes


def _position(kind: str, wanted: Feature, names: list[str]) -> int:
    if isinstance(wanted, Integral):
        if not 0 <= int(wanted) < len(names):
            raise InputError(f"there is no {kind} {wanted}: they run from 0 to {len(names) - 1}")
        return int(wanted)
    text = str(wanted)
    alike = [i for i, name in enumerate(names) if name.casefold() == text.strip().casefold()]
    if text not in names and len(alike) != 1:
        raise not_found(kind, text, "the table", names)
    return names.index(text) if text in names else alike[0]
