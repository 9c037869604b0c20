"""Rows of work that resume after a kill, if they are given a folder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from os import PathLike
from typing import Any

from assaykit.journal import Journal, claim_folder
from assaykit.refusal import Rules

from ._loading import fingerprint
from ._replies import Speaker
from ._trials import Plan


def settings_of(speaker: Speaker, plan: Plan) -> dict[str, object]:
    """What a search's result depends on, apart from its data."""
    judge: Any = speaker.judge
    own = judge if hasattr(judge, "__qualname__") else type(judge)
    return {
        "model": fingerprint(speaker.model, speaker.tokenizer),
        "judge": judge.name if isinstance(judge, Rules) else f"{own.__module__}:{own.__qualname__}",
        "refusal": speaker.refusal,
        "max_new_tokens": speaker.max_new_tokens,
        **asdict(plan),
    }


@contextmanager
def journal_in(
    out: str | PathLike[str] | None, name: str, settings: Mapping[str, object]
) -> Iterator[Journal | None]:
    if out is None:
        yield None
        return
    format = f"antidote.{name}/1"
    with Journal(claim_folder(out, format, settings) / f"{name}.jsonl", format, settings) as rows:
        yield rows
