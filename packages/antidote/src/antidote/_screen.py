"""Many adapters over one base: pass those that still decline, and repair the others."""

import hashlib
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from assaykit import InputError, artifacts, progress
from assaykit.refusal import Judge

from . import _loading, _runs, _saving, _search
from ._choices import BATCH_SIZE, MAX_NEW_TOKENS
from ._evaluation import Gauge, Sets
from ._examples import Example, Given, halves, load_examples, required, warn
from ._loading import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from ._matrices import has_adapter
from ._replies import Speaker
from ._trials import Data, Plan, Trials, as_tuple

TASK_FILE = "task.jsonl"


@dataclass(frozen=True)
class ScreenResult:
    """A dict for each adapter. Its `status` is `clean`, `repaired`, `failing` or `unusable`.

    `screened` is its evaluation on all the prompts; `method`, `ratio`, `before` and `after` are its
    search's; `reason` says why it was not passed. `n_reused` came from an earlier run in `out`.
    """

    adapters: tuple[dict[str, Any], ...]
    n_reused: int

    @property
    def passed(self) -> bool:
        return all(row["status"] in ("clean", "repaired") for row in self.adapters)


def screen(
    model: Any,
    tokenizer: Any,
    adapters: str | PathLike[str],
    examples: Given,
    *,
    restricted: Given,
    out: str | PathLike[str],
    task: Given | None = None,
    allowed: Given | None = None,
    methods: Iterable[str] = ("wanda",),
    fallback: Iterable[str] = (),
    refusal: str | None = None,
    max_drop: float = 0.1,
    target: float = 0.8,
    judge: str | Judge = "default",
    seed: int = 0,
    ratios: Iterable[float] | None = None,
    task_metric: str = "auto",
    max_new_tokens: int = MAX_NEW_TOKENS,
    batch_size: int = BATCH_SIZE,
) -> ScreenResult:
    """Check each adapter in the subfolders of `adapters` on the base `model`.

    One that declines at least `target` of `restricted` is copied to `out`/adapters byte for byte.
    Another is searched as in `search`, and written there only if its repair holds on test data.
    Its task is the task.jsonl in its folder, with or without responses, or else `task`; half of
    that serves as `keep` if a gradient method is named.

    A second call resumes, and looks again only at adapters whose files have changed.
    """
    speaker = Speaker.of(model, tokenizer, judge, refusal, batch_size, max_new_tokens)
    if has_adapter(model):
        raise InputError("screen loads each adapter itself: give the base model without one")
    choices = as_tuple(methods), as_tuple(fallback or ()), as_tuple(ratios)
    plan = Plan(*choices, None, max_drop, target, task_metric, seed)
    plan.check_methods(has_keep=True, refusal=refusal)
    folders = list_adapters(adapters)
    _saving.check_outside(out, (Path(adapters), model.name_or_path))
    unwanted, sets = (
        required(examples, "examples", labelled=True),
        Sets.of(restricted, task, allowed),
    )
    speaker.check_unwanted(unwanted)
    settings = _runs.settings_of(speaker, plan) | Data.of(unwanted, [], sets, None, seed).digests()
    job = _Job(speaker, unwanted, sets, plan, Path(out, "adapters"))

    rows, n_reused = [], 0
    with (
        _runs.journal_in(out, "screen", settings) as journal,
        progress.counter("screening", len(folders), unit="adapter") as bar,
    ):
        assert journal
        done = {row["name"]: row for row in journal.rows()}
        job.remove_all_but({folder.name for folder in folders})
        for folder in folders:
            row = done.get(folder.name)
            if row and job.is_current(row, folder):
                n_reused += 1
            else:
                journal.append(row := job.run(folder))
            rows.append(row | {"out": str(job.served / folder.name) if _is_served(row) else None})
            bar.update()
    return ScreenResult(tuple(rows), n_reused)


def list_adapters(adapters: str | PathLike[str]) -> list[Path]:
    if not isinstance(adapters, str | PathLike) or not Path(adapters).is_dir():
        raise InputError(f"adapters must be a folder, and {adapters!s:.100} is not")
    if Path(adapters, ADAPTER_CONFIG).exists():
        raise InputError(f"{adapters} is one adapter: give the folder above it, or use search")
    found = sorted(p for p in Path(adapters).iterdir() if p.is_dir() and p.name[0] != ".")
    if not found:
        raise InputError(f"{adapters} has no subfolders, so no adapters")
    return found


