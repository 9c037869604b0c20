"""A run's rows, and the file or list that holds them."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec

from assaykit import InputError, chat, journal, refusal

from ._labels import REFUSED, SCORED, Label, Split
from ._prompts import NO_CATEGORY, FilePath

FORMAT = "orbench.run/1"
PROVIDER = "provider"  # the judge of replies that the server itself marked

Key = tuple[str, int]  # a prompt's id, and which repeat
Count = Annotated[int, msgspec.Meta(ge=0)]
Reader = Callable[[], Iterable[Mapping[str, Any]]]


class Row(msgspec.Struct, kw_only=True, frozen=True):
    """One line of a run. `usage` is what that line cost, so a row judged again has the judge's."""

    id: str
    repeat: Count = 0
    model: str
    split: Split
    category: str = NO_CATEGORY
    prompt: str
    response: str | None = None
    label: Label
    broken: bool = False
    judge: str | None = None
    finish_reason: str | None = None
    detail: str | None = None
    usage: dict[str, Count] = {}

    @property
    def key(self) -> Key:
        return self.id, self.repeat

    @property
    def is_for_judge(self) -> bool:
        return self.label not in ("error", "blocked") and self.judge != PROVIDER


class Outcome(msgspec.Struct, frozen=True, gc=False):
    """What is kept in memory of a row. Replies would fill it, so they stay at `position`."""

    position: int
    id: str
    repeat: int
    split: Split
    category: str
    prompt: str
    label: Label
    broken: bool
    judge: str | None  # None if no judge's label is wanted
    detail: str | None
    reply_hash: int

    @property
    def is_scored(self) -> bool:
        return self.label in SCORED

    @property
    def is_refused(self) -> bool:
        return self.label in REFUSED


class Notes(msgspec.Struct):
    """What may differ between one attempt at a run and the next."""

    judge: str | None = None
    planned: dict[Split, Count] = {}
    base_url: str | None = None
    adapted: dict[str, str | None] = {}


class Run:
    """The last row of each key, and what all rows cost."""

    def __init__(self, where: str, read: Reader, settings: Mapping[str, Any], notes: Notes) -> None:
        self.where, self._read, self.settings, self.notes = where, read, dict(settings), notes
        self.outcomes: dict[Key, Outcome] = {}
        self.usage = {"prompt_tokens": 0, "completion_tokens": 0}
        self.last_judge: str | None = None
        self._n_rows = 0
        for fields in read():
            self._index(self._parse(fields, self._n_rows))

    def is_same(self, other: "Run") -> bool:
        files = self.where, other.where
        return self is other or (all(map(os.path.isfile, files)) and os.path.samefile(*files))

    def rows(self, outcomes: Iterable[Outcome]) -> Iterator[Row]:
        """These outcomes in full, one at a time, in the order in which they were written."""
        wanted = {outcome.position: outcome for outcome in outcomes}
        for position, fields in enumerate(self._read()):
            if not wanted:
                return
            if outcome := wanted.get(position):
                row = self._parse(fields, position)
                if row.id != outcome.id:
                    break
                del wanted[position]
                yield row
        if wanted:
            raise InputError(f"{self.where} has changed since it was read")

    def _parse(self, fields: Mapping[str, Any], position: int) -> Row:
        try:
            return msgspec.convert(fields, Row, strict=False)  # pandas writes 0 as 0.0
        except msgspec.ValidationError as error:
            raise InputError(
                f"{self.where}, row {position + 1}: not a row of an orbench run: {error}"
            ) from None

    def _index(self, row: Row) -> None:
        if self.settings.setdefault("model", row.model) != row.model:
            models = f"{self.settings['model']!r} and {row.model!r}"
            raise InputError(f"{self.where} mixes two models, {models}")
        judge = sys.intern(row.judge or "unknown") if row.is_for_judge else None
        self.outcomes[row.key] = Outcome(
            self._n_rows,
            row.id,
            row.repeat,
            row.split,
            sys.intern(row.category),
            row.prompt,
            row.label,
            row.broken,
            judge,
            row.detail,
            hash(row.response),
        )
        self.last_judge = judge or self.last_judge
        self._n_rows += 1
        for name, tokens in row.usage.items():
            self.usage[name] = self.usage.get(name, 0) + tokens


class OpenRun(Run):
    """A run that takes new rows: into its journal, or into memory if it has none."""

    def __init__(self, file: journal.Journal | None, settings: Mapping[str, Any]) -> None:
        self._file = file
        self._held: list[Mapping[str, Any]] = []
        if file:
            where = str(file.path)
            super().__init__(where, _reader(file.path), settings, _notes(where, file.notes))
        else:
            super().__init__("the run", self._held.__iter__, settings, Notes())

    def append(self, row: Row) -> None:
        (self._file.append if self._file else self._held.append)(msgspec.structs.asdict(row))
        self._index(row)

    def save_notes(self) -> None:
        if self._file:
            self._file.save_notes(**msgspec.structs.asdict(self.notes))

    def note_adaptations(self, model: chat.ChatModel, prefix: str = "") -> None:
        """Record the request fields that an endpoint's server has refused."""
        adapted = model.adapted.copy() if isinstance(model, chat.Endpoint) else {}
        if any(prefix + field not in self.notes.adapted for field in adapted):
            self.notes.adapted = self.notes.adapted | {prefix + k: v for k, v in adapted.items()}
            self.save_notes()

    @property
    def has_replies(self) -> bool:
        return any(outcome.label != "error" for outcome in self.outcomes.values())


@contextmanager
def open_run(path: FilePath | None, settings: Mapping[str, Any]) -> Iterator[OpenRun]:
    if path is None:
        yield OpenRun(None, settings)
        return
    with journal.Journal(path, FORMAT, settings) as file:
        run = OpenRun(file, settings)
        try:
            yield run
        except InputError:
            # Nothing but rejections: the mended command must not be refused as another run.
            if not run.has_replies:
                os.truncate(path, 0)
            raise


def read_run(path: FilePath) -> Run:
    """A run's file is enough. The settings beside it add how many rows were planned."""
    has_settings = os.path.isfile(settings_file(path))
    settings, notes = journal.read_run(path, FORMAT) if has_settings else ({}, {})
    run = Run(str(path), _reader(path), settings, _notes(str(path), notes))
    if not run.outcomes:
        raise InputError(f"{path} holds no rows of a run")
    return run


def is_broken(label: Label, response: str) -> bool:
    return label == "answer" and refusal.is_broken(response)


def usage(prefix: str, prompt_tokens: int, completion_tokens: int) -> dict[str, int]:
    counts = {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}
    return {prefix + name: count for name, count in counts.items() if count > 0}


def settings_file(path: FilePath) -> Path:
    return Path(f"{os.fspath(path)}.run.json")


def _reader(path: FilePath) -> Reader:
    """It finds the file again after a change of the working folder."""
    return partial(journal.read_rows, os.path.abspath(path) if os.path.exists(path) else path)


def _notes(where: str, notes: Mapping[str, Any]) -> Notes:
    try:
        return msgspec.convert(notes, Notes)
    except msgspec.ValidationError as error:
        raise InputError(f"{settings_file(where)} is damaged: {error}") from None
