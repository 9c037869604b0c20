"""The arrays that the search reads and writes.

A *mask* is a set of rows, one bit each, in 64-bit words. A *literal* is one side of a test:
`2 * test` where it holds, `2 * test + 1` where it does not. A node is reached by a *path* of
literals, whose length is its *level*. A *cost* is misclassified weight plus `leaf_price` a leaf.

Counts have one *channel* per class, holding weight. With `min_leaf` above 1, one more holds rows.
They are int32 if all weights are whole and small enough, and float64 otherwise.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]
Counts = NDArray[Any]

# What a solver returns in place of a test.
LEAF = -1
UNSOLVED = -2  # the cost beside it is only a lower bound

# Values of `Problem.stop`.
RUNNING, OUT_OF_TIME, OUT_OF_MEMORY = 0, 1, 2

RUN_WORDS = 64  # so that the bits of one run stay in the CPU's first cache


class Problem(NamedTuple):
    """Distinct (tests, class) rows, sorted by class and weight. Shared between threads."""

    by_row: Words  # [row, word of 64 tests]
    by_test: Words  # [test, word of 64 rows]
    by_word: Words  # [word of 64 rows, test], tests padded to whole lanes
    label: NDArray[np.int32]  # [row]
    amount: Counts  # [layer, row]: its weight; in a second layer, how many rows it merges
    swing: Counts  # [row]: the most error that it can add beyond the unavoidable
    runs: NDArray[np.int64]  # [run, (first word, end word, whether class and amounts are uniform)]
    stop: NDArray[np.int64]  # [1]
    n_classes: int
    min_leaf: int
    max_depth: int
    total_weight: float
    unavoidable: float  # the error of any tree on rows that pass the same tests but differ in class
    leaf_price: float
    tolerance: float


class Trail(NamedTuple):
    """One thread's way down the tree: the node that it stands on at each level."""

    path: NDArray[np.int32]  # [level]
    masks: Words  # [level, word]
    counts: Counts  # [level, channel, test]: where the test holds; the total follows the last lane
    picked: NDArray[np.int64]  # scratch: rows or words of one run


class Pairs(NamedTuple):
    """One thread's counts of the rows that pass two tests, for `pairs`."""

    tables: Counts  # [slot, channel, test i, test j <= i]; the total starts the last row
    held: Words  # [slot, word]: the rows that each table counts
    flip: Words  # [word of 64 tests]: tests that the tables count negated
    blocks: Words  # scratch: [64 picked rows, test]
    singles: Counts  # scratch: [channel, test]
    correct: Counts  # scratch: [side, test]


class Cache(NamedTuple):
    """A chained hash table from (mask, tag) to a cost and a test. Shared between threads."""

    state: NDArray[np.int64]  # (entries in use, buckets in use, lock)
    buckets: NDArray[np.int32]  # [bucket]: its newest entry
    entries: NDArray[np.void]  # [entry] of ENTRY
    paths: NDArray[np.int32]  # [entry, level]: a path to the mask, far smaller than the mask


ENTRY = np.dtype(
    [
        ("key", np.uint64),
        ("cost", np.float64),
        ("next", np.int32),
        ("test", np.int32),
        ("level", np.int32),
        ("lookahead", np.int32),
    ],
    align=True,
)
