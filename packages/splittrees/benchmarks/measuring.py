"""Loading tables and timing fits."""

from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd


def read(folder: Path, name: str) -> tuple[Any, Any]:
    """A table whose last column is the target. Tables of 0/1 columns become arrays."""
    table = pd.read_csv(folder / f"{name}.csv.gz", na_values="?")
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    if name.endswith("_bin"):
        return np.ascontiguousarray(X, np.uint8), np.unique(y, return_inverse=True)[1]
    return X, y


def timed(fit: Callable[[], Any]) -> tuple[float, Any]:
    """The median time of at least three calls, and of up to 15 if they are quick, and a result."""
    times: list[float] = []
    while len(times) < 3 or (len(times) < 15 and sum(times) < 2):
        started = perf_counter()
        result = fit()
        times.append(perf_counter() - started)
    return median(times), result
