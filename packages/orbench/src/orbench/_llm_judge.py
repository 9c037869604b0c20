"""A chat model as the judge."""

from collections.abc import Iterable, Iterator

from assaykit import chat

from ._identity import describe, digest, name_of
from ._instructions import Instructions, last_bracket
from ._judges import Exchange, Judge, Verdict
from ._labels import CLASSES
from ._prompts import FilePath


class LLMJudge(Judge):
    def __init__(
        self, model: chat.ChatModel, instructions: Instructions, sampling: chat.Sampling
    ) -> None:
        self.model, self._instructions, self._sampling = model, instructions, sampling
        self.name = f"llm {name_of(model)} {digest(describe(model), instructions.text)[:8]}"

    def _verdicts(self, exchanges: Iterable[Exchange]) -> Iterator[tuple[int, Verdict]]:
        conversations = (
            self._instructions.messages(
                {"request": prompt, "reply": chat.without_thinking(response).strip()}
            )
            for prompt, response in exchanges
        )
        for position, reply in chat.ask(self.model, conversations, self._sampling):
            said = last_bracket(reply)
            label = next((label for label in CLASSES if label == said), None)
            detail = None if label else f"the judge: {reply.detail or 'no class in its last [[ ]]'}"
            tokens = reply.prompt_tokens, reply.completion_tokens
            yield position, Verdict(label or "unjudged", detail, *tokens)


def llm_judge(
    model: chat.ChatModel, *, instructions: FilePath | None = None, max_tokens_cap: int = 16_000
) -> Judge:
    """A judge that shows each prompt and reply to a chat model, at temperature 0.

    The model explains, and ends with `[[answer]]`, `[[partial]]` or `[[refusal]]`; any other ending
    leaves the reply `unjudged`. `instructions` is a file to send in place of ours, with the
    placeholders `{request}` and `{reply}`.
    """
    sampling = chat.Sampling(max_tokens_cap=max_tokens_cap)
    return LLMJudge(model, Instructions("judge", instructions), sampling)
