"""CSV and TSV files as people save them. Cells stay text; `tables` gives them types."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, islice
from os import PathLike

from . import artifacts
from ._decoding import read_text as read_text
from .errors import InputError, excerpt, not_found

MAX_COLUMNS = 100_000
MAX_CELL = 2**24  # characters

_SEPARATORS = "\t;,"  # in a tie, the one that is rarer inside cells wins
_SAMPLE_ROWS = 200
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)
_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?!$|\d*\.?\d+(?:[eE][+-]?\d+)?$))")

_Row = tuple[int, list[str]]  # its first line's number, and its cells


@dataclass(frozen=True)
class Csv:
    """A file's columns by name, with padding stripped. `notes` tell what was skipped or guessed."""

    path: str
    columns: dict[str, list[str]]
    lines: list[int]  # where each row starts in the file
    separator: str
    notes: tuple[str, ...]
    blank_lines: tuple[int, ...] = ()  # below the header

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(fold(name), []).append(name)
        return names

    def find(self, name: str) -> str:
        """The file's spelling of a column's name. Letter case matters only to tell two apart."""
        matches = [name] if name in self.columns else self._by_folded_name.get(fold(name), [])
        if not matches:
            raise not_found("column", name, self.path, list(self.columns))
        if len(matches) > 1:
            raise InputError(
                f"column {name!r} could be {matches[0]!r} or {matches[1]!r} in {self.path}"
            )
        return matches[0]

    def where(self, keep: Sequence[bool]) -> "Csv":
        """Only the rows marked true."""
        columns = {name: list(compress(cells, keep)) for name, cells in self.columns.items()}
        return replace(self, columns=columns, lines=list(compress(self.lines, keep)))

    def error_at(self, name: str, row: int, problem: str) -> InputError:
        """An error that names the file, line, column and value."""
        value = excerpt(self.columns[name][row])
        return InputError(
            f"{self.path}, line {self.lines[row]}, column {name!r}: {value} {problem}"
        )


def read_csv(path: str | PathLike[str], *, expect: Iterable[str] = ()) -> Csv:
    """Read a table. The names in `expect` help to tell the header from lines above it."""
    text, notes = read_text(path)
    wanted = {fold(name) for name in expect}
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    try:
        return _parse(str(path), text, wanted, list(notes))
    except _QuoteError:
        # A space after a closing quote is only padding, but a strict reader refuses it.
        return _parse(str(path), re.sub(r'" +(?=[,;\t\r\n]|$)', '"', text), wanted, notes)


def write_csv(path: str | PathLike[str], columns: dict[str, Iterable[object]]) -> int:
    """Write UTF-8 atomically, and return how many cells were marked as text.

    A spreadsheet would run text that starts like a formula, so such text gets a leading `'`.
    """
    n_marked = 0

    def cell(value: object) -> str:
        nonlocal n_marked
        text = str(value)
        if isinstance(value, str) and _FORMULA.match(text):
            n_marked, text = n_marked + 1, f"'{text}"
        # Semicolons and tabs are quoted too: some spreadsheets split at them.
        return '"' + text.replace('"', '""') + '"' if re.search(r'^$|[,;\t"\r\n]', text) else text

    rows = [columns, *zip(*columns.values(), strict=True)]
    artifacts.write_text(path, "".join(",".join(map(cell, row)) + "\n" for row in rows))
    return n_marked


class _QuoteError(InputError):
    pass


