"""Turning binarised rows into the arrays that the kernels search."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._kernels.cache import ABSENT
from ._kernels.layout import ENTRY, RUN_WORDS, Cache, Counts, Pairs, Problem, Trail, Words
from ._kernels.machine import LANES
from ._kernels.packing import group_equal_rows, transpose_bits

# Costs closer than this share of the total weight are ties. Rounding errors are far smaller.
TOLERANCE = 1e-12


def build_problem(
    passes: Iterable[NDArray[np.bool_]],
    labels: NDArray[np.intp],
    weights: NDArray[np.float64],
    *,
    n_classes: int,
    min_leaf: int,
    max_depth: int,
) -> Problem:
    """Merge, sort and pack the rows. `passes` has one array a test; weights are positive."""
    packed = [_pack(column) for column in passes]
    n_tests = len(packed)
    by_row = transpose_bits(np.array(packed or [_pack(labels < 0)]), len(labels))
    del packed

    pattern = group_equal_rows(by_row)
    merged = group_equal_rows((pattern * n_classes + labels).view(np.uint64)[:, None].copy())
    kept = np.flatnonzero(merged == np.arange(len(merged)))
    amount = [np.bincount(merged, weights)[kept]]
    if min_leaf > 1:
        amount.append(np.bincount(merged)[kept].astype(np.float64))

    swing, unavoidable = _swing(pattern[kept], amount[0], n_classes)

    order = _packing_order(by_row[kept], labels[kept], amount)
    kept, amounts = kept[order], np.array(amount)[:, order]
    total = float(amounts[0].sum())
    whole = total < 2**31 and bool(np.all(amounts == np.rint(amounts)))
    amounts = np.ascontiguousarray(amounts, np.int32 if whole else np.float64)

    by_row, label = by_row[kept], labels[kept].astype(np.int32)
    by_test = transpose_bits(by_row, n_tests)
    by_word = np.zeros((by_test.shape[1], LANES * math.ceil(n_tests / LANES)), np.uint64)
    by_word[:, :n_tests] = by_test.T
    return Problem(
        by_row=by_row,
        by_test=by_test,
        by_word=by_word,
        label=label,
        amount=amounts,
        swing=swing[order].astype(amounts.dtype),
        runs=_runs(label, amounts),
        stop=np.zeros(1, np.int64),
        n_classes=n_classes,
        min_leaf=int(min_leaf),
        max_depth=int(max_depth),
        total_weight=total,
        unavoidable=unavoidable,
        leaf_price=0.0,
        tolerance=TOLERANCE * total,
    )


def with_price(problem: Problem, regularization: float) -> Problem:
    """The same rows for a new search, where a leaf costs `regularization` of the total weight."""
    price = float(regularization) * problem.total_weight
    return problem._replace(leaf_price=price, stop=np.zeros(1, np.int64))


def _pack(bits: NDArray[np.bool_]) -> Words:
    words = np.zeros((len(bits) + 63) // 64, np.uint64)
    words.view(np.uint8)[: (len(bits) + 7) // 8] = np.packbits(bits, bitorder="little")
    return words


def _packing_order(
    by_row: Words, labels: NDArray[np.intp], amounts: list[NDArray[Any]]
) -> NDArray[np.intp]:
    """Equal classes and weights fill whole words; sorted tests leave many words of a mask empty."""
    digits = by_row.view(np.uint16).T  # NumPy sorts 16-bit keys by radix, in linear time
    keys = [*digits, *amounts, labels.astype(np.uint16)]
    return np.lexsort([key for key in keys if key.min() < key.max()] or keys[-1:])


def _swing(
    pattern: NDArray[np.int64], weight: NDArray[Any], n_classes: int
) -> tuple[NDArray[np.float64], float]:
    """`Problem.swing` and `Problem.unavoidable`.

    Rows that pass the same tests share a leaf, where all but one class are wrong. The error there
    can vary by the heaviest class less the lightest, which is booked to one of those rows.
    """
    n_present = np.bincount(pattern)
    heaviest, lightest = np.zeros(len(n_present)), np.full(len(n_present), np.inf)
    np.maximum.at(heaviest, pattern, weight)
    np.minimum.at(lightest, pattern, weight)
    lightest[n_present < n_classes] = 0
    carrier = np.zeros(len(n_present), np.intp)
    carrier[pattern] = np.arange(len(pattern))
    present = np.flatnonzero(n_present)
    swing = np.zeros(len(pattern))
    swing[carrier[present]] = heaviest[present] - lightest[present]
    return swing, max(float(weight.sum() - heaviest.sum()), 0.0)


def _runs(label: NDArray[np.int32], amounts: Counts) -> NDArray[np.int64]:
    """Cut the words into stretches that are all of one class and amount, or all mixed."""
    changes = (np.diff(label) != 0) | (np.diff(amounts) != 0).any(axis=0)
    stratum = np.concatenate([[0], np.cumsum(changes)])
    first = np.arange(0, len(label), 64)
    last = np.minimum(first + 63, len(label) - 1)
    kind = np.where(stratum[first] == stratum[last], stratum[first], -1)
    edges = [0, *(np.flatnonzero(np.diff(kind)) + 1).tolist(), len(kind)]
    runs = [
        (word, min(word + RUN_WORDS, end), kind[start] >= 0)
        for start, end in pairwise(edges)
        for word in range(start, end, RUN_WORDS)
    ]
    return np.array(runs, np.int64)


def _n_channels(problem: Problem) -> int:
    return problem.n_classes + len(problem.amount) - 1


def new_trail(problem: Problem) -> Trail:
    n_levels, (n_words, width) = problem.max_depth + 1, problem.by_word.shape
    masks = np.zeros((n_levels, n_words), np.uint64)
    masks[0] = _pack(np.ones(len(problem.label), np.bool_))
    return Trail(
        path=np.zeros(n_levels, np.int32),
        masks=masks,
        counts=np.zeros((n_levels, _n_channels(problem), width + LANES), problem.amount.dtype),
        picked=np.zeros(64 * RUN_WORDS, np.int64),
    )


def new_pairs(problem: Problem, max_bytes: float) -> Pairs:
    """Without room for the tables there are none, and depth two is searched like other depths."""
    (n_words, width), dtype = problem.by_word.shape, problem.amount.dtype
    shape = (_n_channels(problem), width + 1, width)
    fits = 3 * math.prod(shape) * dtype.itemsize <= max_bytes and width > 0
    n_test_words = problem.by_row.shape[1]
    return Pairs(
        tables=np.zeros((3 if fits else 0, *shape), dtype),
        held=np.zeros((3, n_words), np.uint64),
        flip=np.zeros(n_test_words, np.uint64),
        blocks=np.zeros((RUN_WORDS if fits else 0, 64 * n_test_words), np.uint64),
        singles=np.zeros((shape[0], width + LANES), dtype),
        correct=np.zeros((2, width), dtype),
    )


def new_cache(problem: Problem, max_bytes: float) -> Cache:
    """Reserve up to `max_bytes`. Memory is taken only as entries are written."""
    depth = problem.max_depth
    entry_bytes = ENTRY.itemsize + 4 * depth + 4
    most_nodes = 4 * (depth + 1) ** 2 * (2 * len(problem.by_test) + 1) ** depth
    capacity = int(max(min(max_bytes // entry_bytes, most_nodes, 2**30), 0))
    buckets = np.empty(1 << max(capacity.bit_length() - 1, 0), np.int32)
    in_use = min(len(buckets), 1024)
    buckets[:in_use] = ABSENT
    return Cache(
        state=np.array([0, in_use, 0], np.int64),
        buckets=buckets,
        entries=np.empty(capacity, ENTRY),
        paths=np.empty((capacity, depth), np.int32),
    )


def n_bytes(*groups: Iterable[object]) -> int:
    """The size of all arrays in some tuples of arrays."""
    return sum(item.nbytes for group in groups for item in group if isinstance(item, np.ndarray))
