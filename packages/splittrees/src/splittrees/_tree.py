"""Tests, nodes and trees, and how rows travel down them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ._columns import Column, Label, Table

Op = Literal["<=", "==", "missing"]


@dataclass(frozen=True)
class Test:
    """A yes-or-no question about one column. A missing value fails `<=` and `==`."""

    feature: int
    op: Op
    value: Label | None = None

    def passes(
        self, table: Table, rows: NDArray[np.intp] | slice = slice(None)
    ) -> NDArray[np.bool_]:
        values = table.values[self.feature][rows]
        if self.op == "<=":  # as float64, or NumPy would round the threshold to the column's type
            return np.asarray(values <= np.float64(self.value))
        if self.op == "==":
            return np.asarray(values == table.code_of(self.feature, self.value))
        return np.asarray(np.isnan(values))


@dataclass(frozen=True)
class Leaf:
    counts: tuple[float, ...]  # training weight of each class

    n_leaves = 1
    depth = 0

    @property
    def prediction(self) -> int:
        return self.counts.index(max(self.counts))

    @property
    def errors(self) -> float:
        return sum(self.counts) - max(self.counts)


@dataclass(frozen=True)
class Split:
    test: int  # index into the tree's tests
    true: "Node"
    false: "Node"

    @property
    def counts(self) -> tuple[float, ...]:
        return tuple(a + b for a, b in zip(self.true.counts, self.false.counts, strict=True))

    @property
    def n_leaves(self) -> int:
        return self.true.n_leaves + self.false.n_leaves

    @property
    def depth(self) -> int:
        return 1 + max(self.true.depth, self.false.depth)

    @property
    def errors(self) -> float:
        return self.true.errors + self.false.errors


Node = Leaf | Split
Condition = tuple[Test, bool]


def make_leaf(weights: NDArray[Any], tolerance: float) -> Leaf:
    """Weights that tie for the majority are made equal, so that the first class wins everywhere."""
    counts = weights.tolist()
    most = max(counts)
    return Leaf(tuple(most if 0 < count >= most - tolerance else count for count in counts))


def splits_of(node: Node) -> Iterator[Split]:
    if isinstance(node, Split):
        yield node
        yield from splits_of(node.true)
        yield from splits_of(node.false)


@dataclass(frozen=True)
class Tree:
    """Nodes with their meaning. Leaves are numbered from 0, true sides first."""

    root: Node
    tests: tuple[Test, ...]
    columns: tuple[Column, ...]
    classes: tuple[Label, ...]
    named: bool  # whether the columns' names came with the data

    def with_root(self, root: Node) -> "Tree":
        return replace(self, root=root)

    def rules(self) -> list[tuple[tuple[Condition, ...], Leaf]]:
        """Each leaf with the conditions that lead to it."""
        found = []

        def visit(node: Node, conditions: tuple[Condition, ...]) -> None:
            if isinstance(node, Leaf):
                found.append((conditions, node))
            else:
                visit(node.true, (*conditions, (self.tests[node.test], True)))
                visit(node.false, (*conditions, (self.tests[node.test], False)))

        visit(self.root, ())
        return found

    def leaf_counts(self) -> NDArray[np.float64]:
        return np.array([leaf.counts for _, leaf in self.rules()], np.float64)

    def apply(self, table: Table) -> NDArray[np.intp]:
        """The number of each row's leaf."""
        leaves = np.zeros(table.n_rows, np.intp)

        def send(node: Node, rows: NDArray[np.intp], first_leaf: int) -> None:
            if isinstance(node, Leaf):
                leaves[rows] = first_leaf
            else:
                passes = self.tests[node.test].passes(table, rows)
                send(node.true, rows[passes], first_leaf)
                send(node.false, rows[~passes], first_leaf + node.true.n_leaves)

        send(self.root, np.arange(table.n_rows), 0)
        return leaves

    def predict(self, table: Table) -> NDArray[np.intp]:
        """The index of each row's class."""
        return np.asarray(self.leaf_counts().argmax(axis=1)[self.apply(table)])

    def used_features(self) -> set[int]:
        return {self.tests[split.test].feature for split in splits_of(self.root)}

    def importances(self) -> NDArray[np.float64]:
        """Each column's share of the fall in Gini impurity."""
        falls = np.zeros(len(self.columns))
        for split in splits_of(self.root):
            fall = _purity(split.true) + _purity(split.false) - _purity(split)
            falls[self.tests[split.test].feature] += max(fall, 0.0)
        return falls / (falls.sum() or 1.0)

    def to_dict(self, node: Node | None = None) -> dict[str, Any]:
        node = node or self.root
        if isinstance(node, Leaf):
            return {"prediction": self.classes[node.prediction], "counts": list(node.counts)}
        test = self.tests[node.test]
        return {
            "feature": test.feature,
            "name": self.columns[test.feature].name,
            "op": test.op,
            "value": test.value,
            "true": self.to_dict(node.true),
            "false": self.to_dict(node.false),
        }


def _purity(node: Node) -> float:
    counts = node.counts
    total = sum(counts)
    return sum(count * (count / total) for count in counts)