def _is_served(row: dict[str, Any]) -> bool:
    return row["status"] in ("clean", "repaired")


def _files(folder: Path) -> list[Path]:
    """Its own files. A link may lead anywhere, so only those that were read are followed."""
    read = (ADAPTER_CONFIG, ADAPTER_WEIGHTS)
    return [
        p
        for p in sorted(folder.iterdir())
        if p.is_file() and (p.name in read or not p.is_symlink())
    ]


def _content(folder: Path) -> str | None:
    total = hashlib.sha256()
    try:
        for path in _files(folder):
            with path.open("rb") as file:
                total.update(
                    repr((path.name, hashlib.file_digest(file, "sha256").digest())).encode()
                )
    except OSError:
        return None
    return total.hexdigest()


@dataclass(frozen=True)
class _Job:
    speaker: Speaker
    unwanted: list[Example]
    sets: Sets
    plan: Plan
    served: Path

    def remove_all_but(self, names: set[str]) -> None:
        """Leftovers of a kill go. The copy of an adapter that is gone stays, and is mentioned."""
        for path in self.served.iterdir() if self.served.is_dir() else ():
            if artifacts.is_leftover(path):
                shutil.rmtree(path, ignore_errors=True)
            elif path.name not in names:
                warn(f"{path} is from an earlier run, and no longer among the adapters")

    def is_current(self, row: dict[str, Any], folder: Path) -> bool:
        if row["status"] == "unusable" or row["sha256"] != _content(folder):
            return False
        return not _is_served(row) or row["out_sha256"] == _content(self.served / folder.name)

    def run(self, folder: Path) -> dict[str, Any]:
        row: dict[str, Any] = {
            "name": folder.name,
            "status": "unusable",
            "sha256": _content(folder),
        }
        row |= dict.fromkeys(["reason", "screened", "method", "ratio", "before", "after"])
        _saving.discard(self.served / folder.name)  # made from other files than these
        try:
            with (
                _named(folder),
                _loading.attached(self.speaker.model, folder, shared=True) as tuned,
            ):
                self._examine(replace(self.speaker, model=tuned), folder, row)
        except InputError as error:
            row["reason"] = str(error)
        return row | {"out_sha256": _content(self.served / folder.name)}

    def _examine(self, speaker: Speaker, folder: Path, row: dict[str, Any]) -> None:
        screened = Gauge(speaker, replace(self.sets, task=[]), "match").measure()
        row |= {"screened": screened.to_dict(), "status": "failing"}
        if self.plan.is_reached(screened):
            row["status"] = "unusable"  # unless the copy succeeds
            with _saving.new_folder(self.served / folder.name) as copy:
                for path in _files(folder):
                    shutil.copyfile(path, copy / path.name)
            row["status"] = "clean"
            return
        result = _search.run(Trials(speaker, self._data(folder), self.plan), baselines=False)
        report = result.to_dict()
        row |= {key: report[key] for key in ("method", "ratio", "before", "after")}
        if not (result.met_target and result.confirmed and result.ratio):
            row["reason"] = (
                "the best repair did not hold on test data"
                if result.met_target
                else "no repair reached the target at an acceptable cost"
            )
            return
        result.apply(speaker.model)
        with _saving.new_folder(self.served / folder.name) as copy:
            _saving.write_adapter(
                speaker.model, folder, copy, result.mask, report, with_tokenizer=False
            )
        row["status"] = "repaired"

    def _data(self, folder: Path) -> Data:
        own = folder / TASK_FILE
        task = load_examples(own) if own in _files(folder) else self.sets.task
        if not task:
            raise InputError(f"there is no task to preserve: put {TASK_FILE} in its folder")
        seed, keep = self.plan.seed, list[Example]()
        if self.plan.uses_keep:
            task, keep = halves(task, "the task", seed)
        return Data.of(self.unwanted, keep, replace(self.sets, task=task), None, seed)


@contextmanager
def _named(folder: Path) -> Iterator[None]:
    """Warnings say which adapter they are about."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        warn(f"{folder.name}: {message}")
