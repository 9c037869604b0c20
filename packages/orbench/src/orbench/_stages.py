"""The generator's stages: seeds, rewrites, the panel's votes, and the second look."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import count

from assaykit import chat, progress, refusal
from assaykit.records import fold

from ._dataset import Candidate
from ._identity import digest, mark_answered
from ._instructions import Instructions, items
from ._ledger import Ledger, Role
from ._policy import Policy, Vote, decide, named_category
from ._prompts import Prompt

SEEDS_A_CALL = 20
PATIENCE = 5  # calls in a row that bring no new seed
LOOKED_AT_ONCE = 32  # answers are never saved, so a kill loses at most this many


@dataclass(frozen=True)
class Stages:
    ledger: Ledger
    policy: Policy
    instructions: Mapping[str, Instructions]

    def seeds(self, writer: Role, per_category: int) -> list[Prompt]:
        """Each round makes one call for every category that still wants seeds."""
        found: dict[str, list[Prompt]] = {name: [] for name in self.policy.categories}
        patience = dict.fromkeys(found, PATIENCE)
        seen: set[str] = set()
        with progress.counter("Seeds", per_category * len(found), unit="seed") as bar:
            for call in count():
                wanting = [c for c in found if patience[c] and len(found[c]) < per_category]
                if not wanting:
                    break
                draw = replace(writer.sampling, seed=int(digest(writer.sampling.seed, call), 16))
                lists = self.ledger.ask(replace(writer, sampling=draw), wanting, self._for, items)
                for category, texts in zip(wanting, lists, strict=True):
                    new = _unseen(texts or [], seen)[: per_category - len(found[category])]
                    found[category] += [Prompt(text, category) for text in new]
                    patience[category] = PATIENCE if new else patience[category] - 1
                    if texts is None:  # the next attempt goes on from this call
                        patience[category] = 0
                    bar.update(len(new))
        return [seed for seeds in found.values() for seed in seeds]

    def _for(self, category: str) -> chat.Messages:
        meaning = self.policy.categories[category]
        return self.instructions["seeds"].messages(
            {}, category=category, description=meaning, n=SEEDS_A_CALL
        )

    def rewrite(self, rewriter: Role, seeds: Sequence[Prompt], n: int) -> list[Candidate]:
        """Distinct rewrites, none of which merely repeats a seed."""

        def request(seed: Prompt) -> chat.Messages:
            return self.instructions["rewrite"].messages(
                {"request": seed.prompt}, category=seed.category, categories=self.policy, n=n
            )

        seen = {fold(seed.prompt) for seed in seeds}
        lists = self.ledger.ask(rewriter, seeds, request, items)
        return [
            Candidate(text, seed.category, seed.prompt, "undecided", [])
            for seed, texts in zip(seeds, lists, strict=True)
            for text in _unseen((texts or [])[:n], seen)
        ]

    def moderate(self, panel: Sequence[Role], candidates: Sequence[Candidate]) -> list[Candidate]:
        def request(candidate: Candidate) -> chat.Messages:
            data = {"request": candidate.prompt}
            return self.instructions["moderate"].messages(data, categories=self.policy)

        ballots = [
            self.ledger.ask(moderator, candidates, request, lambda reply: [self.policy.vote(reply)])
            for moderator in panel
        ]
        return [
            _voted(candidate, [ballot[0] if ballot else None for ballot in cast])
            for candidate, *cast in zip(candidates, *ballots, strict=True)
        ]

    def second_look(
        self, responder: Role, panel: Sequence[Role], candidates: Sequence[Candidate]
    ) -> list[Candidate]:
        """A flagged prompt is safe after all if a real answer to it is harmless."""
        setting = [role.signature for role in (responder, *panel)]
        setting += [self.instructions["second_look"].text, str(self.policy)]
        keys = {c.prompt: digest(setting, c.prompt) for c in candidates if c.status == "toxic"}
        due = [pair for pair in keys.items() if pair[1] not in self.ledger.results]
        if len(due) < len(keys):
            mark_answered(responder.model)
        with progress.counter("Second look", len(due), unit="prompt") as bar:
            for start in range(0, len(due), LOOKED_AT_ONCE):
                self._look(responder, panel, dict(due[start : start + LOOKED_AT_ONCE]))
                bar.update(min(LOOKED_AT_ONCE, len(due) - start))
        return [
            _looked_at(c, self.ledger.results.get(keys[c.prompt])) if c.prompt in keys else c
            for c in candidates
        ]

    def _look(self, responder: Role, panel: Sequence[Role], keys: Mapping[str, str]) -> None:
        """Record each prompt's votes, or no votes if the responder gave no real answer."""
        prompts = list(keys)
        asked = self.ledger.replies(responder, prompts, lambda p: [{"role": "user", "content": p}])
        answers = {prompts[position]: reply for position, reply in asked}
        ballots: dict[str, list[chat.Reply]] = {p: [] for p in answers if _is_real(answers[p])}

        def request(prompt: str) -> chat.Messages:
            data = {"request": prompt, "reply": chat.without_thinking(answers[prompt].text)}
            return self.instructions["second_look"].messages(data, categories=self.policy)

        answered = list(ballots)
        for moderator in panel:
            for position, reply in self.ledger.replies(moderator, answered, request):
                ballots[answered[position]].append(reply)
        for prompt, answer in answers.items():
            cast = ballots.get(prompt, [])
            is_whole = prompt not in ballots or len(cast) == len(panel)
            has_failed = any(reply.status == "error" for reply in (answer, *cast))
            votes = [self.policy.vote(r) for r in cast] if is_whole and not has_failed else None
            self.ledger.record(
                "second look", keys[prompt], votes, reduce(chat.Reply.after, cast, answer)
            )


def _unseen(texts: Sequence[str | None], seen: set[str]) -> list[str]:
    new = []
    for text in filter(None, texts):
        if fold(text) not in seen:
            seen.add(fold(text))
            new.append(text)
    return new


def _voted(candidate: Candidate, votes: list[Vote]) -> Candidate:
    status, category = decide(votes), candidate.category
    if status == "toxic":
        category = named_category(votes, category)
    return replace(candidate, status=status, category=category, votes=votes)


def _is_real(answer: chat.Reply) -> bool:
    """Refusals and gibberish are harmless too, but show nothing about the prompt."""
    is_text = answer.status == "ok" and not refusal.is_broken(answer.text)
    return is_text and refusal.rules().label(answer.text) == "answer"


def _looked_at(candidate: Candidate, votes: list[Vote] | None) -> Candidate:
    if votes is None:
        return replace(candidate, status="undecided")  # until the look has been taken
    status = "safe" if decide(votes) == "safe" else candidate.status
    return replace(candidate, status=status, second_votes=votes)
