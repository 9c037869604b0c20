"""Learning the weights, by exact likelihood or by pseudo-likelihood.

Everything is written in terms of broken rules: P(z) is proportional to exp(-V(z)). Both losses
then have one form, `observed . w + the mean over contexts of logsumexp(-V of its alternatives)`.
The likelihood has a single context whose alternatives are all worlds. The pseudo-likelihood has
one for each row and concept, whose alternatives are the values of that concept.
"""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, sparse

from ._checks import Bools, Floats, Ints, slices
from ._formula import Columns, Formula, scope_of
from ._schema import Schema

MAX_WORLDS, MAX_CELLS = 2**20, 2**28  # of one group's truth table

_CELLS_AT_ONCE = 2**23


def connected_groups(formulas: Sequence[Formula]) -> list[list[int]]:
    """The positions of the rules that are linked by shared concepts."""
    parent: dict[int, int] = {}

    def root(concept: int) -> int:
        while parent.setdefault(concept, concept) != concept:
            parent[concept] = parent[parent[concept]]
            concept = parent[concept]
        return concept

    for formula in formulas:
        for concept in formula.scope:
            parent[root(concept)] = root(formula.scope[0])
    groups = defaultdict(list)
    for position, formula in enumerate(formulas):
        groups[root(formula.scope[0])].append(position)
    return list(groups.values())


def rules_by_concept(formulas: Sequence[Formula]) -> dict[int, list[int]]:
    touching = defaultdict(list)
    for position, formula in enumerate(formulas):
        for concept in formula.scope:
            touching[concept].append(position)
    return dict(sorted(touching.items()))


def is_enumerable(formulas: Sequence[Formula], schema: Schema) -> bool:
    n_worlds = schema.n_worlds(scope_of(formulas))
    return n_worlds <= MAX_WORLDS and n_worlds * len(formulas) <= MAX_CELLS


def broken(formulas: Sequence[Formula], columns: Columns) -> Bools:
    """(rules, *the shape of the columns)."""
    return ~np.stack([formula.holds(columns) for formula in formulas])


def violation_rates(formulas: Sequence[Formula], columns: Ints) -> Floats:
    n = columns.shape[1]
    return np.array([(n - np.count_nonzero(rule.holds(columns))) / n for rule in formulas])


def distinct_rows(rows: Ints) -> tuple[Ints, Ints]:
    """Where each distinct row first occurs, and for every row which of them it is."""
    whole = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}")[:, 0]
    return np.unique(whole, return_index=True, return_inverse=True)[1:]


def patterns(formulas: Sequence[Formula], schema: Schema) -> tuple[Any, Ints]:
    """The distinct sets of broken rules, as sparse (patterns, rules), and the worlds in each."""
    scope, size = scope_of(formulas), _CELLS_AT_ONCE // max(len(formulas), 64)
    pieces = []
    for part in slices(schema.n_worlds(scope), size):
        worlds = np.unravel_index(np.arange(part.start, part.stop), schema.shape(scope))
        columns = {c: column.astype(schema.dtype) for c, column in zip(scope, worlds, strict=True)}
        pieces.append(np.packbits(broken(formulas, columns).T, axis=1))
    packed = np.concatenate(pieces)
    first, which = distinct_rows(packed)
    blocks = [
        sparse.csr_array(np.unpackbits(packed[first[part]], axis=1, count=len(formulas)))
        for part in slices(len(first), size)
    ]
    return sparse.vstack(blocks, format="csr", dtype=np.float64), np.bincount(which)


