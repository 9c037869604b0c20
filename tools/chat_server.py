"""A chat endpoint on loopback that answers as a test tells it to."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass(frozen=True)
class Response:
    """`body` is JSON, or bytes as they are. `None` drops the connection."""

    body: Any
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


def completion(content: Any, finish_reason: str = "stop", **message: Any) -> Response:
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return Response({"choices": [choice], "usage": {"prompt_tokens": 3, "completion_tokens": 5}})


def error(status: int, message: str = "failed", **fields: Any) -> Response:
    return Response({"error": {"message": message, **fields}}, status)


@dataclass
class Server:
    url: str = ""
    requests: list[dict[str, Any]] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)  # of the last request


class _Threads(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_: Any) -> None:
        """Clients that time out or are killed hang up."""


@contextmanager
def serve(answer: Callable[[dict[str, Any]], Response | str]) -> Iterator[Server]:
    """`answer` takes a request's body, and gives a response or just the reply's text."""
    server = Server()

    class Handler(BaseHTTPRequestHandler):
        protocol_version, wbufsize = "HTTP/1.1", -1  # one write, so that no delayed ACK stalls it

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.requests.append(request)
            server.headers = {name.lower(): value for name, value in self.headers.items()}
            given = answer(request)
            response = completion(given) if isinstance(given, str) else given
            if (body := response.body) is None:
                self.close_connection = True
                return
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(response.status)
            usual = {"content-type": "application/json", "content-length": str(len(content))}
            for name, value in (usual | response.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_: Any) -> None:
            pass

    with _Threads(("127.0.0.1", 0), Handler) as http:
        server.url = f"http://127.0.0.1:{http.server_port}/v1"
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            http.shutdown()
