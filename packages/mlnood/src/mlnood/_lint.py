"""Rules that cannot do what their writer meant."""

from collections.abc import Iterable

from ._formula import Scope, signature, to_text
from ._parser import parse_rules
from ._schema import Concepts, Schema, describe_count
from ._weights import MAX_WORLDS, connected_groups, is_enumerable, patterns


def lint(rules: Iterable[str], concepts: Concepts) -> list[str]:
    """Warnings on rules that are unsatisfiable, always true, duplicates or in conflict.

    It compares truth tables, not text. A rule that does not parse raises `InputError`.
    """
    schema = Schema(concepts)
    formulas = parse_rules(rules, schema)
    found, usable = [], []
    first_with: dict[tuple[Scope, bytes], int] = {}
    for number, formula in enumerate(formulas, 1):
        rule = f"rule {number} ({to_text(formula, schema)})"
        if (size := schema.n_worlds(formula.scope)) > MAX_WORLDS:
            found.append(f"{rule} was not checked: it spans {describe_count(size)} worlds")
            continue
        scope, table = key = signature(formula, schema)
        if not scope:
            found.append(f"{rule} is {'always true' if any(table) else 'unsatisfiable'}")
        elif first_with.setdefault(key, number) != number:
            found.append(f"{rule} is a duplicate of rule {first_with[key]}")
        else:
            usable.append(number)
    for group in connected_groups([formulas[number - 1] for number in usable]):
        numbers = [usable[member] for member in group]
        members = [formulas[number - 1] for number in numbers]
        if is_enumerable(members, schema) and patterns(members, schema)[0].sum(axis=1).min() > 0:
            listed = ", ".join(map(str, numbers))
            found.append(f"rules {listed} conflict: every world breaks at least one of them")
    return found
