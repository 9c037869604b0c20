"""Why a row got its score."""

from dataclasses import dataclass

import numpy as np

from ._checks import Floats, Ints, slices
from ._network import MLN
from ._weights import distinct_rows, rules_by_concept, with_each_value


@dataclass(frozen=True)
class Violation:
    """A broken rule, and the predicted values that it reads."""

    rule: str
    weight: float
    values: dict[str, str | int]

    def __str__(self) -> str:
        values = ", ".join(f"{name}={value}" for name, value in self.values.items())
        remark = ", usually false" if self.weight < 0 else ""
        return f"{self.weight:+.2f}  {self.rule}  ({values}{remark})"


@dataclass(frozen=True)
class Change:
    """Had `concept` been `new` instead of `old`, the score would be lower by `reduction`."""

    concept: str
    old: str | int
    new: str | int
    reduction: float

    def __str__(self) -> str:
        return (
            f"{self.concept}={self.new} instead of {self.old} would take off {self.reduction:.2f}"
        )


@dataclass(frozen=True)
class Explanation:
    """`score` is `base_term` plus the weights in `violated`, which lists the heaviest first."""

    score: float
    outlier: bool
    base_term: float
    violated: tuple[Violation, ...]
    best_change: Change | None

    def __str__(self) -> str:
        lines = [f"score {self.score:.2f}: {'outlier' if self.outlier else 'accepted'}"]
        lines += map(str, self.violated)
        if self.base_term:
            lines.append(f"{self.base_term:+.2f}  base detector")
        if self.best_change:
            lines.append(str(self.best_change))
        return "\n  ".join(lines)


def reasons(network: MLN, columns: Ints) -> list[tuple[tuple[Violation, ...], Change | None]]:
    """For each row. Rows with the same world share the work."""
    first, which = distinct_rows(columns.T)
    worlds = columns[:, first]
    pairs = list(zip(_violations(network, worlds), _best_changes(network, worlds), strict=True))
    return [pairs[world] for world in which.tolist()]


def _violations(network: MLN, worlds: Ints) -> list[tuple[Violation, ...]]:
    found: list[list[Violation]] = [[] for _ in worlds.T]
    concepts = network._schema.concepts
    for position in np.argsort(-network.weights_, kind="stable"):
        formula, weight = network._formulas[position], float(network.weights_[position])
        for row in np.flatnonzero(~formula.holds(worlds)):
            values = {concepts[c].name: concepts[c].value(worlds[c, row]) for c in formula.scope}
            found[row].append(Violation(network.rules[position], weight, values))
    return list(map(tuple, found))


def _best_changes(network: MLN, worlds: Ints) -> list[Change | None]:
    changes: list[Change | None] = [None] * worlds.shape[1]
    best: Floats = np.zeros(len(changes))
    for position, touching in rules_by_concept(network._formulas).items():
        concept = network._schema.concepts[position]
        for part in slices(len(changes), 2**18 // concept.size):
            varied, old = with_each_value(worlds[:, part], position, concept.size), worlds[position]
            evidence = np.zeros(varied[position].shape)
            for rule in touching:
                evidence += network.weights_[rule] * ~network._formulas[rule].holds(varied)
            reductions = evidence[np.arange(len(evidence)), old[part]] - evidence.min(axis=1)
            for offset in np.flatnonzero(reductions > best[part] + 1e-9):
                row, new = part.start + offset, concept.value(int(evidence[offset].argmin()))
                best[row] = reductions[offset]
                changes[row] = Change(concept.name, concept.value(old[row]), new, float(best[row]))
    return changes
