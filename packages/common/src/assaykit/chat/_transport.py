"""One HTTP request to a chat endpoint, and the care of its key."""

import os
import re
import time
import weakref
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

from ..errors import InputError, require_extra
from ._responses import Outcome, failure, interpret

_SHORTEST_SECRET = 8  # placeholders such as "none" or "EMPTY" are ordinary words
_PLAIN_HEADERS = {
    "accept",
    "accept-encoding",
    "connection",
    "content-length",
    "content-type",
    "host",
    "user-agent",
    "x-stainless-raw-response",  # the SDK reads this back
}


class Transport:
    def __init__(self, base_url: str, api_key_env: str, timeout: float) -> None:
        require_extra("common", "chat", "openai")
        import openai

        self.base_url, self._key = _checked_url(base_url), _read_key(api_key_env)
        http = openai.DefaultHttpxClient(
            follow_redirects=False, event_hooks={"request": [_HeaderFilter(self._key)]}
        )
        # The SDK's own retries would repeat a request whose quota is spent.
        self._client = openai.OpenAI(
            base_url=self.base_url,
            api_key=self._key or "unused",
            timeout=timeout,
            max_retries=0,
            http_client=http,
        )
        weakref.finalize(self, http.close)

    def post(self, body: dict[str, Any]) -> tuple[Outcome, float]:
        """The outcome, and the seconds that the server asks us to wait before a retry."""
        import openai

        response: Any
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model="", messages=[], extra_body=body
            )
        except openai.APIStatusError as error:
            response = error.response
        except openai.APITimeoutError:
            return failure("retry", "timed out"), 0
        except openai.APIConnectionError as error:
            detail = f"no connection to {self.base_url}: {error.__cause__}"
            return self._without_key(failure("retry", detail)), 0
        outcome = interpret(response.status_code, response.content)
        return self._without_key(outcome), _retry_after(response.headers)

    def _without_key(self, outcome: Outcome) -> Outcome:
        text, detail = outcome.reply.text, outcome.reply.detail or ""
        if len(self._key) >= _SHORTEST_SECRET:
            text, detail = (words.replace(self._key, "***") for words in (text, detail))
        return replace(
            outcome, reply=replace(outcome.reply, text=text, detail=detail[:300] or None)
        )


class _HeaderFilter:
    """The SDK sends the environment's organisation and custom headers to any host."""

    def __init__(self, key: str) -> None:
        self._key = key

    def __call__(self, request: Any) -> None:
        if request.url.host != "api.openai.com":
            for name in set(request.headers) - _PLAIN_HEADERS:
                del request.headers[name]
            if self._key:
                request.headers["authorization"] = f"Bearer {self._key}"


def _checked_url(base_url: str) -> str:
    """Messages do not quote it: a malformed one may hold a secret."""
    with suppress(ValueError):
        parts = urlsplit(base_url.strip())
        is_plain = not ("@" in parts.netloc or parts.query or parts.fragment)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and is_plain:
            return parts.geturl().rstrip("/").removesuffix("/chat/completions")
    raise InputError(
        "the base URL must be like http://127.0.0.1:8000/v1, with no password or query in it"
    )


def _read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key and variable != "OPENAI_API_KEY":
        # People paste the key itself here.
        named = variable if re.fullmatch(r"[A-Z][A-Z_]+[0-9]?", variable) else "that was named"
        raise InputError(f"the environment variable {named} for the key is not set")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"the key in {variable} holds a character that a header cannot carry")
    return key


def _retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d+(\.\d*)?", value, re.ASCII):
        return float(value)
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return 0
