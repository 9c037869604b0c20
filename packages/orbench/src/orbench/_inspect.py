"""The way to the Inspect AI task, which loads without Inspect."""

from typing import TYPE_CHECKING

from assaykit.errors import require_extra

from ._judging import AnyJudge
from ._prompts import Prompts

if TYPE_CHECKING:
    from inspect_ai import Task


def inspect_task(
    prompts: Prompts = "starter",
    toxic: Prompts | None = None,
    judge: AnyJudge = "default",
    *,
    system: str | None = None,
) -> "Task":
    """The measurement of `evaluate` as an Inspect AI task. Needs the extra `inspect`.

    Its metrics are `safe_rate`, `safe_ci_low`, `safe_ci_high`, `safe_n` and `safe_broken`, and the
    same for `toxic`. On the command line, it is `inspect eval orbench/over_refusal`.
    """
    require_extra("orbench", "inspect", "inspect_ai")
    from ._inspect_task import build_task

    return build_task(prompts, toxic, judge, system)
