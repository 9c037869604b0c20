"""Stepping down the tree, and the class weights on both sides of every test."""

import numpy as np
from numpy.typing import NDArray

from .compiling import kernel, small_step, step
from .layout import RUNNING, Counts, Problem, Trail, Words
from .machine import (
    LANES,
    convert,
    load,
    lowest_bit,
    popcount,
    read_shared,
    spread,
    store,
    where_bits,
)

ONE = np.uint64(1)
ALL = np.uint64(2**64 - 1)


@small_step
def stopped(problem: Problem) -> bool:
    return bool(read_shared(problem.stop, (0,)) != RUNNING)


@small_step
def rows_of(problem: Problem, literal: int, word: int) -> np.uint64:
    """One word of the rows on which a literal holds."""
    rows: np.uint64 = problem.by_test[literal >> 1, word] ^ (ALL if literal & 1 else np.uint64(0))
    return rows


@small_step
def descend(problem: Problem, trail: Trail, level: int, literal: int) -> None:
    """Stand, at `level + 1`, on a child of the node at `level`."""
    trail.path[level] = literal
    parent, child = trail.masks[level], trail.masks[level + 1]
    for word in range(len(parent)):
        child[word] = parent[word] & rows_of(problem, literal, word)


@kernel
def follow_path(problem: Problem, trail: Trail, level: int) -> float:
    """Stand on the node at the end of `trail.path[:level]`, count it, and return its leaf cost."""
    for above in range(level):
        descend(problem, trail, above, trail.path[above])
    count_tests(problem, trail, level)
    return leaf_cost(problem, trail.counts[level])


@small_step
def pick_rows(picked: NDArray[np.int64], n_picked: int, word: int, bits: np.uint64) -> int:
    """Append the rows in one word of a mask to `picked`, and return its new length."""
    while bits:
        picked[np.uint64(n_picked)] = 64 * word + lowest_bit(bits)
        n_picked += 1
        bits &= bits - ONE
    return n_picked


@small_step
def channel_of(problem: Problem, layer: int, row: int) -> int:
    return problem.n_classes if layer else problem.label[row]


@small_step
def test_bits(tests: Words, first: int) -> np.uint64:
    """The bits of one row's tests, shifted so that test `first` is the lowest."""
    bits: np.uint64 = tests[np.uint64(first >> 6)] >> np.uint64(first & 63)
    return bits


@step
def count_tests(problem: Problem, trail: Trail, level: int) -> None:
    """Fill `trail.counts[level]`."""
    counts, mask = trail.counts[level], trail.masks[level]
    counts[:] = 0
    for run in range(len(problem.runs)):
        if problem.runs[run, 2]:
            _count_by_words(problem, run, mask, trail.picked, counts)
        else:
            _count_by_rows(problem, run, mask, trail.picked, counts)


@small_step
def _count_by_words(
    problem: Problem, run: int, mask: Words, picked: NDArray[np.int64], counts: Counts
) -> None:
    """Rows of one class and weight are counted 64 at a time."""
    width = problem.by_word.shape[1]
    n_words = n_rows = 0
    for word in range(problem.runs[run, 0], problem.runs[run, 1]):
        picked[n_words] = word
        n_words += mask[word] != 0
        n_rows += popcount(mask[word])
    row = 64 * problem.runs[run, 0]
    for layer in range(len(problem.amount) if n_rows else 0):
        channel, amount = channel_of(problem, layer, row), problem.amount[layer, row]
        counts[channel, width] += n_rows * amount
        for test in range(0, width, LANES):
            passing = spread(0, mask)
            for i in range(n_words):
                at = np.uint64(picked[i])
                passing = passing + popcount(load(problem.by_word, (at, test)) & mask[at])
            added = convert(passing, counts) * amount
            store(counts, (channel, test), load(counts, (channel, test)) + added)


@small_step
def _count_by_rows(
    problem: Problem, run: int, mask: Words, picked: NDArray[np.int64], counts: Counts
) -> None:
    width = problem.by_word.shape[1]
    n_rows = 0
    for word in range(problem.runs[run, 0], problem.runs[run, 1]):
        n_rows = pick_rows(picked, n_rows, word, mask[word])
    for layer in range(len(problem.amount)):
        for i in range(n_rows):
            row = picked[i]
            channel, amount = channel_of(problem, layer, row), problem.amount[layer, row]
            counts[channel, width] += amount
            for test in range(0, width, LANES):
                added = where_bits(test_bits(problem.by_row[row], test), spread(amount, counts))
                store(counts, (channel, test), load(counts, (channel, test)) + added)


@small_step
def leaf_cost(problem: Problem, counts: Counts) -> float:
    """The cost of ending the tree at the node that `counts` describes."""
    weight = majority = 0.0
    for label in range(problem.n_classes):
        here = counts[label, problem.by_word.shape[1]]
        weight += here
        majority = max(majority, here)
    return weight - majority + problem.leaf_price


@small_step
def child_leaf_costs(problem: Problem, counts: Counts, test: int) -> tuple[float, float]:
    """The costs of a leaf on each side of `test`: infinite if a side would be too small."""
    total = problem.by_word.shape[1]
    left = right = left_majority = right_majority = 0.0
    for label in range(problem.n_classes):
        passing = counts[label, test]
        failing = counts[label, total] - passing
        left, left_majority = left + passing, max(left_majority, passing)
        right, right_majority = right + failing, max(right_majority, failing)
    if min(left, right) <= problem.tolerance:
        return np.inf, np.inf
    if problem.min_leaf > 1:
        rows = counts[problem.n_classes, test]
        if min(rows, counts[problem.n_classes, total] - rows) < problem.min_leaf:
            return np.inf, np.inf
    return left - left_majority + problem.leaf_price, right - right_majority + problem.leaf_price
