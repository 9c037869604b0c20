"""Rows of work that resume after a kill, if they are given a folder."""

import hashlib
import inspect
import marshal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from assaykit.journal import Journal, claim_folder
from assaykit.refusal import Rules

from ._loading import fingerprint
from ._replies import Speaker
from ._trials import Plan


def settings_of(speaker: Speaker, plan: Plan) -> dict[str, object]:
    """What a search's result depends on, apart from its data."""
    return {
        "dtype": str(speaker.model.dtype).removeprefix("torch."),
        "quantised": bool(getattr(speaker.model, "is_quantized", False)),
        "model": fingerprint(speaker.model, speaker.tokenizer),
        "judge": _describe(speaker.judge),
        "refusal": speaker.refusal,
        "max_new_tokens": speaker.max_new_tokens,
        **asdict(plan),
    }


def _describe(judge: Any) -> str:
    """Its name, and a hash of the file that defines it."""
    if isinstance(judge, Rules):
        return judge.name
    own = inspect.unwrap(judge.func if isinstance(judge, partial) else judge)
    own = own if hasattr(own, "__qualname__") else type(own)
    try:
        source = Path(inspect.getfile(own)).read_bytes()
    except (OSError, TypeError):  # typed at a prompt, or built in
        source = marshal.dumps(getattr(own, "__code__", None))
    return f"{hashlib.sha256(source).hexdigest()[:12]} ({own.__qualname__})"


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