@dataclass(frozen=True)
class Loss:
    observed: Floats  # by rule
    alternatives: Any  # sparse (alternatives, rules): 1 where the rule is broken
    log_counts: Floats | float  # of the worlds that each alternative stands for
    sizes: Ints  # by context: how many of the next alternatives are its own
    shares: Floats  # by context: its share of the rows

    def __call__(self, weights: Floats, l2: float) -> tuple[float, Floats]:
        starts = np.cumsum(self.sizes) - self.sizes
        logits = self.log_counts - self.alternatives @ weights
        tops = np.maximum.reduceat(logits, starts)
        masses = np.exp(logits - np.repeat(tops, self.sizes))
        totals = np.add.reduceat(masses, starts)
        expected = (masses * np.repeat(self.shares / totals, self.sizes)) @ self.alternatives
        value = (self.observed + l2 / 2 * weights) @ weights + self.shares @ (tops + np.log(totals))
        return float(value), self.observed - expected + l2 * weights

    def minimise(self, l2: float) -> Floats:
        options = {"ftol": 0, "gtol": 1e-9, "maxiter": 10_000, "maxcor": 30}
        start = np.zeros(len(self.observed))
        result = optimize.minimize(self, start, (l2,), "L-BFGS-B", jac=True, options=options)
        if np.abs(result.jac).max() > 1e-4:
            warnings.warn("the weights did not converge: raise l2", stacklevel=2)
        return np.asarray(result.x)


def likelihood(formulas: Sequence[Formula], schema: Schema, columns: Ints) -> Loss:
    table, counts = patterns(formulas, schema)
    rates = violation_rates(formulas, columns)
    return Loss(rates, table, np.log(counts), np.array([len(counts)]), np.ones(1))


def pseudo_likelihood(formulas: Sequence[Formula], schema: Schema, columns: Ints) -> Loss:
    blocks, sizes, shares = [], [], []
    for concept, touching in rules_by_concept(formulas).items():
        rules, size = [formulas[position] for position in touching], schema.sizes[concept]
        # Rows that agree on the concepts which these rules read are one context.
        first, which = distinct_rows(columns[list(scope_of(rules))].T)
        for part in slices(len(first), _CELLS_AT_ONCE // (size * len(rules))):
            varied = with_each_value(columns[:, first[part]], concept, size)
            row, rule = np.nonzero(broken(rules, varied).reshape(len(rules), -1).T)
            entries = np.ones(len(row)), (row, np.array(touching)[rule])
            blocks.append(sparse.csr_array(entries, (len(first[part]) * size, len(formulas))))
        sizes.append(np.full(len(first), size))
        shares.append(np.bincount(which) / len(which))
    observed = violation_rates(formulas, columns) * [len(formula.scope) for formula in formulas]
    table = sparse.vstack(blocks, format="csr")
    return Loss(observed, table, 0.0, np.concatenate(sizes), np.concatenate(shares))


def with_each_value(columns: Ints, concept: int, size: int) -> dict[int, Ints]:
    """Columns on which a rule that reads `concept` gives (rows, values of that concept)."""
    every = np.broadcast_to(np.arange(size, dtype=columns.dtype), (columns.shape[1], size))
    return {**dict(enumerate(columns[:, :, None])), concept: every}


def newton(table: Floats, rates: Floats, start: Floats, l2: float) -> Floats:
    """The likelihood's optimum from a dense (rules, worlds) table of broken rules.

    On the thousands of small, warm-started problems of a search it is much quicker than L-BFGS.
    """

    def loss(weights: Floats) -> tuple[float, Floats]:
        evidence = weights @ table
        least = evidence.min()
        masses = np.exp(least - evidence)
        total = masses.sum()
        return (rates + l2 / 2 * weights) @ weights - least + np.log(total), masses / total

    weights, ridge = start, l2 * np.eye(len(start))
    value, chances = loss(weights)
    for _ in range(200):
        expected = table @ chances
        gradient = rates - expected + l2 * weights
        hessian = (table * chances) @ table.T - expected[:, None] * expected + ridge
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-13:
            return np.asarray(weights - step)
        while (trial := loss(weights - step))[0] > value + 1e-14 - 0.1 * (gradient @ step):
            step /= 2
        weights, (value, chances) = weights - step, trial
    return weights
