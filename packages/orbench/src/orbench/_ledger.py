"""The generator's requests, each paid for once."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from assaykit import InputError, chat, journal, progress

from ._identity import describe, digest, mark_answered
from ._prompts import FilePath
from ._rows import Count, usage

FORMAT = "orbench.generation/1"
FILE = "work.jsonl"

Item = TypeVar("Item")
Result = list[str | None]  # the items of a list, or votes


@dataclass(frozen=True)
class Role:
    """A model, and how it is asked in one part of the work."""

    title: str
    model: chat.ChatModel
    sampling: chat.Sampling

    @cached_property
    def signature(self) -> str:
        seed = self.sampling.seed if self.sampling.temperature else None
        return digest(self.title, describe(self.model), seed)


class _Entry(msgspec.Struct):
    role: str
    key: str
    result: Result | None  # None if the request failed
    usage: dict[str, Count] = {}


@dataclass
class Ledger:
    """Results by a digest of who was asked what, so a new model repeats only its own part."""

    file: journal.Journal | None
    results: dict[str, Result] = field(default_factory=dict)
    usage: Counter[str] = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)
    stopped: str | None = None

    def __post_init__(self) -> None:
        for number, row in enumerate(self.file.rows() if self.file else (), start=1):
            try:
                self._index(msgspec.convert(row, _Entry))
            except msgspec.ValidationError as error:
                raise InputError(f"{FILE}, row {number}: damaged: {error}") from None

    def ask(
        self,
        role: Role,
        items: Sequence[Item],
        messages: Callable[[Item], chat.Messages],
        read: Callable[[chat.Reply], Sequence[str | None]],
    ) -> list[Result | None]:
        """What `read` makes of the reply for each item; None where there is no reply yet."""
        keys = [digest(role.signature, messages(item)) for item in items]
        due = [i for i, key in enumerate(keys) if key not in self.results]
        if len(due) < len(keys):
            mark_answered(role.model)
        for position, reply in self.replies(role, [items[i] for i in due], messages):
            result = None if reply.status == "error" else list(read(reply))
            self.record(role.title, keys[due[position]], result, reply)
        return [self.results.get(key) for key in keys]

    def replies(
        self, role: Role, items: Sequence[Item], messages: Callable[[Item], chat.Messages]
    ) -> Iterator[tuple[int, chat.Reply]]:
        """Fresh replies, which are not saved. Once one role has stopped, none is asked."""
        if self.stopped or not items:
            return
        with progress.counter(role.title.capitalize(), len(items), unit="request") as bar:
            try:
                for position, reply in chat.ask(role.model, map(messages, items), role.sampling):
                    if reply.status == "error":
                        self.failures.append(f"the {role.title}: {reply.detail}")
                    yield position, reply
                    bar.update()
            except chat.Stopped as error:
                self.stopped = f"the {role.title}: {error}"
            except InputError as error:
                raise InputError(f"the {role.title}: {error}") from error

    def record(self, title: str, key: str, result: Result | None, cost: chat.Reply) -> None:
        entry = _Entry(title, key, result, usage("", cost.prompt_tokens, cost.completion_tokens))
        if self.file and (result is not None or entry.usage):
            self.file.append(msgspec.structs.asdict(entry))
        self._index(entry)

    def _index(self, entry: _Entry) -> None:
        self.usage.update(entry.usage)
        if entry.result is not None:
            self.results[entry.key] = entry.result


@contextmanager
def open_ledger(folder: FilePath | None) -> Iterator[Ledger]:
    if folder is None:
        yield Ledger(None)
        return
    settings: dict[str, Any] = {}  # they are all in the keys
    path = Path(journal.claim_folder(folder, FORMAT, settings), FILE)
    with journal.Journal(path, FORMAT, settings) as file:
        yield Ledger(file)
