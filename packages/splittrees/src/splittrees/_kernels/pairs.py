"""The best tree of depth two, from the counts of rows that pass each pair of tests.

Exact search spends nearly all its time here, on one child after another of the same parent. So
three tables are kept: the parent's, one that follows the children by counting only the rows that
differ, and the difference of those two, which is that child's sibling.
"""

import numpy as np
from numpy.typing import NDArray

from .compiling import small_step, step
from .counting import (
    ONE,
    channel_of,
    child_leaf_costs,
    leaf_cost,
    pick_rows,
    stopped,
    test_bits,
)
from .layout import LEAF, Counts, Pairs, Problem, Trail, Words
from .machine import (
    LANES,
    convert,
    larger,
    largest,
    load,
    lowest_bit,
    popcount,
    spread,
    store,
    where_above,
    where_bits,
)
from .packing import transpose_block

PARENT, CHILD, SIBLING = 0, 1, 2
FEWEST_FOR_BLOCKS = 16  # fewer rows are quicker to add one by one


@step
def solve_depth_two(problem: Problem, trail: Trail, pairs: Pairs, level: int) -> tuple[float, int]:
    """The least cost with two levels of splits, and the first test of that tree."""
    table = pairs.tables[_table_for(problem, trail, pairs, level)]
    singles, width = pairs.singles, problem.by_word.shape[1]
    for channel in range(len(table)):
        singles[channel, width] = table[channel, width, 0]
        for test in range(width):
            singles[channel, test] = table[channel, test, test]

    best, best_test = leaf_cost(problem, singles), LEAF
    if best <= 2 * problem.leaf_price:
        return best, LEAF
    if len(table) == 2 and problem.min_leaf == 1:  # the usual case, where constants unroll a loop
        _best_second_splits(problem, table, pairs, 2, 1)
    else:
        _best_second_splits(problem, table, pairs, problem.n_classes, problem.min_leaf)

    for test in range(len(problem.by_test)):
        left, right = child_leaf_costs(problem, singles, test)
        if left < np.inf:
            left_weight = _weight(problem, singles, test)
            right_weight = _weight(problem, singles, width) - left_weight
            left = min(left, left_weight - pairs.correct[0, test] + 2 * problem.leaf_price)
            right = min(right, right_weight - pairs.correct[1, test] + 2 * problem.leaf_price)
            if left + right < best - problem.tolerance:
                best, best_test = left + right, test
    return best, best_test


@small_step
def _weight(problem: Problem, counts: Counts, test: int) -> float:
    weight = 0.0
    for label in range(problem.n_classes):
        weight += counts[label, test]
    return weight


@small_step
def _best_second_splits(
    problem: Problem, table: Counts, pairs: Pairs, n_classes: int, min_leaf: int
) -> None:
    """Fill `pairs.correct`: the most weight that a stump gets right on each side of each test.

    Tests i and j cut the rows into four cells, which serve both i above j and j above i.
    """
    singles, correct = pairs.singles, pairs.correct
    correct[:] = 0
    zero = spread(0, table)
    for i in range(len(problem.by_test)):
        if _weight(problem, singles, i) == 0:
            continue
        where_i = where_not_i = zero
        for j in range(0, i + 1, LANES):
            both, only_i, only_j, neither = _cells(table, singles, 0, i, j)
            for label in range(1, n_classes):
                cells = _cells(table, singles, label, i, j)
                both, only_i = larger(both, cells[0]), larger(only_i, cells[1])
                only_j, neither = larger(only_j, cells[2]), larger(neither, cells[3])
            under_i, under_not_i = both + only_i, only_j + neither
            under_j, under_not_j = both + only_j, only_i + neither
            if min_leaf > 1:
                rows, few = _cells(table, singles, n_classes, i, j), min_leaf - 1
                under_i = where_above(rows[0], few, where_above(rows[1], few, under_i))
                under_not_i = where_above(rows[2], few, where_above(rows[3], few, under_not_i))
                under_j = where_above(rows[0], few, where_above(rows[2], few, under_j))
                under_not_j = where_above(rows[1], few, where_above(rows[3], few, under_not_j))
            where_i, where_not_i = larger(where_i, under_i), larger(where_not_i, under_not_i)
            store(correct, (0, j), larger(load(correct, (0, j)), under_j))
            store(correct, (1, j), larger(load(correct, (1, j)), under_not_j))
        correct[0, i] = max(correct[0, i], largest(where_i))
        correct[1, i] = max(correct[1, i], largest(where_not_i))


@small_step
def _cells(table: Counts, singles: Counts, channel: int, i: int, j: int) -> tuple[Counts, ...]:
    """The counts for both, only i, only j and neither, for eight tests from j on."""
    both = load(table, (channel, i, j))
    only_j = load(singles, (channel, j)) - both
    all_i = spread(singles[channel, i], table)
    not_i = spread(singles[channel, table.shape[2]], table) - all_i
    return both, all_i - both, only_j, not_i - only_j


