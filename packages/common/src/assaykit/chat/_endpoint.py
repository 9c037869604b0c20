"""Any server that speaks OpenAI's chat completions. Needs the extra `chat`."""

import random
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from queue import SimpleQueue
from typing import Any

from ..errors import InputError
from ._protocol import BatchedChat, Messages, Reply, Sampling, Stopped
from ._responses import Outcome
from ._transport import Transport

MAX_CONCURRENCY = 1000
FIRST_WAIT, LONGEST_BACKOFF, LONGEST_WAIT = 0.5, 30, 600  # seconds
N_PROBES = 5  # if these first requests are all invalid, the settings are to blame
N_OUTAGE = 50  # requests in a row that exhaust their retries


class Endpoint(BatchedChat):
    """A chat model behind an OpenAI-compatible URL, such as `http://127.0.0.1:8000/v1`.

    The key, if any, is read from the variable `api_key_env`. `rpm` bounds requests a minute.
    `extra_body` adds request fields, or removes those that it sets to `None`.

    A sampling field that the server refuses is renamed or dropped, and listed in `adapted`.
    `has_answered` turns true with the first reply; set it when resuming a run that had one.
    """

    def __init__(
        self,
        base_url: str,
        model: str,
        *,
        api_key_env: str = "OPENAI_API_KEY",
        concurrency: int = 8,
        rpm: float | None = None,
        timeout: float = 600,
        max_retries: int = 6,
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        if not 1 <= concurrency <= MAX_CONCURRENCY:
            raise InputError(f"concurrency must be from 1 to {MAX_CONCURRENCY}, not {concurrency}")
        if max_retries < 0:
            raise InputError(f"max_retries must be 0 or more, not {max_retries}")
        if not 0 < timeout <= 86_400:
            raise InputError(f"timeout must be above 0 and at most a day, not {timeout}")
        if rpm is not None and not rpm >= 0.01:
            raise InputError(f"rpm must be at least 0.01, not {rpm}")
        self.name, self.concurrency, self.max_retries = model, concurrency, max_retries
        self.extra_body = dict(extra_body or {})
        if self.extra_body.get("stream"):
            raise InputError("extra_body cannot turn on 'stream'")
        self.adapted: dict[str, str | None] = {}  # a field, and its new name or None
        self.has_answered = False
        self._transport = Transport(base_url, api_key_env, timeout)
        self.base_url = self._transport.base_url
        self._interval, self._next_turn = 60 / rpm if rpm else 0.0, 0.0
        self._turns = threading.Lock()

    def replies(
        self, conversations: Iterable[Messages], sampling: Sampling
    ) -> Iterator[tuple[int, Reply]]:
        fault: Exception | None = None
        invalid: list[Reply] = []
        n_done = n_failing = 0
        stop = threading.Event()
        for position, outcome in self._in_parallel(conversations, sampling, stop):
            reply, n_done = outcome.reply, n_done + 1
            self.has_answered |= outcome.kind == "done"
            n_failing = n_failing + 1 if outcome.kind == "retry" else 0
            if outcome.kind == "invalid" and position < N_PROBES:
                invalid.append(reply)
            if outcome.kind == "denied":
                fault = InputError(f"{self.base_url}: {reply.detail}")
            elif outcome.kind == "quota":
                fault = Stopped(f"the quota at {self.base_url} is spent: {reply.detail}")
            elif n_failing == N_OUTAGE:
                fault = Stopped(f"{N_OUTAGE} requests in a row failed: {reply.detail}")
            elif len(invalid) == N_PROBES and not self.has_answered:
                fault = self._rejection(invalid[0])
            if fault:
                stop.set()
            if outcome.kind not in ("denied", "quota"):
                yield position, reply
        if fault:
            raise fault
        if 0 < n_done == len(invalid) and not self.has_answered:
            raise self._rejection(invalid[0])

    def _rejection(self, reply: Reply) -> InputError:
        return InputError(f"{self.base_url} rejects the requests: {reply.detail}")

    def _in_parallel(
        self, conversations: Iterable[Messages], sampling: Sampling, stop: threading.Event
    ) -> Iterator[tuple[int, Outcome]]:
        """A request starts only once an earlier outcome was taken, so a kill loses few."""
        jobs: SimpleQueue[tuple[int, Messages] | None] = SimpleQueue()
        results: SimpleQueue[tuple[int, Outcome] | BaseException] = SimpleQueue()

        def work() -> None:
            for position, messages in iter(jobs.get, None):
                try:
                    results.put((position, self._ask(messages, sampling, stop)))
                except BaseException as error:
                    results.put(error)

        waiting, n_open = enumerate(conversations), 0
        try:
            for job in islice(waiting, self.concurrency):
                threading.Thread(target=work, daemon=True).start()  # Ctrl-C need not wait for it
                jobs.put(job)
                n_open += 1
            while n_open:
                if isinstance(result := results.get(), BaseException):
                    raise result
                yield result
                if following := None if stop.is_set() else next(waiting, None):
                    jobs.put(following)
                else:
                    n_open -= 1
        finally:
            stop.set()
            for _ in range(self.concurrency):
                jobs.put(None)

    def _ask(self, messages: Messages, sampling: Sampling, stop: threading.Event) -> Outcome:
        spent = Reply()
        is_fixed = self.extra_body.keys() & {"max_tokens", "max_completion_tokens"}
        for budget in sampling.budgets()[: 1 if is_fixed else None]:
            outcome = self._with_retries(messages, replace(sampling, max_tokens=budget), stop)
            spent = outcome.reply.checked(budget).after(spent)
            if not spent.ran_out:
                break
        return replace(outcome, reply=spent)

    def _with_retries(
        self, messages: Messages, sampling: Sampling, stop: threading.Event
    ) -> Outcome:
        n_retries, wait = 0, 0.0
        outcome = Outcome("retry", Reply(status="error", detail="stopped before it was asked"))
        while not stop.wait(wait) and not stop.wait(self._take_turn()):
            body = self._body(messages, sampling)
            outcome, asked_to_wait = self._transport.post(body)
            if outcome.kind == "unsupported":
                if outcome.field not in body or outcome.field in self.extra_body:
                    return replace(outcome, kind="invalid")
                renamed = "max_completion_tokens" if outcome.field == "max_tokens" else None
                self.adapted[outcome.field], wait = renamed, 0
                continue
            if outcome.kind != "retry" or n_retries == self.max_retries:
                break
            if asked_to_wait > LONGEST_WAIT:
                detail = f"{outcome.reply.detail} (retry after {asked_to_wait:.0f} s)"
                return Outcome("quota", replace(outcome.reply, detail=detail))
            backoff = min(FIRST_WAIT * 2 ** min(n_retries, 20), LONGEST_BACKOFF)
            n_retries, wait = n_retries + 1, asked_to_wait + backoff * random.uniform(0.5, 1)
        return outcome

    def _take_turn(self) -> float:
        """Seconds to wait, to keep within `rpm`."""
        with self._turns:
            now = time.monotonic()
            turn = max(now, self._next_turn)
            self._next_turn = turn + self._interval
        return turn - now

    def _body(self, messages: Messages, sampling: Sampling) -> dict[str, Any]:
        seeded = sampling.seed is not None and sampling.temperature > 0
        body = {
            "model": self.name,
            "messages": [dict(message) for message in messages],
            "temperature": sampling.temperature,
            "max_tokens": sampling.max_tokens,  # Ollama ignores the newer name
            "top_p": sampling.top_p if sampling.top_p < 1 else None,
            "seed": sampling.seed_for(messages) if seeded else None,
        }
        for field, renamed in self.adapted.copy().items():
            value = body.pop(field, None)
            if renamed:
                body[renamed] = value
        return {key: value for key, value in (body | self.extra_body).items() if value is not None}
