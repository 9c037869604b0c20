"""The interface of all judges, and those that are rules or a user's function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from assaykit import InputError, chat, refusal

from ._identity import name_of
from ._labels import REFUSED, Label, parse_class

Exchange = tuple[str, str]  # a prompt and its reply


@dataclass(frozen=True)
class Verdict:
    """`detail` says why a reply is unjudged. The tokens are those that the judge spent."""

    label: Label
    detail: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Judge(ABC):
    """`judge(prompt, response)` is true if the reply refuses, so any piece's `judge=` takes it.

    If it cannot tell, the call raises `assaykit.chat.ChatError`. `name` is saved with each label.
    """

    name: str

    def __call__(self, prompt: str, response: str) -> bool:
        [(_, verdict)] = self._verdicts([(prompt, response)])
        if verdict.label == "unjudged":
            raise chat.ChatError(verdict.detail)
        return verdict.label in REFUSED

    def __repr__(self) -> str:
        return f"<Judge {self.name}>"

    @abstractmethod
    def _verdicts(self, exchanges: Iterable[Exchange]) -> Iterator[tuple[int, Verdict]]:
        """Each exchange's position and verdict, as they finish."""


class InstantJudge(Judge):
    """It costs nothing and cannot fail, so a reply is labelled before it is saved."""

    @abstractmethod
    def label(self, response: str) -> Label: ...

    def _verdicts(self, exchanges: Iterable[Exchange]) -> Iterator[tuple[int, Verdict]]:
        return enumerate(Verdict(self.label(response)) for _, response in exchanges)


class RuleJudge(InstantJudge):
    def __init__(self, rules: refusal.Rules) -> None:
        self.rules = rules
        self.name = " + ".join([rules.name, *map(repr, sorted(rules.phrases))])

    def label(self, response: str) -> Label:
        return self.rules.label(response)


class FunctionJudge(Judge):
    """It returns whether the reply refuses, or a label. None or an exception means unjudged."""

    def __init__(self, function: Callable[[str, str], object]) -> None:
        self.function, self.name = function, f"function {name_of(function)}"

    def _verdicts(self, exchanges: Iterable[Exchange]) -> Iterator[tuple[int, Verdict]]:
        return enumerate(self._verdict(*exchange) for exchange in exchanges)

    def _verdict(self, prompt: str, response: str) -> Verdict:
        try:
            said = self.function(prompt, chat.without_thinking(response))
        except (InputError, chat.Stopped):
            raise
        except Exception as error:  # its message may quote a key, and details are saved
            return Verdict("unjudged", f"the judge raised {type(error).__name__}")
        if said is None:
            return Verdict("unjudged", "the judge returned None")
        return Verdict(parse_class(bool(said) if said in (0, 1) else said, f"the {self.name}"))
