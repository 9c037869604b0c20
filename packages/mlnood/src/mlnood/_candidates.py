"""The rules that a search tries."""

import itertools
from collections.abc import Iterator, Sequence

from assaykit.errors import InputError

from ._formula import Atom, Compound, Formula, Scope, signature
from ._schema import Schema

MAX_FORMULAS = 500_000  # before equivalent ones are dropped


def candidates(schema: Schema, depth: int, connectives: Sequence[str]) -> list[Formula]:
    """Rules of up to `depth` atoms, shortest first; none constant and no two equivalent."""
    n_literals = sum(2 if size == 2 else 2 * size for size in schema.sizes)
    n_pairs = len(connectives) * n_literals**2
    n_formulas = sum([n_literals, n_pairs, 2 * len(connectives) * n_pairs * n_literals][:depth])
    if n_formulas > MAX_FORMULAS:
        raise InputError(
            f"depth {depth} gives {n_formulas:,} formulas, above the limit of {MAX_FORMULAS:,}: "
            "lower the depth, or search over fewer concepts"
        )
    found: dict[tuple[Scope, bytes], Formula] = {}
    literals = level = list(_literals(schema))
    for n_atoms in range(1, depth + 1):
        formulas = literals if n_atoms == 1 else _extended(level, literals, connectives)
        n_before = len(found)
        for formula in formulas:
            if (key := signature(formula, schema))[0]:
                found.setdefault(key, formula)
        level = list(found.values())[n_before:]
    return list(found.values())


def _literals(schema: Schema) -> Iterator[Formula]:
    for position, concept in enumerate(schema.concepts):
        if concept.size > 2:
            for negated, value in itertools.product((False, True), range(concept.size)):
                yield Atom(position, (value,), negated)
        else:
            atom = Atom(position, (1,))
            yield atom
            yield Atom(position, (0,)) if concept.names else Compound("not", (atom,))


def _extended(
    formulas: list[Formula], literals: list[Formula], connectives: Sequence[str]
) -> Iterator[Formula]:
    for connective, literal, formula in itertools.product(connectives, literals, formulas):
        if isinstance(formula, Compound) and connective == formula.connective == "->":
            premise, conclusion = formula.parts  # reads better than a -> (b -> c)
            yield Compound("->", (Compound("and", (literal, premise)), conclusion))
        else:
            yield Compound(connective, (literal, formula))
        if connective == "->" and isinstance(formula, Compound) and formula.connective != "not":
            yield Compound(connective, (formula, literal))
