"""A rule as a tree: its truth on whole arrays, and its text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from ._checks import Bools, Ints
from ._schema import Schema

CONNECTIVES = ("<->", "->", "or", "xor", "and")  # from loosest to tightest
KEYWORDS = frozenset({"not", "in", "and", "or", "xor"})
WORD = re.compile(r"\w(?:[\w./+]|-(?!>))*")

Columns = Mapping[int, Ints] | Ints  # by the concept's position; they broadcast together
Scope = tuple[int, ...]

_JOIN = {"and": np.logical_and, "or": np.logical_or, "xor": np.not_equal, "<->": np.equal}


@dataclass(frozen=True)
class Atom:
    """The concept has one of `values`; or, if `negated`, another."""

    concept: int
    values: tuple[int, ...]
    negated: bool = False

    @property
    def scope(self) -> Scope:
        return (self.concept,)

    def holds(self, columns: Columns) -> Bools:
        column = columns[self.concept]
        if len(self.values) > 1:
            return np.isin(column, self.values, invert=self.negated)
        return np.asarray(column != self.values[0] if self.negated else column == self.values[0])


@dataclass(frozen=True)
class Compound:
    """`not` of one part, or a connective between several. `->` groups to the right."""

    connective: str
    parts: tuple["Formula", ...]

    @cached_property
    def scope(self) -> Scope:
        return scope_of(self.parts)

    def holds(self, columns: Columns) -> Bools:
        truths = (part.holds(columns) for part in reversed(self.parts))
        if self.connective == "not":
            return ~next(truths)
        if self.connective == "->":
            return reduce(lambda conclusion, premise: conclusion | ~premise, truths)
        return reduce(_JOIN[self.connective], truths)


Formula = Atom | Compound


def scope_of(formulas: Sequence[Formula]) -> Scope:
    return tuple(sorted({concept for formula in formulas for concept in formula.scope}))


def truth_table(formula: Formula, schema: Schema) -> Bools:
    """One axis for each concept of the formula's scope."""
    axes = np.indices(schema.shape(formula.scope), sparse=True)
    return formula.holds(dict(zip(formula.scope, axes, strict=True)))


def signature(formula: Formula, schema: Schema) -> tuple[Scope, bytes]:
    """Equal for equivalent formulas, and only for them. A constant one has an empty scope."""
    table, scope = truth_table(formula, schema), list(formula.scope)
    for axis in reversed(range(len(scope))):
        if (table == table.take([0], axis)).all():
            table = table.take([0], axis).squeeze(axis)
            del scope[axis]
    return tuple(scope), np.packbits(np.ravel(table)).tobytes()


def to_text(formula: Formula, schema: Schema) -> str:
    """Text that parses to the same tree."""
    if isinstance(formula, Atom):
        return _atom_text(formula, schema)
    parts = [
        f"({to_text(part, schema)})" if _needs_brackets(part, formula) else to_text(part, schema)
        for part in formula.parts
    ]
    if formula.connective == "not":
        return f"not {parts[0]}"
    return f" {formula.connective} ".join(parts)


def _needs_brackets(part: Formula, whole: Compound) -> bool:
    if isinstance(part, Atom) or part.connective == "not":
        return False
    order = (*CONNECTIVES, "not")
    return order.index(part.connective) <= order.index(whole.connective)


def _atom_text(atom: Atom, schema: Schema) -> str:
    concept = schema.concepts[atom.concept]
    name, values = _quoted(concept.name), [_quoted(str(concept.value(v))) for v in atom.values]
    if len(values) > 1:
        return f"{name} in {{{', '.join(values)}}}"
    if concept.size == 2 and not concept.names and atom.values == (1,) and not atom.negated:
        return name
    return f"{name}{'!=' if atom.negated else '='}{values[0]}"


def _quoted(name: str) -> str:
    if WORD.fullmatch(name) and name not in KEYWORDS:
        return name
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'
