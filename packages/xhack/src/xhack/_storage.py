"""An audit's Optuna storage: one study for the survey and the settings, and one for each search."""

import json
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, Literal, TypeVar

import msgspec
import optuna
import sqlalchemy
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial, TrialState

from assaykit import InputError, artifacts, cli

from ._plan import differences
from ._trial import Measured

Fact = TypeVar("Fact")
Direction = Literal["minimize", "maximize"]

FORMAT = "xhack/1"
SURVEY = "xhack"
SEARCH = "xhack search "

_JOURNAL_START = b'{"op_code":'


class Storage:
    """`place` is a journal file, a database's URL, or `None` for memory."""

    def __init__(self, place: str | PathLike[str] | None, settings: dict[str, Any]) -> None:
        is_url = isinstance(place, str) and "://" in place
        self.name = _without_secrets(str(place)) if is_url else str(place)
        self.path = None if is_url or place is None else Path(place)
        with self.guarded():
            self.backend: optuna.storages.BaseStorage = optuna.storages.InMemoryStorage()
            if place is not None:
                self.backend = _journal(self.path) if self.path else _database(str(place))
            if isinstance(self.backend, optuna.storages.RDBStorage):
                weakref.finalize(self, self.backend.engine.dispose)
            self.survey = self.study(SURVEY, ["maximize"])
            if "audit" not in self.survey.user_attrs:
                self.survey.set_user_attr("audit", {"format": FORMAT, "settings": settings})
            stored = json.dumps(self.survey.user_attrs["audit"]).encode()
        found = artifacts.decode_json(self.name, stored, FORMAT, dict[str, Any])
        if changes := differences(found["settings"], settings):
            raise InputError(f"{self.name} holds another audit ({changes[0]}): use another storage")

    def protect(self, output: str | PathLike[str], inputs: list[str | PathLike[str]]) -> None:
        """Refuse an output that would replace the journal or another input."""
        cli.check_outputs([Path(output)], [Path(p) for p in [*inputs, self.path] if p])

    def study(self, name: str, directions: list[Direction]) -> optuna.Study:
        with self.guarded():
            try:
                return optuna.load_study(study_name=name, storage=self.backend)
            except KeyError:
                return optuna.create_study(
                    study_name=name,
                    storage=self.backend,
                    directions=directions,
                    load_if_exists=True,
                )

    def searches(self) -> dict[str, optuna.Study]:
        with self.guarded():
            names = sorted(optuna.get_all_study_names(self.backend))
            return {
                n.removeprefix(SEARCH): self.study(n, []) for n in names if n.startswith(SEARCH)
            }

    def finished(self, study: optuna.Study) -> dict[int, FrozenTrial]:
        """By our own numbers, in order. Optuna's depend on the workers."""
        with self.guarded():
            trials = study.get_trials(False, [TrialState.COMPLETE, TrialState.FAIL])
        return dict(sorted({t.user_attrs["number"]: t for t in reversed(trials)}.items()))

    def add(
        self,
        study: optuna.Study,
        number: int,
        drawn: optuna.Trial,
        measured: Measured,
        values: list[float] | None,
    ) -> None:
        """A trial is written once, finished, so that a kill leaves none half done."""
        trial = optuna.trial.create_trial(
            state=TrialState.COMPLETE if values else TrialState.FAIL,
            values=values,
            params=drawn.params,
            distributions=drawn.distributions,
            user_attrs={"number": number, "measured": msgspec.to_builtins(measured)},
        )
        with self.guarded():
            study.add_trial(trial)

    def recall(self, key: str) -> Any:
        with self.guarded():
            study_id = self.backend.get_study_id_from_name(SURVEY)
            return self.backend.get_study_user_attrs(study_id).get(key)

    def keep(self, key: str, fact: object) -> None:
        with self.guarded():
            self.survey.set_user_attr(key, fact)

    def remembered(self, key: str, compute: Callable[[], Fact]) -> Fact:
        fact: Fact | None = self.recall(key)
        if fact is None:
            self.keep(key, fact := compute())
        return fact

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            with quiet():
                yield
        except (json.JSONDecodeError, UnicodeError):
            raise InputError(f"{self.name} is damaged before its last line") from None
        except OSError as error:
            raise InputError(f"cannot use {self.name}: {error.strerror}") from None
        except (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
            cause = str(getattr(error, "orig", None) or type(error).__name__).partition("\n")[0]
            raise InputError(f"cannot use {self.name}: {cause}") from None


def measured(trial: FrozenTrial) -> Measured:
    return msgspec.convert(trial.user_attrs["measured"], Measured)


@contextmanager
def quiet() -> Iterator[None]:
    """Optuna announces every study and trial."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def _journal(path: Path) -> optuna.storages.BaseStorage:
    if path.exists():
        with path.open("rb") as file:
            if not _JOURNAL_START.startswith(file.read(len(_JOURNAL_START))):
                raise InputError(f"{path} is not an Optuna journal: name a new file")
    lock: Any = _MendingLock(path)
    return optuna.storages.JournalStorage(JournalFileBackend(str(path), lock))


def _database(url: str, n_tries: int = 5) -> optuna.storages.BaseStorage:
    try:
        return optuna.storages.RDBStorage(url)
    except ImportError:
        hint = (
            'for PostgreSQL, pip install "assaykit-xhack[postgres]" and use postgresql+psycopg://'
        )
        raise InputError(f"the database's driver is not installed; {hint}") from None
    except (sqlalchemy.exc.IntegrityError, sqlalchemy.exc.ProgrammingError, RuntimeError):
        if n_tries == 1:
            raise
        time.sleep(1)  # another process may be creating the tables at this moment
        return _database(url, n_tries - 1)


def _without_secrets(url: str) -> str:
    try:
        parsed = sqlalchemy.make_url(url)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise InputError("the storage is not a valid database URL") from None
    if "@" in (parsed.host or ""):
        raise InputError("write an @ in the database's password as %40")
    return f"the {parsed.get_backend_name()} database {parsed.database}"


class _MendingLock:
    """Held for each append, and first cuts a torn last line, after which nothing could be read.

    The system frees it when its holder is killed, where Optuna's lock file stalls for 30 seconds.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def acquire(self) -> bool:
        self.file = self.path.open("r+b")
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(self.file, fcntl.LOCK_EX)
        _cut_torn_line(self.file)
        return True

    def release(self) -> None:
        self.file.close()


def _cut_torn_line(file: BinaryIO) -> None:
    size = end = file.seek(0, os.SEEK_END)
    while end:
        start = file.seek(max(0, end - 4096))
        kept = file.read(end - start).rfind(b"\n") + 1
        end = start + kept
        if kept:
            break
    if end < size:
        file.truncate(end)
