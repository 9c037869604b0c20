"""The four estimators."""

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from sklearn.base import clone

from assaykit import InputError

from ._binarizer import Binarizer
from ._checks import check_choice, check_whole
from ._model import Status, TreeModel
from ._training import ADVICE, FitWarning, Prepared, check_settings, prepare, start_search
from ._tree import Leaf, Node

if TYPE_CHECKING:
    from ._search import Search

_RARE = 0.25  # below this share, a class that one leaf ignores is worth a warning


class TreeClassifier(TreeModel):
    """Minimises `misclassified weight / total weight + regularization * leaves`.

    Parameters
    ----------
    max_depth
        The most splits on a path, 0 to 20. A stump has depth 1.
    regularization
        The price of a leaf: at 0.001, it must put right 0.1% of the training weight.
    min_samples_leaf
        The fewest rows in a leaf, whatever their weights.
    class_weight
        `"balanced"`, or a dict from class to weight. It multiplies `sample_weight`.
    binarizer
        The `Binarizer` that chooses the tests; by default `Binarizer()`. Fitted, it is
        `binarizer_`.
    time_limit, max_memory_mb
        Seconds (None for no limit) and MiB for the search. At either, the fit returns its best
        tree so far, with a `FitWarning`.
    n_jobs
        Threads, or -1 for all cores. The tree does not depend on it.
    """

    _finished: ClassVar[Status] = "heuristic"

    def __init__(
        self,
        *,
        max_depth: int = 5,
        regularization: float = 0.001,
        min_samples_leaf: int = 1,
        class_weight: str | dict[Any, float] | None = None,
        binarizer: Binarizer | None = None,
        time_limit: float | None = 60.0,
        max_memory_mb: float = 1024,
        n_jobs: int | None = 1,
    ) -> None:
        self.max_depth = max_depth
        self.regularization = regularization
        self.min_samples_leaf = min_samples_leaf
        self.class_weight = class_weight
        self.binarizer = binarizer
        self.time_limit = time_limit
        self.max_memory_mb = max_memory_mb
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array or data frame of numbers, text and gaps, with any class labels."""
        self._check_settings()
        return self._fit_prepared(prepare(self, X, y, sample_weight))

    def _check_settings(self) -> None:
        check_settings(self)

    def _find(self, search: "Search") -> tuple[Node, Status | None]:
        """The tree, and the limit that cut the search short, if one did."""
        raise NotImplementedError

    def _fit_prepared(self, prepared: Prepared) -> Self:
        search = start_search(self, prepared)
        root, limit = self._find(search)
        status, total = limit or self._finished, search.problem.total_weight
        objective = search.cost(root) / total
        self.binarizer_ = prepared.binarizer
        self._adopt(
            prepared.blank.with_root(root),
            prepared.classes,
            objective=objective,
            lower_bound=objective
            if status == "optimal"
            else min(search.lower_bound() / total, objective),
            status=status,
            n_tests=len(prepared.blank.tests),
        )
        if limit:
            message = f"the search reached its {limit} and kept its best tree: {ADVICE[limit]}"
            warnings.warn(message, FitWarning, stacklevel=3)
        elif isinstance(root, Leaf) and search.can_split() and min(_shares(root)) < _RARE:
            warnings.warn(self._why_one_leaf(root), FitWarning, stacklevel=3)
        return self

    def _why_one_leaf(self, leaf: Leaf) -> str:
        wrong = 1 - max(_shares(leaf))
        reason = "no split was found that puts right more than the price of a leaf"
        if wrong <= self.regularization:
            reason = "that is less than the price of a leaf"
        return (
            f"the tree is one leaf, always {self._tree.classes[leaf.prediction]!r}: other classes "
            f"hold {100 * wrong:.3g}% of the weight, and {reason} "
            f"({100 * self.regularization:.3g}%). "
            "Set class_weight='balanced' (--class-weight balanced), or lower regularization"
        )


def _shares(leaf: Leaf) -> list[float]:
    """The shares of the classes that are present."""
    return [count / sum(leaf.counts) for count in leaf.counts if count]


class GreedyTreeClassifier(TreeClassifier):
    """Splits by entropy gain, with an exact last level, and prunes what does not pay.

    The baseline, and the building block of the others. It always runs to its end.
    """

    def _find(self, search: "Search") -> tuple[Node, Status | None]:
        return search.greedy(), None


class LicketySPLITClassifier(TreeClassifier):
    """At every node, takes the test whose two greedy subtrees cost least. Polynomial time."""

    def _find(self, search: "Search") -> tuple[Node, Status | None]:
        return search.run(search.lickety, self.time_limit)


class OptimalTreeClassifier(TreeClassifier):
    """Finds the best tree over the binarised tests by branch and bound. Exponential in depth."""

    _finished = "optimal"

    def _find(self, search: "Search") -> tuple[Node, Status | None]:
        return search.run(search.optimal, self.time_limit)


class SPLITClassifier(TreeClassifier):
    """Searches the top `lookahead` levels exactly, judging what lies below by greedy subtrees.

    With `postprocess`, those subtrees are then replaced by optimal ones.
    Source: Babbar, McTavish, Rudin and Seltzer, ICML 2025.
    """

    def __init__(
        self,
        *,
        lookahead: int = 2,
        postprocess: bool = True,
        max_depth: int = 5,
        regularization: float = 0.001,
        min_samples_leaf: int = 1,
        class_weight: str | dict[Any, float] | None = None,
        binarizer: Binarizer | None = None,
        time_limit: float | None = 60.0,
        max_memory_mb: float = 1024,
        n_jobs: int | None = 1,
    ) -> None:
        super().__init__(
            max_depth=max_depth,
            regularization=regularization,
            min_samples_leaf=min_samples_leaf,
            class_weight=class_weight,
            binarizer=binarizer,
            time_limit=time_limit,
            max_memory_mb=max_memory_mb,
            n_jobs=n_jobs,
        )
        self.lookahead = lookahead
        self.postprocess = postprocess

    def _check_settings(self) -> None:
        super()._check_settings()
        check_whole("lookahead", self.lookahead, 0)
        check_choice("postprocess", self.postprocess, (True, False))

    def _find(self, search: "Search") -> tuple[Node, Status | None]:
        lookahead = int(min(self.lookahead, self.max_depth))
        return search.run(
            lambda: search.split(lookahead, postprocess=self.postprocess), self.time_limit
        )


METHODS: dict[str, type[TreeClassifier]] = {
    "greedy": GreedyTreeClassifier,
    "lickety": LicketySPLITClassifier,
    "split": SPLITClassifier,
    "optimal": OptimalTreeClassifier,
}
for _method in METHODS.values():  # help() on any of the four shows the shared parameters
    _method.__doc__ = f"{_method.__doc__}\n\n    {TreeClassifier.__doc__}"

Estimator = TypeVar("Estimator", bound=TreeClassifier)


def regularization_path(
    estimator: Estimator, X: Any, y: Any, values: Iterable[float], *, sample_weight: Any = None
) -> list[Estimator]:
    """Copies of `estimator`, fitted at each regularization in `values` on one binarisation."""
    if not isinstance(estimator, TreeClassifier):
        raise InputError(
            f"estimator must be a splittrees classifier, got {type(estimator).__name__}"
        )
    trees = [clone(estimator).set_params(regularization=value) for value in values]
    if not trees:
        raise InputError("values is empty: give at least one regularization")
    for tree in trees:
        tree._check_settings()
    prepared = prepare(trees[0], X, y, sample_weight)
    return [tree._fit_prepared(prepared) for tree in trees]
