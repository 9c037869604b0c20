"""From the text of rules to trees. Nothing in a rule is ever run as code."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from assaykit.errors import InputError, excerpt

from ._formula import CONNECTIVES, KEYWORDS, WORD, Atom, Compound, Formula
from ._schema import Concept, Schema

MAX_RULES, MAX_CHARACTERS, MAX_ATOMS, MAX_NESTING = 10_000, 100_000, 2_000, 50

Found = TypeVar("Found")

_TOKEN = re.compile(
    rf"""(?P<skip>\s+|\#.*)|(?P<word>{WORD.pattern})|(?P<symbol><->|->|!=|[=(){{}},])"""
    r"""|(?P<quoted>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
)
_FROM_OTHER_LANGUAGES = {
    **dict.fromkeys("&∧", "and"),
    **dict.fromkeys("|∨", "or"),  # noqa: RUF001
    **dict.fromkeys("!~¬", "not"),
    **dict.fromkeys(">→⇒", "->"),
    **dict.fromkeys("<↔⇔", "<->"),
    **dict.fromkeys("“”", '"'),
    "^": "xor",
}
_COMPARISON = re.compile(r"(?<![=-])[<>](?![=-]>|-\s)")
_AFFIRMATIONS = ("yes", "y", "true", "t", "1", "on", "present")


class _Token(NamedTuple):
    kind: str  # "name", "end", or the keyword or symbol itself
    text: str
    column: int


def parse_rules(rules: str | Iterable[str], schema: Schema, source: str = "rules") -> list[Formula]:
    """One rule a line. Blank lines and comments count as lines, and give no rule."""
    formulas = []
    for number, line in enumerate(_lines(rules), 1):
        where = f"{source}, line {number}"
        if len(line) > MAX_CHARACTERS:
            raise InputError(f"{where}: longer than the limit of {MAX_CHARACTERS:,} characters")
        if formula := _Parser(line, schema, where).rule():
            formulas.append(formula)
        if len(formulas) > MAX_RULES:
            raise InputError(f"{where}: more rules than the limit of {MAX_RULES:,}")
    return formulas


def _lines(rules: Any) -> Iterator[str]:
    entries = (
        rules if isinstance(rules, Iterable) and not isinstance(rules, str | Mapping) else [rules]
    )
    for entry in entries:
        if not isinstance(entry, str):
            raise InputError(f"rules must be a list of strings; got {excerpt(repr(entry))}")
        yield from entry.splitlines() or [""]


class _Parser:
    """Recursive descent, one level for each connective."""

    def __init__(self, line: str, schema: Schema, where: str) -> None:
        self.schema, self.where = schema, where
        self.n_atoms = self.nesting = 0
        self.tokens = self._scan(line)
        self.next = next(self.tokens)

    def rule(self) -> Formula | None:
        if self.next.kind == "end":
            return None
        formula = self._joined(0)
        self._expect("end", "and, or, xor, ->, <-> or the end of the rule")
        return formula

    def _joined(self, level: int) -> Formula:
        if level == len(CONNECTIVES):
            return self._operand()
        parts = [self._joined(level + 1)]
        while self._accept(CONNECTIVES[level]):
            parts.append(self._joined(level + 1))
        return Compound(CONNECTIVES[level], tuple(parts)) if len(parts) > 1 else parts[0]

    def _operand(self) -> Formula:
        start = self.next
        if not (self._accept("not") or self._accept("(")):
            return self._atom()
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            raise self._error(start.column, f"nested deeper than the limit of {MAX_NESTING}")
        if start.kind == "not":
            formula: Formula = Compound("not", (self._operand(),))
        else:
            formula = self._joined(0)
            self._expect(")", f"')' for the bracket in column {start.column}")
        self.nesting -= 1
        return formula

    def _atom(self) -> Atom:
        name = self._expect("name", "a concept")
        self.n_atoms += 1
        if self.n_atoms > MAX_ATOMS:
            raise self._error(name.column, f"more atoms than the limit of {MAX_ATOMS:,}")
        position = self._look_up(self.schema.position, name)
        concept, negated = self.schema.concepts[position], self.next.kind == "!="
        if self._accept("=") or self._accept("!="):
            return Atom(position, (self._value(concept),), negated)
        if self._accept("in"):
            self._expect("{", "'{'")
            values = {self._value(concept)}
            while self._accept(","):
                values.add(self._value(concept))
            self._expect("}", "',' or '}'")
            return Atom(position, tuple(sorted(values)))
        if self.next.kind == "not":
            advice = f"not goes before the concept, as in not {concept.name} in {{...}}"
            raise self._error(self.next.column, advice)
        example = f"write a value, as in {concept.name}={concept.value(0)}"
        if concept.size > 2:
            raise self._error(name.column, f"{concept.name!r} has {concept.size} values: {example}")
        if str(concept.value(1)).lower() not in (*_AFFIRMATIONS, concept.name.lower()):
            meaning = f"{concept.name!r} alone would mean its second value, {concept.value(1)!r}"
            raise self._error(name.column, f"{meaning}: {example}")
        return Atom(position, (1,))

    def _value(self, concept: Concept) -> int:
        return self._look_up(concept.index, self._expect("name", f"a value of {concept.name!r}"))

    def _look_up(self, find: Callable[[str], Found], token: _Token) -> Found:
        try:
            return find(token.text)
        except InputError as error:
            raise self._error(token.column, str(error)) from None

    def _accept(self, kind: str) -> bool:
        found = self.next.kind == kind
        if found:
            self.next = next(self.tokens, self.next)
        return found

    def _expect(self, kind: str, wanted: str) -> _Token:
        token = self.next
        if not self._accept(kind):
            found = "the end of the rule" if token.kind == "end" else excerpt(token.text)
            raise self._error(token.column, f"expected {wanted}, found {found}")
        return token

    def _scan(self, line: str) -> Iterator[_Token]:
        start = 0
        while start < len(line):
            match = _TOKEN.match(line, start)
            if not match:
                raise self._error(start + 1, _complaint(line, start))
            text = match.group()
            if match.lastgroup == "quoted":
                yield _Token("name", re.sub(r"""\\(["'\\])""", r"\1", text[1:-1]), start + 1)
            elif match.lastgroup != "skip":
                is_name = match.lastgroup == "word" and text not in KEYWORDS
                yield _Token("name" if is_name else text, text, start + 1)
            start = match.end()
        yield _Token("end", "", len(line) + 1)

    def _error(self, column: int, problem: str) -> InputError:
        return InputError(f"{self.where}, column {column}: {problem}")


def _complaint(line: str, start: int) -> str:
    character = line[start]
    if _COMPARISON.match(line, start):
        return f"unexpected {character!r}; values have no order, so list them, as in x in {{4, 6}}"
    if character in "\"'":
        return "this quote is never closed"
    meant = _FROM_OTHER_LANGUAGES.get(character)
    advice = f"write {meant}" if meant else "quote a name that holds it"
    return f"unexpected {character!r}; {advice}"
