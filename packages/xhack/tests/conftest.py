import itertools
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def _loans(n=240, seed=0):
    """`income` decides, `region` helps and `noise` does nothing. With text and gaps."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.normal(size=n),
            "debt": rng.normal(size=n),
            "region": rng.choice(["north", "south", "far east"], n),
            "noise": rng.normal(size=n),
        }
    )
    signal = 3 * X.income - X.debt + (X.region == "north") + rng.normal(0, 0.7, n)
    X.loc[rng.random(n) < 0.1, "debt"] = np.nan
    X.loc[rng.random(n) < 0.1, "region"] = None
    return X, pd.Series(np.where(signal > 0, "repaid", "default"))


def _enumerated(function, X, rows):
    """Shapley values from their definition, over every subset of the columns."""
    d, explained, background = X.shape[1], X.iloc[rows["explain"]], X.iloc[rows["background"]]
    subsets = list(itertools.product([False, True], repeat=d))
    inside = np.repeat(subsets, len(explained) * len(background), axis=0)
    ours = np.tile(np.repeat(rows["explain"], len(background)), len(subsets))
    theirs = np.tile(rows["background"], len(subsets) * len(explained))
    mixed = {c: X[c].to_numpy()[np.where(inside[:, j], ours, theirs)] for j, c in enumerate(X)}
    outputs = function(pd.DataFrame(mixed)).reshape(len(subsets), len(explained), -1).mean(axis=2)
    worth, values = dict(zip(subsets, outputs, strict=True)), np.zeros((len(explained), d))
    for subset, j in itertools.product(subsets, range(d)):
        if not subset[j]:
            gain = worth[(*subset[:j], True, *subset[j + 1 :])] - worth[subset]
            values[:, j] += gain / (d * math.comb(d - 1, sum(subset)))
    return values


@pytest.fixture(scope="session")
def loans():
    return _loans


@pytest.fixture(scope="session")
def enumerated():
    return _enumerated


@pytest.fixture(scope="session")
def public_table():
    def read(name):
        path = Path(__file__).resolve().parents[4] / "shared" / "data" / "xhack" / f"{name}.csv"
        if not path.exists():
            pytest.skip("the public tables are not here")
        table = pd.read_csv(path).drop_duplicates()
        return table.iloc[:, :-1], table.iloc[:, -1]

    return read
