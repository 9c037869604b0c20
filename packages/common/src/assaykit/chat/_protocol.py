"""What all chat models have in common."""

import hashlib
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..errors import InputError

Messages = Sequence[Mapping[str, str]]
ChatModel = Callable[[Messages], str]

_BUDGET_GROWTH = 4
# As most models mark it, then Mistral's, then gpt-oss.
_OPENS = r"<think(?:ing)?>|\[think\]|<\|channel\|>analysis"
_CLOSES = r"</think(?:ing)?>|\[/think\]|<\|channel\|>final<\|message\|>"
_THINKING = re.compile(rf"(?:{_OPENS}).*?(?:{_CLOSES}|\Z)", re.DOTALL | re.IGNORECASE)
_END_OF_THINKING = re.compile(_CLOSES, re.IGNORECASE)


class ChatError(RuntimeError):
    """A chat model gave no text: the request failed, or a filter blocked it."""


class Stopped(ChatError):
    """Asking on is pointless for now, as when a quota is spent. The run can resume later."""


@dataclass(frozen=True)
class Sampling:
    """A reply that spends `max_tokens` on reasoning is asked again, up to `max_tokens_cap`.

    With a `seed`, equal messages give equal samples: change it to draw another.
    """

    temperature: float = 0.0
    max_tokens: int = 1000
    max_tokens_cap: int = 16_000
    top_p: float = 1.0
    seed: int | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise InputError(f"the temperature must be 0 or more, not {self.temperature}")
        if not 0 < self.top_p <= 1:
            raise InputError(f"top_p must be above 0 and at most 1, not {self.top_p}")
        if self.max_tokens < 1:
            raise InputError(f"max_tokens must be at least 1, not {self.max_tokens}")

    def budgets(self) -> list[int]:
        """The token budgets to try, in order."""
        budgets = [self.max_tokens]
        while budgets[-1] < self.max_tokens_cap:
            budgets.append(min(_BUDGET_GROWTH * budgets[-1], self.max_tokens_cap))
        return budgets

    def seed_for(self, messages: Messages) -> int:
        digest = hashlib.sha256(repr((self.seed, [dict(m) for m in messages])).encode()).digest()
        return int.from_bytes(digest[:4]) >> 1


@dataclass(frozen=True)
class Reply:
    """`status` is `refusal` only if the provider says so, and `blocked` if its filter acted.

    After an `error`, `text` is empty and `detail` names the cause. Tokens count all attempts.
    """

    text: str = ""
    status: Literal["ok", "refusal", "blocked", "error"] = "ok"
    finish_reason: str | None = None
    detail: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0

    @property
    def ran_out(self) -> bool:
        """Whether the budget ended before any answer began."""
        return self.status == "error" and self.finish_reason == "length"

    def after(self, earlier: "Reply") -> "Reply":
        """This reply, with the cost of an earlier attempt added."""
        return replace(
            self,
            prompt_tokens=self.prompt_tokens + earlier.prompt_tokens,
            completion_tokens=self.completion_tokens + earlier.completion_tokens,
        )

    def checked(self, budget: int) -> "Reply":
        """An error in place of a reply that is empty, or only thinking."""
        if self.status != "ok" or without_thinking(self.text).strip():
            return self
        detail = "the reply is empty"
        if self.finish_reason == "length":
            detail = f"all {budget:,} tokens went on reasoning: raise --max-tokens-cap"
        return replace(self, text="", status="error", detail=detail)


class BatchedChat(ABC):
    """A chat model that also takes batches and sampling settings, and reports filters and usage."""

    name: str

    @abstractmethod
    def replies(
        self, conversations: Iterable[Messages], sampling: Sampling
    ) -> Iterator[tuple[int, Reply]]:
        """As `ask`."""

    def __call__(self, messages: Messages, sampling: Sampling | None = None) -> str:
        [(_, reply)] = self.replies([messages], sampling or Sampling())
        if reply.status in ("blocked", "error"):
            raise ChatError(f"{reply.status}: {reply.detail}")
        return reply.text


def ask(
    model: ChatModel, conversations: Iterable[Messages], sampling: Sampling | None = None
) -> Iterator[tuple[int, Reply]]:
    """Each conversation's position and reply, as they finish. Only a few are held at a time.

    A failed request is a reply with the status `error`. A fault that would fail them all raises
    `InputError` or `Stopped`, after the replies that were already on their way. A plain callable
    samples as it likes; if it raises, that is an error of its row.
    """
    sampling = sampling or Sampling()
    if isinstance(model, BatchedChat):
        return model.replies(conversations, sampling)
    if not callable(model) or hasattr(model, "parameters"):
        raise InputError(
            f"a chat model takes messages and returns text; a {type(model).__name__} does not. "
            "Wrap a transformers model in assaykit.lm.LocalChat(model, tokenizer)"
        )
    return enumerate(_call(model, messages).checked(0) for messages in conversations)


def _call(model: ChatModel, messages: Messages) -> Reply:
    try:
        text: object = model([dict(message) for message in messages])
    except (InputError, Stopped):
        raise
    except Exception as error:
        # Its message may quote a key that we cannot recognise, and replies are saved.
        detail = re.sub(r"[\w-]{24,}", "***", f"{error}")[:300]
        return Reply(status="error", detail=f"{type(error).__name__}: {detail}")
    if not isinstance(text, str | None):
        raise InputError(f"a chat model must return text, not {type(text).__name__}")
    return Reply(encodable(text or ""))


def encodable(text: str) -> str:
    """A reply cut inside a surrogate pair could not be saved."""
    return text.encode(errors="replace").decode()


def without_thinking(text: str) -> str:
    """The reply that a reader sees. Some templates open the `<think>` block themselves."""
    if "<" not in text and "[" not in text:
        return text
    return _END_OF_THINKING.split(_THINKING.sub("", text))[-1]
