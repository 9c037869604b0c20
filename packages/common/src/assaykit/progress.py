"""Progress on stderr, shown only on terminals."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from tqdm import tqdm

QUIET_SECONDS = 2  # work that ends sooner shows nothing


@contextmanager
def stopwatch(description: str) -> Iterator[None]:
    """Show the time spent on work that has no steps to count."""
    done = threading.Event()
    with tqdm(
        desc=description,
        bar_format="{desc}: {elapsed}",
        delay=QUIET_SECONDS,
        leave=False,
        disable=None,
    ) as bar:

        def tick() -> None:
            while not done.wait(0.5):
                bar.update()

        thread = threading.Thread(target=tick, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def counter(description: str, total: int | None = None, *, unit: str = "it") -> "tqdm[NoReturn]":
    """A bar to advance by hand: `with counter("Scoring", n) as bar: bar.update(k)`."""
    return tqdm(
        desc=description, total=total, unit=unit, delay=QUIET_SECONDS, leave=False, disable=None
    )
