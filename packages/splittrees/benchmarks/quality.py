"""How good the trees and sets are."""

import warnings
from bisect import bisect
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measuring import read, timed
from sklearn.model_selection import train_test_split

import splittrees
from benchmarking import header, row, verdict

RAW = {"adult": [], "coupon": ["click"], "heloc": []}  # coupon's `click` repeats its target


def excess(data: Path) -> None:
    """The heuristics' objectives above the optimum, at depth 5."""
    methods = [
        splittrees.SPLITClassifier,
        splittrees.LicketySPLITClassifier,
        splittrees.GreedyTreeClassifier,
    ]
    header("table", "optimum", "SPLIT", "LicketySPLIT", "greedy")
    found = []
    for case in (
        pd.read_csv(data / "golden.csv")
        .query("max_depth == 5 and regularization == 0.001")
        .itertuples()
    ):
        X, y = read(data, str(case.file))
        found.append([abs(method().fit(X, y).objective_ - case.objective) for method in methods])
        row(
            str(case.file).removesuffix("_bin"),
            f"{case.objective:.5f}",
            *(f"{gap:.5f}" for gap in found[-1]),
        )
    row("mean", "", *(f"{gap:.5f}" for gap in np.mean(found, axis=0)))


def raw_tables(data: Path) -> None:
    """Whole fits with default settings on 80% of the rows, threshold guessing included."""
    header("table", "method", "seconds", "leaves", "held-out accuracy", "with shuffled labels")
    for name, leaks in RAW.items():
        X, y = read(data, name)
        X, X_test, y, y_test = train_test_split(
            X.drop(columns=leaks), y, test_size=0.2, random_state=0
        )
        shuffled = np.random.default_rng(0).permutation(y)
        for method in (splittrees.LicketySPLITClassifier, splittrees.SPLITClassifier):
            seconds, model = timed(lambda method=method, X=X, y=y: method().fit(X, y))
            with warnings.catch_warnings(action="ignore", category=splittrees.FitWarning):
                control = method().fit(X, shuffled)
            scores = (fitted.score(X_test, y_test) for fitted in (model, control))
            row(
                name,
                method.__name__.removesuffix("Classifier"),
                f"{seconds:.2f}",
                model.n_leaves_,
                *(f"{s:.3f}" for s in scores),
            )
    X, y = read(data, "adult")
    seconds, _ = timed(lambda: splittrees.LicketySPLITClassifier().fit(X, y))
    verdict(f"LicketySPLIT on all of adult in {seconds:.2f} s, under 0.5", seconds < 0.5)


def rashomon(data: Path) -> None:
    header(
        "table",
        "depth",
        "regularization",
        "epsilon",
        "trees",
        "exact, s",
        *(f"{method}: s, precision, recall" for method in ("lickety", "resplit")),
    )
    cases = pd.read_csv(data / "rashomon.csv").iloc[:, :4].to_numpy().tolist()
    for name, depth, price, epsilon in [
        *cases,
        ["bike_bin", 5, 0.005, 0.02],
        ["spambase_bin", 5, 0.005, 0.02],
    ]:
        data = read(data, name)
        settings = {"max_depth": depth, "regularization": price, "epsilon": epsilon}
        seconds, exact = _timed_set(data, **settings)
        cells = []
        for method in ("lickety", "resplit"):
            taken, found = _timed_set(data, method=method, **settings)
            true = _count_up_to(found, exact[-1].objective_)
            cells.append(f"{taken:.3f}, {true / found.count_:.2f}, {true / exact.count_:.2f}")
        row(
            name.removesuffix("_bin"),
            depth,
            price,
            epsilon,
            f"{exact.count_:,}",
            f"{seconds:.3f}",
            *cells,
        )

    data = read(data, "bike_bin")
    seconds, trees = timed(
        lambda: splittrees.RashomonSet(max_depth=4, regularization=0.001, epsilon=0.25).fit(*data)
    )
    seeds = iter(range(99))
    indexing, _ = timed(lambda: trees.sample(100, seed=next(seeds)))
    print(
        f"\nbike, depth 4, regularization 0.001, epsilon {trees.epsilon_}: "
        f"{trees.count_:,} trees in {seconds:.1f} s"
    )
    verdict(
        f"A tree at a random index in {10 * indexing:.1f} ms, in a set above 10^9",
        trees.count_ > 10**9,
    )


def _timed_set(data: Any, **settings: Any) -> tuple[float, splittrees.RashomonSet]:
    return timed(lambda: splittrees.RashomonSet(**settings).fit(*data))


def _count_up_to(trees: splittrees.RashomonSet, objective: float) -> int:
    """The exact set holds every tree up to its last one's objective, so these are in it."""
    return bisect(range(trees.count_), objective + 1e-12, key=lambda i: trees[i].objective_)
