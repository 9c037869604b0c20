"""Fitting on part of a table and scoring on the rest, for `fit` and `demo`."""

from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from numba.core.event import install_timer
from numpy.typing import NDArray

from assaykit import InputError

from ._classifiers import TreeClassifier


@dataclass(frozen=True)
class Evaluation:
    model: TreeClassifier
    seconds: float  # of fitting, without compiling or loading kernels
    n_test: int
    train_accuracy: float | None
    test_accuracy: float | None
    recall: dict[Any, float | None]  # by class, on the held-out rows if there are any


def held_out_rows(y: NDArray[Any], test_size: float, seed: int) -> NDArray[np.bool_]:
    """A random share of every class, leaving each at least one row to train on."""
    if not 0 <= test_size < 1:
        raise InputError(f"--test-size must be at least 0 and below 1, got {test_size}")
    generator, held = np.random.default_rng(seed), np.zeros(len(y), np.bool_)
    codes, classes = pd.factorize(y)
    for code in range(len(classes)):
        rows = generator.permutation(np.flatnonzero(codes == code))
        held[rows[: min(round(test_size * len(rows)), len(rows) - 1)]] = True
    return held


def evaluate(
    model: TreeClassifier,
    X: pd.DataFrame,
    y: NDArray[Any],
    held: NDArray[np.bool_],
    weights: NDArray[np.float64] | None = None,
) -> Evaluation:
    """Fit `model` on the rows that are not held out. Scores count each row by its weight."""
    weight = np.ones(len(y)) if weights is None else weights
    loading: list[float] = []
    with install_timer("numba:compiler_lock", loading.append):
        started = perf_counter()
        model.fit(X[~held], y[~held], weight[~held])
        elapsed = perf_counter() - started
    seconds = elapsed - sum(loading)
    correct = model.predict(X) == y

    def accuracy(rows: NDArray[np.bool_]) -> float | None:
        return (
            float(np.average(correct[rows], weights=weight[rows])) if weight[rows].any() else None
        )

    scored = held if held.any() else ~held
    recall = {label: accuracy(scored & (y == label)) for label in model.classes_.tolist()}
    return Evaluation(model, seconds, int(held.sum()), accuracy(~held), accuracy(held), recall)
