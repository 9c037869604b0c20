"""The Rashomon set: every tree that fits nearly as well as the best."""

import copy
import operator
import random
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, Literal, Self, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from assaykit import InputError
from assaykit.errors import not_found

from ._binarizer import Binarizer
from ._checks import check_choice, check_number, check_whole, read_target
from ._columns import accept_any_columns, read_columns
from ._importance import permutation_importances
from ._model import Status, TreeModel
from ._training import ADVICE, FitWarning, check_settings, prepare, search_bytes, start_search
from ._tree import Node

METHODS = ("exact", "resplit", "lickety")
_CACHE_SHARE = 0.3  # of the memory; the rest holds the set


class RashomonSet(BaseEstimator):
    """All trees whose objective is within `epsilon` of the best, counted without being listed.

    Trees that differ in any test or position are distinct. Trees with two sibling leaves that
    predict the same are left out. `rs[i]` is the tree with the i-th lowest objective.

    Parameters
    ----------
    epsilon, additive
        Members have an objective of at most `(1 + epsilon) * best`, or `best + epsilon`.
    method
        `"exact"` finds every member. `"lickety"` prunes with LicketySPLIT's costs in place of
        optimal ones, and `"resplit"` with greedy costs below `lookahead` levels. Both are for
        depths beyond exact search, can miss members, and measure from the best tree they find.
    max_depth, regularization, min_samples_leaf, class_weight, binarizer, n_jobs
        As for the classifiers.
    time_limit, max_memory_mb
        At either, the fit returns the set for a smaller margin, `epsilon_`, with a `FitWarning`.

    Attributes
    ----------
    count_
        The number of trees, exact however large.
    status_
        `"optimal"` (complete, over the binarised tests), `"heuristic"`, `"time_limit"` or
        `"memory_limit"`.
    epsilon_, classes_, binarizer_, n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        *,
        max_depth: int = 4,
        regularization: float = 0.01,
        epsilon: float = 0.03,
        additive: bool = False,
        method: Literal["exact", "resplit", "lickety"] = "exact",
        lookahead: int = 2,
        min_samples_leaf: int = 1,
        class_weight: str | dict[Any, float] | None = None,
        binarizer: Binarizer | None = None,
        time_limit: float | None = 60.0,
        max_memory_mb: float = 1024,
        n_jobs: int | None = 1,
    ) -> None:
        self.max_depth = max_depth
        self.regularization = regularization
        self.epsilon = epsilon
        self.additive = additive
        self.method = method
        self.lookahead = lookahead
        self.min_samples_leaf = min_samples_leaf
        self.class_weight = class_weight
        self.binarizer = binarizer
        self.time_limit = time_limit
        self.max_memory_mb = max_memory_mb
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        from ._members import Builder

        check_settings(self)
        check_number("epsilon", self.epsilon)
        check_choice("additive", self.additive, (True, False))
        check_choice("method", self.method, METHODS)
        check_whole("lookahead", self.lookahead, 0)
        prepared = prepare(self, X, y, sample_weight)
        search = start_search(self, prepared, _CACHE_SHARE)
        builder = Builder(search, self.method, self.lookahead, self.additive)
        max_bytes = (1 - _CACHE_SHARE) * search_bytes(self)
        (self._members, self.epsilon_), limit = search.run(
            lambda: builder.grow(float(self.epsilon), max_bytes), self.time_limit
        )
        self.status_: Status = limit or ("optimal" if self.method == "exact" else "heuristic")
        self.count_ = self._members.count
        self.classes_, self.binarizer_ = prepared.classes, prepared.binarizer
        self._blank, self._total_weight = prepared.blank, search.problem.total_weight
        proved = self.method == "exact" and (self.epsilon_ > 0 or not limit)
        bound = search.cost(self._members.tree(0)) if proved else search.lower_bound()
        self._lower_bound = bound / self._total_weight
        if limit:
            kept = (
                f"the trees within epsilon={self.epsilon_:g}" if self.epsilon_ else "its best tree"
            )
            message = f"the search reached its {limit} and kept only {kept}"
            warnings.warn(f"{message}: lower epsilon, {ADVICE[limit]}", FitWarning, stacklevel=2)
        return self

    @overload
    def __getitem__(self, index: int) -> TreeModel: ...
    @overload
    def __getitem__(self, index: slice) -> list[TreeModel]: ...
    def __getitem__(self, index: int | slice) -> TreeModel | list[TreeModel]:
        check_is_fitted(self)
        if isinstance(index, slice):
            return [self[i] for i in range(self.count_)[index]]
        index = operator.index(index)
        if not -self.count_ <= index < self.count_:
            raise IndexError(f"tree {index} is not in a set of {self.count_}")
        root = self._members.tree(index % self.count_)
        cost = root.errors + self._members.rules.leaf_price * root.n_leaves
        objective = cost / self._total_weight
        member = TreeModel()
        member._adopt(
            self._blank.with_root(root),
            self.classes_,
            objective=objective,
            lower_bound=min(self._lower_bound, objective),
            status="optimal" if objective <= self._lower_bound + 1e-12 else "heuristic",
            n_tests=len(self._blank.tests),
        )
        return member

    def __iter__(self) -> Iterator[TreeModel]:
        check_is_fitted(self)
        return (self[index] for index in range(self.count_))

    def sample(self, k: int, seed: int = 0) -> list[TreeModel]:
        """`k` trees, drawn uniformly and with replacement."""
        check_whole("k", k, 0)
        return [self[index] for index in self._draw(k, seed)]

    def without(self, columns: str | int | Iterable[str | int]) -> "RashomonSet":
        """The members, perhaps none, that avoid these columns, given by name or position."""
        check_is_fitted(self)
        names = [column.name for column in self._blank.columns]
        banned = set()
        for column in (
            columns if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
        ):
            if not isinstance(column, str):
                check_whole("a column's position", column, 0, len(names) - 1)
            elif column not in names:
                raise not_found("column", column, "the data", names)
            banned.add(names.index(column) if isinstance(column, str) else column)
        subset = copy.copy(self)
        usable = np.array([test.feature not in banned for test in self._blank.tests], np.bool_)
        subset._members = self._members.restricted(usable)
        subset.count_ = subset._members.count
        return subset

    def ambiguity(self, X: Any, *, n_trees: int = 1000, seed: int = 0) -> NDArray[np.float64]:
        """For each row, the share of trees that dissent from the best tree, `rs[0]`.

        It is exact for sets of up to `n_trees`, and estimated from that many draws otherwise.
        """
        roots = self._all_or_some(n_trees, seed)
        table = read_columns(self, X, self._blank.columns)
        best = self._blank.with_root(self._members.tree(0)).predict(table)
        dissent = np.zeros(table.n_rows)
        for root in roots:
            dissent += self._blank.with_root(root).predict(table) != best
        return dissent / len(roots)

    def variable_importance(
        self, X: Any, y: Any, *, n_trees: int = 1000, n_repeats: int = 5, seed: int = 0
    ) -> pd.DataFrame:
        """The accuracy lost when a column is shuffled: `min`, `mean` and `max` over the trees.

        Sets above `n_trees` are sampled, so their true range may be wider; `without` tells
        exactly whether some tree does without a column.
        """
        check_whole("n_repeats", n_repeats, 1)
        roots = self._all_or_some(n_trees, seed)
        table = read_columns(self, X, self._blank.columns)
        classes, labels = read_target(y, table.n_rows)
        if not set(classes.tolist()) & set(self._blank.classes):
            raise InputError(f"y holds none of the fitted classes, {list(self._blank.classes)}")
        truth = [classes.astype(object)[labels] == label for label in self._blank.classes]
        losses = permutation_importances(self._blank.tests, roots, table, truth, n_repeats, seed)
        summary = {
            "min": losses.min(axis=0),
            "mean": losses.mean(axis=0),
            "max": losses.max(axis=0),
        }
        return pd.DataFrame(summary, index=[column.name for column in self._blank.columns])

    def _draw(self, k: int, seed: int) -> list[int]:
        check_is_fitted(self)
        check_whole("seed", seed, 0)
        if not self.count_:
            raise InputError("this set is empty: every good tree uses a column that was left out")
        generator = random.Random(int(seed))  # unlike NumPy's, it draws integers of any size
        return [generator.randrange(self.count_) for _ in range(k)]

    def _all_or_some(self, n_trees: int, seed: int) -> list[Node]:
        check_whole("n_trees", n_trees, 1)
        drawn = self._draw(n_trees, seed)
        return [
            self._members.tree(i) for i in (drawn if self.count_ > n_trees else range(self.count_))
        ]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "count_")

    def __sklearn_tags__(self) -> Tags:
        return accept_any_columns(super().__sklearn_tags__())