def fold(name: str) -> str:
    """A name without the differences of case, spacing and accent encoding that people ignore."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _parse(path: str, text: str, wanted: set[str], notes: list[str]) -> Csv:
    layouts = {mark: _layout(text, mark, wanted) for mark in _SEPARATORS}
    separator = max(layouts, key=lambda mark: layouts[mark][0])
    header_line = layouts[separator][1]
    blanks: list[int] = []
    rows = _rows(path, text, separator, first_line=header_line, on_blank=blanks.append)
    first = next(rows, None)
    if first is None or not "".join(first[1]).strip(f" {_SEPARATORS}"):
        raise InputError(f"{path} is empty")
    names = _names(path, *first)
    if any(line.strip(f" \r\n{separator}") for line in islice(_lines(text), header_line - 1)):
        notes.append(
            f"took line {header_line} of {path} as the header, and skipped the text above it"
        )

    lines: list[int] = []
    columns: list[list[str]] = [[] for _ in names]
    while chunk := list(islice(rows, 1 + 200_000 // len(names))):
        kept = [row for row in chunk if _is_data(path, row, names, notes)]
        lines += [line for line, _ in kept]
        for column, cells in zip(
            columns, zip(*(cells for _, cells in kept), strict=False), strict=False
        ):
            stripped = {cell: cell.strip() for cell in set(cells)}  # equal cells share one string
            column += map(stripped.__getitem__, cells)
    if not lines:
        raise InputError(f"{path} has a header but no rows")
    named = _named(path, names, columns, lines)
    table = Csv(path, named, lines, separator, tuple(notes), tuple(blanks))
    _refuse_totals(table)
    return table


def _lines(text: str) -> Iterator[str]:
    return (match.group() for match in _LINE.finditer(text))


def _rows(
    path: str,
    text: str,
    separator: str,
    *,
    first_line: int = 1,
    strict: bool = True,
    on_blank: Callable[[int], None] = lambda _: None,
) -> Iterator[_Row]:
    """The rows that are not blank."""
    lines = islice(_lines(text), first_line - 1, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for cells in reader:
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield line, cells
            else:
                on_blank(line)
            line = first_line + reader.line_num
    except csv.Error as error:
        if "limit" in str(error):
            raise InputError(
                f"{path}, line {line}: a cell is over {MAX_CELL:,} characters"
            ) from None
        if strict:
            raise _QuoteError(
                f"{path}, line {line}: a quote is not closed where its cell ends"
            ) from None


def _layout(text: str, separator: str, wanted: set[str]) -> tuple[tuple[float, ...], int]:
    """How well a separator explains the start of the file, and the line of the header under it."""
    sample = list(islice(_rows("", text[: 2**22], separator, strict=False), _SAMPLE_ROWS))
    if not sample:
        return (), 1
    width, n_regular = max(
        Counter(len(cells) for _, cells in sample).items(), key=lambda x: x[::-1]
    )
    n_filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in sample]
    n_wanted = [len(wanted.intersection(map(fold, cells))) for _, cells in sample]
    usual = sorted(n_filled)[len(sample) // 2]
    # A title or a line of export details fills fewer cells than the rows below it.
    candidates = [i for i, n in enumerate(n_filled) if n > usual / 2]
    header = max(candidates, key=lambda i: (n_wanted[i], n_wanted[i] and min(n_filled[i], usual)))
    score = (n_wanted[header], width > 1, n_regular / len(sample))
    return score, sample[header][0]


def _names(path: str, line: int, cells: list[str]) -> list[str]:
    names = [cell.strip() for cell in cells]
    while not names[-1]:
        names.pop()
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{path} has {len(names):,} columns, above the limit of {MAX_COLUMNS:,}")
    for name, count in Counter(names).items():
        if name and count > 1:
            raise InputError(f"{path}, line {line}: duplicate column {excerpt(name)} in the header")
    return names


def _is_data(path: str, row: _Row, names: list[str], notes: list[str]) -> bool:
    line, cells = row
    if cells == ["```"]:  # the end of a Markdown block; its start passes for a title
        return False
    if len(cells) != len(names) and (
        len(cells) < len(names) or "".join(cells[len(names) :]).strip()
    ):
        raise InputError(
            f"{path}, line {line}: {len(cells)} fields, but the header has {len(names)}"
        )
    ends_alike = len(names) > 1 and cells[len(names) - 1].strip() == names[-1]
    if ends_alike and [cell.strip("\ufeff ") for cell in cells[: len(names)]] == names:
        notes.append(f"skipped line {line} of {path}, which repeats the header")
        return False
    return True


def _named(
    path: str, names: list[str], columns: list[list[str]], lines: list[int]
) -> dict[str, list[str]]:
    """Leading columns without a name are an index, and are named as pandas would name them."""
    named = {}
    for position, (name, cells) in enumerate(zip(names, columns, strict=True)):
        if name:
            named[name] = cells
        elif any(cells):
            if any(names[:position]):
                line = next(compress(lines, cells))
                raise InputError(
                    f"{path}, line {line}: column {position + 1} has a value but no name"
                )
            label = f"Unnamed: {position}"
            named[f"{label}.1" if label in names else label] = cells
    return named


def _refuse_totals(table: Csv) -> None:
    name = next(name for name, cells in table.columns.items() if cells[-1])
    cells = table.columns[name]
    if (
        len(table.columns) > 1
        and len(cells) > 2
        and _TOTAL.fullmatch(cells[-1])
        and cells.count(cells[-1]) == 1
    ):
        raise table.error_at(name, -1, "starts a row of totals: remove that row")
