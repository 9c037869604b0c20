"""The greedy tree: split by entropy gain, then keep only the splits that pay for their leaves."""

import math

from .compiling import kernel, small_step, step
from .counting import child_leaf_costs, count_tests, descend, leaf_cost
from .layout import LEAF, Counts, Problem, Trail


@kernel
def greedy(problem: Problem, trail: Trail, level: int) -> tuple[float, int]:
    """The greedy tree's cost and first test, at a node whose tests are counted."""
    counts, depth = trail.counts[level], problem.max_depth - level
    leaf = leaf_cost(problem, counts)
    if depth == 0 or leaf <= 2 * problem.leaf_price:
        return leaf, LEAF
    if depth == 1:
        return _best_stump(problem, counts)
    test = _most_informative_test(problem, counts)
    if test == LEAF:
        return leaf, LEAF

    smaller = _smaller_side(problem, counts, test)
    descend(problem, trail, level, smaller)
    count_tests(problem, trail, level + 1)
    cost = greedy(problem, trail, level + 1)[0]
    descend(problem, trail, level, smaller ^ 1)
    _count_sibling(counts, trail.counts[level + 1])
    cost += greedy(problem, trail, level + 1)[0]
    return (cost, test) if cost < leaf - problem.tolerance else (leaf, LEAF)


@step
def _best_stump(problem: Problem, counts: Counts) -> tuple[float, int]:
    best, best_test = leaf_cost(problem, counts), LEAF
    for test in range(len(problem.by_test)):
        left, right = child_leaf_costs(problem, counts, test)
        if left + right < best - problem.tolerance:
            best, best_test = left + right, test
    return best, best_test


@step
def _most_informative_test(problem: Problem, counts: Counts) -> int:
    total = problem.by_word.shape[1]
    # The column of totals acts as a test that every row passes, and so gives the node's entropy.
    best, best_test = _entropy_after(problem, counts, total), LEAF
    for test in range(len(problem.by_test)):
        if child_leaf_costs(problem, counts, test)[0] < math.inf:
            entropy = _entropy_after(problem, counts, test)
            if entropy < best - problem.tolerance:
                best, best_test = entropy, test
    return best_test


@small_step
def _entropy_after(problem: Problem, counts: Counts, test: int) -> float:
    """Weight times entropy, summed over the two sides of a test."""
    left = right = entropy = 0.0
    for label in range(problem.n_classes):
        passing = float(counts[label, test])
        failing = counts[label, problem.by_word.shape[1]] - passing
        left, right = left + passing, right + failing
        entropy -= _x_log_x(passing) + _x_log_x(failing)
    return entropy + _x_log_x(left) + _x_log_x(right)


@small_step
def _x_log_x(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0


@small_step
def _smaller_side(problem: Problem, counts: Counts, test: int) -> int:
    excess = 0.0
    for label in range(problem.n_classes):
        excess += 2.0 * counts[label, test] - counts[label, problem.by_word.shape[1]]
    return 2 * test + (excess > 0)


@small_step
def _count_sibling(parent: Counts, child: Counts) -> None:
    for channel in range(len(parent)):
        for test in range(parent.shape[1]):
            child[channel, test] = parent[channel, test] - child[channel, test]
