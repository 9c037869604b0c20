"""The graph of every split that can be part of a tree within a budget.

A node is a set of rows at a level, shared by all paths that reach it. Its budget is the most that
any parent leaves it: the parent's budget less the sibling's least cost. Nodes are expanded level
by level, so a budget is final before it is used.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .cache import ABSENT, N_ENTRIES, find_or_add, key_of
from .compiling import kernel, small_step
from .counting import child_leaf_costs, descend, follow_path, stopped
from .layout import LEAF, OUT_OF_MEMORY, UNSOLVED, Cache, Pairs, Problem, Trail
from .machine import exchange
from .search import solve

NO_FRONTIER = -1


class Graph(NamedTuple):
    """Node 0 is the root, and children come after their parents."""

    weights: NDArray[np.float64]  # [node, class]
    budget: NDArray[np.float64]  # [node]
    level: NDArray[np.int64]  # [node]
    first_edge: NDArray[np.int64]  # [node], and one more for the end
    edges: NDArray[np.int32]  # [edge, (test, true child, false child)]


@kernel
def least_cost(
    problem: Problem,
    trail: Trail,
    pairs: Pairs,
    cache: Cache,
    level: int,
    lickety: bool,
    frontier: int,
    bound: float,
) -> float:
    """The optimum at a node, or a stand-in: LicketySPLIT's cost, or V down to level `frontier`.

    Above `bound`, the answer may be a lower bound.
    """
    if lickety:
        depth = problem.max_depth - level
        cost, test = solve(problem, trail, pairs, cache, level, min(depth, 1), np.inf)
        if test in (LEAF, UNSOLVED) or depth <= 2:
            return cost
        cost = 0.0
        for literal in range(2 * test, 2 * test + 2):
            descend(problem, trail, level, literal)
            cost += least_cost(problem, trail, pairs, cache, level + 1, lickety, frontier, bound)
        return cost
    lookahead = frontier - level if level <= frontier else problem.max_depth
    return solve(problem, trail, pairs, cache, level, lookahead, bound)[0]


@kernel
def explore(
    problem: Problem,
    trail: Trail,
    pairs: Pairs,
    cache: Cache,
    nodes: Cache,
    graph: Graph,
    lickety: bool,
    frontier: int,
    budget: float,
) -> int:
    """Fill `graph` and return its number of nodes. `nodes` is an empty cache that numbers them.

    For RESPLIT, a node at level `frontier` gets its greedy cost as its budget.
    """
    if _reach(problem, trail, nodes, graph, 0, budget) == ABSENT:
        return 0
    node = n_edges = 0
    while node < nodes.state[N_ENTRIES]:
        level = graph.level[node]
        for above in range(level):
            trail.path[above] = nodes.paths[node, above]
        follow_path(problem, trail, level)
        counts = trail.counts[level]
        for label in range(problem.n_classes):
            graph.weights[node, label] = counts[label, problem.by_word.shape[1]]
        if level == frontier:
            graph.budget[node] = least_cost(
                problem, trail, pairs, cache, level, lickety, frontier, np.inf
            )
        graph.first_edge[node] = n_edges
        room = graph.budget[node] + problem.tolerance

        can_split = level < problem.max_depth and room >= 2 * problem.leaf_price
        for test in range(len(problem.by_test) if can_split else 0):
            left, right = child_leaf_costs(problem, counts, test)
            if left < np.inf and level + 1 < problem.max_depth:
                descend(problem, trail, level, 2 * test)
                bound = room - min(right, 2 * problem.leaf_price)
                left = least_cost(problem, trail, pairs, cache, level + 1, lickety, frontier, bound)
                if left > bound:
                    continue
                descend(problem, trail, level, 2 * test + 1)
                bound = room - left
                right = least_cost(
                    problem, trail, pairs, cache, level + 1, lickety, frontier, bound
                )
            if right > room - left:
                continue
            if n_edges == len(graph.edges):
                exchange(problem.stop, (0,), OUT_OF_MEMORY)
                break
            graph.edges[n_edges, 0] = test
            for side, sibling in ((0, right), (1, left)):
                descend(problem, trail, level, 2 * test + side)
                child = _reach(problem, trail, nodes, graph, level + 1, room - sibling)
                graph.edges[n_edges, 1 + side] = child
            n_edges += 1
        if stopped(problem):
            return 0
        node += 1
    graph.first_edge[node] = n_edges
    return node


@small_step
def _reach(
    problem: Problem, trail: Trail, nodes: Cache, graph: Graph, level: int, budget: float
) -> int:
    """The number of the node that the trail stands on, now with at least this budget."""
    n_before = nodes.state[N_ENTRIES]
    node = find_or_add(problem, trail, nodes, key_of(trail, level), level, 0)
    if node != ABSENT:
        graph.budget[node] = budget if node == n_before else max(graph.budget[node], budget)
        graph.level[node] = level
    return node
