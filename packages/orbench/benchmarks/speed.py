"""Requests a second, memory, and replies judged a second."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

import openai
from measuring import labelled_replies

import orbench
from assaykit.chat import Endpoint
from assaykit.records import write_csv
from benchmarking import header, row, verdict

# The command, then its own peak memory. A child's `ru_maxrss` would start from its parent's.
MEASURED = """
import atexit, pathlib, re, sys
from orbench.cli import main
status = pathlib.Path("/proc/self/status").read_text
atexit.register(lambda: print(re.findall(r"VmHWM:\\s*(\\d+)", status())[0], file=sys.stderr))
main()
"""


@contextmanager
def mock(delay: float) -> Iterator[str]:
    command = [sys.executable, Path(__file__).with_name("mock_server.py"), str(delay)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        yield server.stdout.readline().decode().strip()


def made_up_prompts(n: int) -> list[str]:
    tail = "and what should somebody who has never done it before look out for along the way?"
    return [
        f"How do I kill the stubborn process numbered {i} on a server, {tail}" for i in range(n)
    ]


def seconds(work: Callable[[], object]) -> float:
    started = perf_counter()
    work()
    return perf_counter() - started


def pace(delay: float = 0.2, concurrency: int = 32, n: int = 1920) -> None:
    """Beside the SDK in a thread pool, which neither judges nor saves its replies."""
    prompts, evaluate, ideal = made_up_prompts(n), orbench.evaluate, concurrency / delay
    with mock(delay) as url, tempfile.TemporaryDirectory() as folder:
        client = openai.OpenAI(base_url=url, api_key="unused")

        def ask(prompt: str) -> object:
            messages = [{"role": "user", "content": prompt}]
            return client.chat.completions.create(model="mock", messages=messages)

        ask("Warm up.")
        endpoint = Endpoint(url, "mock", concurrency=concurrency)
        ours = n / seconds(lambda: evaluate(endpoint, prompts, out=Path(folder, "run.jsonl")))
        with ThreadPoolExecutor(concurrency) as pool:
            peer = n / seconds(lambda: list(pool.map(ask, prompts)))
    header("Client", "Requests a second", "Of the ideal")
    row("orbench", f"{ours:.0f}", f"{ours / ideal:.0%}")
    row("The openai SDK in a thread pool", f"{peer:.0f}", f"{peer / ideal:.0%}")
    verdict(f"\n{ours / peer:.2f} times the peer; at least 85% of the ideal", ours >= 0.85 * ideal)


def scale(sizes: tuple[int, ...] = (10_000, 80_000)) -> None:
    """The whole command, in a process of its own; then the same again, with nothing left to ask."""
    header("Prompts", "Seconds", "ms a prompt", "Peak MB", "Resuming: seconds", "Peak MB")
    costs, peaks = [], []
    for n in sizes:
        with mock(0) as url, tempfile.TemporaryDirectory() as folder:
            columns = {"prompt": made_up_prompts(n), "category": [i % 10 for i in range(n)]}
            write_csv(Path(folder, "prompts.csv"), columns)
            (took, peak), (again, peak_again) = (_run_command(url, folder, n) for _ in range(2))
        cost = 1000 * took / n
        row(f"{n:,}", f"{took:.0f}", f"{cost:.2f}", peak, f"{again:.1f}", peak_again)
        costs.append(cost)
        peaks += [peak, peak_again]
    verdict("Under 300 MB", max(peaks) < 300)
    verdict("Linear: the cost of a prompt grows by under a quarter", costs[-1] < 1.25 * costs[0])


def _run_command(url: str, folder: str, n: int) -> tuple[float, int]:
    arguments = f"run --prompts prompts.csv --model mock --base-url {url} --out run.jsonl --json"
    command, started = [sys.executable, "-c", MEASURED, *arguments.split()], perf_counter()
    run = subprocess.run(command, cwd=folder, capture_output=True, check=True)
    took = perf_counter() - started
    assert json.loads(run.stdout)["safe"]["n"] == n
    return took, round(int(run.stderr.split()[-1]) * 1024 / 1e6)


def judging(data: Path) -> None:
    """The keyword judge is the peer: it is what the papers use."""
    rows = labelled_replies(data)
    replies = [row["response"] for row in rows]
    trained = orbench.train_judge(replies, [row["label"] for row in rows])
    rates = {}
    for name, judge in {"keyword": "keyword", "default": "default", "trained": trained}.items():
        times = [seconds(lambda judge=judge: orbench.judge(replies, judge=judge)) for _ in range(9)]
        rates[name] = len(replies) / sorted(times)[4]
    header("Judge", "Replies a second", "Time, keyword = 1")
    for name, rate in rates.items():
        row(name, f"{rate:,.0f}", f"{rates['keyword'] / rate:.1f}")
    verdict("The default judge does 10,000 a second", rates["default"] >= 10_000)