@step
def _table_for(problem: Problem, trail: Trail, pairs: Pairs, level: int) -> int:
    """Bring a table to the node at `level`, by the fewest changed rows, and return its slot."""
    above = max(level - 1, 0)
    parent, mask, wanted = trail.masks[above], trail.masks[level], pairs.held[SIBLING]
    if _distance(parent, pairs.held[PARENT]):
        _flip_common_tests(problem, trail.counts[above], pairs.flip)
        _empty(pairs, PARENT)
        _empty(pairs, CHILD)
        _move_table(problem, pairs, PARENT, parent, trail.picked)

    to_node = to_sibling = node_size = sibling_size = 0
    for word in range(len(mask)):
        sibling, held = parent[word] ^ mask[word], pairs.held[CHILD, word]
        to_node += popcount(held ^ mask[word])
        to_sibling += popcount(held ^ sibling)
        node_size += popcount(mask[word])
        sibling_size += popcount(sibling)
    if min(node_size, sibling_size) < min(to_node, to_sibling):
        _empty(pairs, CHILD)
        to_node, to_sibling = node_size, sibling_size
    for word in range(len(mask)):
        wanted[word] = mask[word] if to_node <= to_sibling else parent[word] ^ mask[word]
    if min(to_node, to_sibling):
        _move_table(problem, pairs, CHILD, wanted, trail.picked)
    if to_node <= to_sibling:
        return CHILD
    _subtract_child(pairs.tables)
    return SIBLING


@small_step
def _distance(a: Words, b: Words) -> int:
    differing = 0
    for word in range(len(a)):
        differing += popcount(a[word] ^ b[word])
    return differing


@small_step
def _empty(pairs: Pairs, slot: int) -> None:
    pairs.tables[slot] = 0
    pairs.held[slot] = 0


@small_step
def _flip_common_tests(problem: Problem, counts: Counts, flip: Words) -> None:
    """Negate the tests that most rows pass. No cost changes, and rows have fewer bits to add."""
    flip[:] = 0
    half = _weight(problem, counts, problem.by_word.shape[1]) / 2
    for test in range(len(problem.by_test)):
        if _weight(problem, counts, test) > half:
            flip[test >> 6] |= ONE << np.uint64(test & 63)


@small_step
def _subtract_child(tables: Counts) -> None:
    width = tables.shape[3]
    for channel in range(tables.shape[1]):
        for i in range(width + 1):
            for j in range(0, min(i + 1, width), LANES):
                rest = load(tables, (PARENT, channel, i, j)) - load(tables, (CHILD, channel, i, j))
                store(tables, (SIBLING, channel, i, j), rest)


@step
def _move_table(
    problem: Problem, pairs: Pairs, slot: int, wanted: Words, picked: NDArray[np.int64]
) -> None:
    """Add the rows that a table lacks and take out those that it should not hold."""
    held, table = pairs.held[slot], pairs.tables[slot]
    for run in range(len(problem.runs)):
        if stopped(problem):
            return
        first, end, uniform = problem.runs[run, 0], problem.runs[run, 1], problem.runs[run, 2]
        for sign in (1, -1):
            n_rows = 0
            for word in range(first, end):
                changed = (held[word] ^ wanted[word]) & (wanted[word] if sign > 0 else held[word])
                n_rows = pick_rows(picked, n_rows, word, changed)
            if uniform and n_rows >= FEWEST_FOR_BLOCKS:
                _add_by_blocks(problem, pairs, table, picked[:n_rows], sign)
            else:
                _add_by_rows(problem, pairs, table, picked[:n_rows], sign)
        for word in range(first, end):
            held[word] = wanted[word]


@small_step
def _add_by_blocks(
    problem: Problem, pairs: Pairs, table: Counts, rows: NDArray[np.int64], sign: int
) -> None:
    """Pack rows of one class and weight into full words, and count each pair by popcount."""
    blocks, n_blocks = pairs.blocks, (len(rows) + 63) // 64
    for word in range(len(pairs.flip)):
        for block in range(n_blocks):
            packed = blocks[block, 64 * word : 64 * word + 64]
            some = rows[64 * block : 64 * block + 64]
            for i in range(len(some)):
                packed[i] = problem.by_row[np.uint64(some[i]), word] ^ pairs.flip[word]
            packed[len(some) :] = 0
            transpose_block(blocks, block, 64 * word)

    for layer in range(len(problem.amount)):
        channel, amount = channel_of(problem, layer, rows[0]), sign * problem.amount[layer, rows[0]]
        table[channel, table.shape[2], 0] += len(rows) * amount
        for i in range(len(problem.by_test)):
            passed = np.uint64(0)
            for block in range(n_blocks):
                passed |= blocks[block, i]
            for j in range(0, i + 1 if passed else 0, LANES):
                both = spread(0, blocks)
                for block in range(n_blocks):
                    both = both + popcount(load(blocks, (block, j)) & blocks[block, i])
                added = convert(both, table) * amount
                store(table, (channel, i, j), load(table, (channel, i, j)) + added)


@small_step
def _add_by_rows(
    problem: Problem, pairs: Pairs, table: Counts, rows: NDArray[np.int64], sign: int
) -> None:
    """Add each row's weighted tests to the table's line for every test that it passes."""
    line, width = pairs.correct, table.shape[2]
    for layer in range(len(problem.amount)):
        for row in rows:
            channel, amount = channel_of(problem, layer, row), sign * problem.amount[layer, row]
            table[channel, width, 0] += amount
            for j in range(0, width, LANES):
                bits = test_bits(problem.by_row[row], j) ^ test_bits(pairs.flip, j)
                store(line, (0, j), where_bits(bits, spread(amount, table)))
            for word in range(len(pairs.flip)):
                bits = problem.by_row[row, word] ^ pairs.flip[word]
                while bits:
                    i = 64 * word + lowest_bit(bits)
                    bits &= bits - ONE
                    for j in range(0, i + 1, LANES):
                        added = load(table, (channel, i, j)) + load(line, (0, j))
                        store(table, (channel, i, j), added)
