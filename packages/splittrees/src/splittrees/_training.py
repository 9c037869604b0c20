"""The steps that trees and Rashomon sets share, from the user's table to a search."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray
from sklearn.base import clone

from assaykit import InputError

from ._binarizer import Binarizer
from ._checks import MAX_DEPTH, check_number, check_whole, read_training_data
from ._tree import Leaf, Tree

if TYPE_CHECKING:
    from ._kernels.layout import Problem
    from ._search import Search

ADVICE = {
    "time_limit": "raise time_limit, or lower max_depth or the binariser's max_tests",
    "memory_limit": "raise max_memory_mb, or lower max_depth or the binariser's max_tests",
}


class FitWarning(UserWarning):
    """A limit cut a search short, or a tree ignores a rare class."""


@dataclass(frozen=True)
class Prepared:
    """Binarised data, ready for any number of searches."""

    problem: "Problem"
    binarizer: Binarizer
    classes: NDArray[Any]
    blank: Tree  # the tests, columns and classes, without nodes


def check_settings(estimator: Any) -> None:
    check_whole("max_depth", estimator.max_depth, 0, MAX_DEPTH)
    check_number("regularization", estimator.regularization)
    check_whole("min_samples_leaf", estimator.min_samples_leaf, 1, 2**31 - 1)
    if estimator.time_limit is not None:
        check_number("time_limit", estimator.time_limit, positive=True)
    check_number("max_memory_mb", estimator.max_memory_mb, positive=True)
    if estimator.n_jobs not in (None, -1):
        check_whole("n_jobs (or -1 for all cores)", estimator.n_jobs, 1)
    if not isinstance(estimator.binarizer, Binarizer | None):
        raise InputError(
            f"binarizer must be a splittrees.Binarizer, got {type(estimator.binarizer).__name__}: "
            "put other transformers before the tree in a Pipeline"
        )


def prepare(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Prepared:
    from ._problem import build_problem  # loads Numba, which prediction does not need

    data = read_training_data(estimator, X, y, sample_weight, estimator.class_weight)
    binarizer = Binarizer() if estimator.binarizer is None else clone(estimator.binarizer)
    tests = binarizer._fit(data)._tests
    named = hasattr(estimator, "feature_names_in_")
    if named:
        binarizer.feature_names_in_ = estimator.feature_names_in_
    problem = build_problem(
        (test.passes(data.table) for test in tests),
        data.labels,
        data.weights,
        n_classes=len(data.classes),
        min_leaf=estimator.min_samples_leaf,
        max_depth=estimator.max_depth,
    )
    classes = tuple(str(c) if isinstance(c, str) else c for c in data.classes.tolist())
    blank = Tree(Leaf(()), tests, data.table.columns, classes, named)
    return Prepared(problem, binarizer, data.classes, blank)


def start_search(estimator: Any, prepared: Prepared, memory_share: float = 1.0) -> "Search":
    from ._problem import with_price
    from ._search import Search

    n_cores = os.cpu_count() or 1
    n_jobs = n_cores if estimator.n_jobs == -1 else min(estimator.n_jobs or 1, n_cores)
    problem = with_price(prepared.problem, estimator.regularization)
    return Search(problem, memory_share * search_bytes(estimator), n_jobs)


def search_bytes(estimator: Any) -> float:
    """`max_memory_mb`, less a tenth for the threads' stacks and the last, part-filled pages."""
    return 0.9 * min(float(estimator.max_memory_mb) * 2**20, 2**40)
