"""The network in pgmpy, and variable elimination on it."""

import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import opt_einsum
from scipy.special import logsumexp

from assaykit.errors import InputError

from ._checks import Floats
from ._formula import Formula, Scope, truth_table
from ._schema import Schema, describe_count

MAX_TABLE, MAX_OPERATIONS = 2**26, 2**34

LogFactors = dict[Scope, Floats]


def log_factors(
    formulas: Sequence[Formula], weights: Floats, schema: Schema, concepts: Sequence[int]
) -> LogFactors:
    """Weight times truth, and a flat factor for each of `concepts` that no rule reads.

    Rules of equal scope are merged, because pgmpy counts two identical factors once.
    """
    scopes = {formula.scope for formula in formulas}
    _refuse_beyond_memory(sum(map(schema.n_worlds, scopes)))
    unread = set(concepts).difference(*scopes)
    all_scopes = sorted(scopes | {(concept,) for concept in unread})
    factors = {scope: np.zeros(schema.shape(scope)) for scope in all_scopes}
    for formula, weight in zip(formulas, weights, strict=True):
        factors[formula.scope] += weight * truth_table(formula, schema)
    return factors


def to_network(factors: LogFactors, schema: Schema) -> Any:
    pgmpy = _import_pgmpy()
    network = pgmpy.models.DiscreteMarkovNetwork()
    network.add_nodes_from(schema.names[c] for c in sorted(set().union(*factors)))
    for scope, table in factors.items():
        if table.max() > 700:
            raise InputError("the weights are too large for pgmpy, which does not work in logs")
        concepts = [schema.concepts[position] for position in scope]
        states = {c.name: [c.value(index) for index in range(c.size)] for c in concepts}
        network.add_edges_from(itertools.combinations(states, 2))
        network.add_factors(
            pgmpy.factors.discrete.DiscreteFactor(list(states), table.shape, np.exp(table), states)
        )
    return network


def eliminate(
    factors: LogFactors, schema: Schema, kept: Sequence[int], evidence: Mapping[int, int]
) -> tuple[Floats, float]:
    """The distribution of the `kept` concepts, and the log of the mass that fits the evidence."""
    _check_cost(factors, schema, kept, evidence)
    # pgmpy multiplies plain numbers. Each factor is scaled to sum to 1 over the concepts that it
    # is the first to mention, on average, so that the product of a long chain stays near 1.
    scaled, offset, seen = {}, 0.0, set[int]()
    for scope, table in factors.items():
        shift = logsumexp(table) - math.log(schema.n_worlds(seen.intersection(scope)))
        scaled[scope], offset = table - shift, offset + shift
        seen.update(scope)
    engine = _import_pgmpy().inference.VariableElimination(to_network(scaled, schema))
    given = {schema.names[c]: schema.concepts[c].value(index) for c, index in evidence.items()}
    with np.errstate(over="ignore", invalid="ignore"):
        masses = engine.query([schema.names[c] for c in kept], given, show_progress=False).values
    total = float(masses.sum())
    if not 1e-290 < total < math.inf:
        raise InputError(
            "these weights take variable elimination out of the range of floating point: "
            "use smaller ones"
        )
    return masses / total, offset + math.log(total)


def _check_cost(
    factors: LogFactors, schema: Schema, kept: Sequence[int], evidence: Mapping[int, int]
) -> None:
    """By planning the contraction that pgmpy will run, without running it."""
    symbols = {c: opt_einsum.get_symbol(i) for i, c in enumerate(sorted(set().union(*factors)))}
    scopes = [[c for c in scope if c not in evidence] for scope in factors]
    *inputs, output = ("".join(symbols[c] for c in scope) for scope in [*scopes, kept])
    _, plan = opt_einsum.contract_path(
        f"{','.join(inputs)}->{output}", *map(schema.shape, scopes), shapes=True, optimize="greedy"
    )
    _refuse_beyond_memory(int(plan.largest_intermediate))
    if plan.opt_cost > MAX_OPERATIONS:
        raise InputError(
            f"this exact computation needs {describe_count(int(plan.opt_cost))} operations, above "
            f"the limit of {MAX_OPERATIONS:,}; fitting and scoring do not need it"
        )


def _refuse_beyond_memory(n_entries: int) -> None:
    if n_entries > MAX_TABLE:
        raise InputError(
            f"this exact computation needs a table of {describe_count(n_entries)} entries, above "
            f"the limit of {MAX_TABLE:,}; fitting and scoring do not need it"
        )


def _import_pgmpy() -> Any:
    """Late, since it takes seconds; and quietly, since it warns about its own imports."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        import pgmpy.factors.discrete
        import pgmpy.inference
        import pgmpy.models
    return pgmpy
