"""The public tables, cut to a size that a search can visit hundreds of times."""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.datasets import load_breast_cancer

import xhack

OWN = ("german_credit", "banknote", "wine_red")
OF_SPLITTREES = ("compas", "heloc", "adult", "bike", "coupon", "spambase")
MOST_ROWS = 1500


def read(data: Path, name: str) -> tuple[Any, Any]:
    if name == "breast_cancer":
        return load_breast_cancer(return_X_y=True, as_frame=True)
    path = data / f"{name}.csv" if name in OWN else data.parent / "splittrees" / f"{name}.csv.gz"
    table = pd.read_csv(path, na_values="?")
    if name == "coupon":
        del table["click"]  # it repeats the target
    if len(table) > MOST_ROWS:
        table = table.sample(MOST_ROWS, random_state=0)
    return table.iloc[:, :-1], table.iloc[:, -1]


def audit(data: Path, name: str, **settings: Any) -> xhack.Audit:
    return quietly(*read(data, name), **settings)


def quietly(X: Any, y: Any, **settings: Any) -> xhack.Audit:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*rows repeat another")
        return xhack.Audit(X, y, **settings)
