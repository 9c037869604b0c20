"""What every fitted tree can do, whichever search found it."""

from os import PathLike
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from ._checks import check_choice
from ._columns import Table, accept_any_columns, read_columns
from ._export import FORMATS, describe_rule
from ._tree import Tree

Status = Literal["optimal", "heuristic", "time_limit", "memory_limit"]


class TreeModel(ClassifierMixin, BaseEstimator):
    """A fitted tree. The members of a `RashomonSet` are of this class; the estimators extend it.

    Attributes
    ----------
    objective_
        Misclassified share of the training weight, plus `regularization` for each leaf.
    lower_bound_
        An objective that no tree of this depth over the binarised tests can beat.
    status_
        `"optimal"` (proved, over the binarised tests), `"heuristic"`, `"time_limit"` or
        `"memory_limit"`.
    feature_importances_
        Each column's share of the fall in Gini impurity.
    n_leaves_, depth_, n_tests_, classes_, n_features_in_, feature_names_in_
        `depth_` counts splits. `n_tests_` is how many tests the search could choose from.
    """

    def _adopt(
        self,
        tree: Tree,
        classes: NDArray[Any],
        *,
        objective: float,
        lower_bound: float,
        status: Status,
        n_tests: int,
    ) -> None:
        self._fitted_tree = tree
        self.classes_ = classes
        self.objective_, self.lower_bound_, self.status_ = objective, lower_bound, status
        self.n_leaves_, self.depth_, self.n_tests_ = tree.root.n_leaves, tree.root.depth, n_tests
        self.feature_importances_ = tree.importances()
        self.n_features_in_ = len(tree.columns)
        if tree.named:
            self.feature_names_in_ = np.array([column.name for column in tree.columns], object)

    @property
    def _tree(self) -> Tree:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return self._fitted_tree

    def _table(self, X: Any) -> Table:
        return read_columns(self, X, self._tree.columns)

    def predict(self, X: Any) -> NDArray[Any]:
        """The weighted majority class in each row's leaf."""
        positions = self._tree.predict(self._table(X))
        return np.asarray(self.classes_[positions])

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The classes' shares of the training weight in each row's leaf."""
        counts = self._tree.leaf_counts()
        return np.asarray((counts / counts.sum(axis=1, keepdims=True))[self.apply(X)])

    def apply(self, X: Any) -> NDArray[np.intp]:
        """Each row's leaf, numbered from 0 in the order of `export("text")`."""
        return self._tree.apply(self._table(X))

    def explain(self, X: Any) -> list[str]:
        """Each row's rule, such as `age <= 30.5 and job == 'clerk'`."""
        table = self._table(X)
        leaves = self._tree.apply(table)
        texts = np.empty(table.n_rows, object)
        for leaf, (conditions, _) in enumerate(self._tree.rules()):
            rows = np.flatnonzero(leaves == leaf)
            features = sorted({test.feature for test, _ in conditions})
            gaps = np.zeros(len(rows), np.int64)  # a bit for each of the rule's columns
            for bit, feature in enumerate(features):
                gaps[np.isnan(table.values[feature][rows])] |= 1 << bit
            for pattern in np.unique(gaps):
                missing = {feature for bit, feature in enumerate(features) if pattern >> bit & 1}
                texts[rows[gaps == pattern]] = describe_rule(self._tree, conditions, missing)
        return list(texts)

    def to_dict(self) -> dict[str, Any]:
        """The root: `{feature, name, op, value, true, false}`, or a leaf `{prediction, counts}`."""
        return self._tree.to_dict()

    def export(self, format: Literal["text", "dot", "python", "sql"] = "text") -> str:
        """The rules for reading, Graphviz, a Python `predict(row)`, or an SQL expression."""
        check_choice("format", format, FORMATS)
        return "\n".join(FORMATS[format](self._tree, self._tree.root))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the tree as JSON, for `splittrees.load`."""
        from ._storage import save

        save(self, path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted_tree")

    def __sklearn_tags__(self) -> Tags:
        return accept_any_columns(super().__sklearn_tags__())
