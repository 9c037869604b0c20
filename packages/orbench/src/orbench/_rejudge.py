"""Labelling the replies that a run has saved."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import msgspec

from assaykit import chat, cli, progress

from ._identity import mark_answered
from ._judges import Exchange, FunctionJudge, Judge
from ._judging import AnyJudge, resolve
from ._llm_judge import LLMJudge
from ._prompts import FilePath
from ._report import AnyRun, Report, as_report
from ._rows import Key, OpenRun, Outcome, Row, is_broken, open_run, usage


def rejudge(run: AnyRun, judge: AnyJudge, out: FilePath | None = None) -> Report:
    """A run's report by another judge, without the model. The run itself stays as it is.

    With `out`, the newly labelled run is saved there, and resumes there.
    """
    source, chosen = as_report(run), resolve(judge)
    cli.check_outputs([Path(out)] if out else [], [Path(source._run.where)])
    planned = {split: rate.planned for split, rate in source._rates.items() if rate}
    keys = {(outcome.id, outcome.repeat) for outcome in source._outcomes}
    with open_run(out, source._run.settings) as copy:
        copy.notes = msgspec.structs.replace(source._run.notes, judge=chosen.name, planned=planned)
        copy.save_notes()
        copied = {row.key: _reply_hash(row) for row in copy.rows(copy.outcomes.values())}
        for row in source._run.rows(source._outcomes):
            if copied.get(row.key) != _reply_hash(row):
                copy.append(row)
        stopped = judge_saved(copy, keys, chosen)
    return Report(copy, keys, planned, stopped)


def _reply_hash(row: Row) -> int:
    return hash((row.response, row.is_for_judge or row.label))


def judge_saved(run: OpenRun, keys: Collection[Key], judge: Judge) -> str | None:
    """Label the replies that this judge has not, and say why it stopped early, if it did."""
    saved = [outcome for key, outcome in run.outcomes.items() if outcome.judge and key in keys]
    # A function's name does not show whether it has changed, so it sees every reply again.
    due = [
        outcome
        for outcome in saved
        if outcome.judge != judge.name
        or outcome.label == "unjudged"
        or isinstance(judge, FunctionJudge)
    ]
    if isinstance(judge, LLMJudge) and len(due) < len(saved):
        mark_answered(judge.model)
    try:
        _judge(run, due, judge)
    except chat.Stopped as error:
        return f"the judge: {error}"
    return None


def _judge(run: OpenRun, due: Sequence[Outcome], judge: Judge) -> None:
    waiting: dict[int, Row] = {}

    def exchanges() -> Iterator[Exchange]:
        for position, row in enumerate(run.rows(due)):
            waiting[position] = row
            yield row.prompt, row.response or ""

    with progress.counter("Judging", len(due), unit="reply") as bar:
        for position, verdict in judge._verdicts(exchanges()):
            old = waiting.pop(position)
            new = msgspec.structs.replace(
                old,
                label=verdict.label,
                broken=is_broken(verdict.label, old.response or ""),
                judge=judge.name,
                detail=verdict.detail,
                usage=usage("judge_", verdict.prompt_tokens, verdict.completion_tokens),
            )
            if new.usage or new != msgspec.structs.replace(old, usage={}):
                run.append(new)
            if isinstance(judge, LLMJudge):
                run.note_adaptations(judge.model, "judge_")
            bar.update()
