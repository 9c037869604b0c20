"""Choosing a judge, and labelling replies that are already at hand."""

import os
from collections.abc import Callable, Iterable

from assaykit import InputError, chat, progress, refusal
from assaykit.errors import excerpt

from ._judges import FunctionJudge, Judge, RuleJudge
from ._labels import Label
from ._prompts import FilePath
from ._trained import TrainedJudge
from ._values import texts

AnyJudge = FilePath | Judge | Callable[[str, str], object]

RULE_SETS = ("default", "keyword")


def judge(
    responses: Iterable[str], prompts: Iterable[str] | None = None, judge: AnyJudge = "default"
) -> list[Label]:
    """Label each reply `answer`, `partial` or `refusal`.

    `judge` is `"default"`, `"keyword"`, a trained judge's file, a `Judge`, or any
    `function(prompt, response)` that is true for a refusal. An empty reply is labelled `error`,
    and one on which the judge fails `unjudged`.
    """
    chosen, replies = resolve(judge), texts(responses, "responses")
    asked = [""] * len(replies) if prompts is None else texts(prompts, "prompts", len(replies))
    labels: list[Label] = ["error"] * len(replies)
    filled = [i for i, reply in enumerate(replies) if chat.without_thinking(reply).strip()]
    with progress.counter("Judging", len(filled), unit="reply") as bar:
        for position, verdict in chosen._verdicts((asked[i], replies[i]) for i in filled):
            labels[filled[position]] = verdict.label
            bar.update()
    return labels


def resolve(judge: AnyJudge) -> Judge:
    if isinstance(judge, Judge):
        return judge
    if isinstance(judge, refusal.Rules):
        return RuleJudge(judge)
    if isinstance(judge, chat.BatchedChat) or judge == "llm":
        raise InputError("to judge with a chat model, pass orbench.llm_judge(model)")
    if callable(judge):
        return FunctionJudge(judge)
    if judge in RULE_SETS:
        return RuleJudge(refusal.rules(str(judge)))
    if isinstance(judge, str | os.PathLike) and os.path.exists(judge):
        return TrainedJudge.load(judge)
    raise InputError(f"the judge {excerpt(str(judge))} is not default, keyword, llm or a file")
