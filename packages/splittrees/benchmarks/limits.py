"""Memory, growth with the rows, time limits and start-up."""

import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from time import perf_counter
from timeit import timeit
from typing import Any

import numpy as np
from measuring import read
from peers import licketysplit

import splittrees
from benchmarking import header, row, verdict


def _resident_mb(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _peak_growth(data: Path, model: Any) -> tuple[float, str]:
    """The peak of resident memory above its level before a fit, on Linux."""
    warnings.simplefilter("ignore")
    X, y = read(data, "heloc_bin")
    splittrees.RashomonSet(max_depth=3).fit(X[:200], y[:200])  # loads the kernels
    before = _resident_mb("VmRSS")
    model.fit(X, y)
    return _resident_mb("VmHWM") - before, getattr(model, "status_", "")


def memory(data: Path) -> None:
    tree, trees = splittrees.OptimalTreeClassifier, splittrees.RashomonSet
    models = {
        "licketysplit, exact, depth 4": licketysplit(4, 3),
        "exact, depth 4": tree(max_depth=4),
        "exact, depth 5": tree(max_depth=5),
        "exact, depth 7": tree(max_depth=7, max_memory_mb=16),
        "exact, depth 8": tree(max_depth=8, max_memory_mb=64),
        "Rashomon, depth 4, epsilon 0.2": trees(
            regularization=0.001, epsilon=0.2, max_memory_mb=64
        ),
        "Rashomon, depth 4, epsilon 0.1": trees(
            regularization=0.001, epsilon=0.1, max_memory_mb=256
        ),
    }
    header("fit on heloc", "max_memory_mb", "peak growth, MiB", "status")
    within = True
    for name, model in models.items():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            growth, status = pool.apply(_peak_growth, (data, model))
        within &= growth <= getattr(model, "max_memory_mb", np.inf)
        row(name, getattr(model, "max_memory_mb", ""), f"{growth:.0f}", status)
    verdict("Peak memory within max_memory_mb", within)


def _synthetic(n_rows: int, binary: bool) -> tuple[Any, Any]:
    """Rows that are all different, so that merging them saves nothing."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 40 if binary else 15))
    y = X[:, :4].sum(axis=1) + X[:, 4] * X[:, 5] + rng.normal(size=n_rows) > 0
    return (X > 0).astype(np.uint8) if binary else X, y


def scaling() -> None:
    sizes = (10_000, 100_000, 1_000_000)
    header("fit", *(f"{n:,} rows, s" for n in sizes), "steps")
    worst = 0.0
    for name, model, binary in [
        ("LicketySPLIT, 15 numeric columns", splittrees.LicketySPLITClassifier(), False),
        ("LicketySPLIT, 40 0/1 columns", splittrees.LicketySPLITClassifier(), True),
        ("SPLIT, 40 0/1 columns", splittrees.SPLITClassifier(), True),
        ("exact depth 4, 40 0/1 columns", splittrees.OptimalTreeClassifier(max_depth=4), True),
    ]:
        fits = [partial(model.fit, *_synthetic(n, binary)) for n in sizes]
        # The sizes take turns, so that a busy spell slows all of them alike.
        times = np.median([[timeit(fit, number=1) for fit in fits] for _ in range(5)], axis=0)
        steps = times[1:] / times[:-1]
        worst = max(worst, *steps)
        row(name, *(f"{t:.3f}" for t in times), ", ".join(f"{step:.1f}" for step in steps))
    verdict("Ten times the rows in at most 12 times the time", worst <= 12)


def stopping() -> None:
    X, y = _synthetic(20_000, binary=True)
    splittrees.RashomonSet(max_depth=2).fit(X, y)
    header("fit at depth 7", "time_limit", "returned after, s", "status")
    deep, worst = {"max_depth": 7, "regularization": 0.0001}, 0.0
    for method in (splittrees.OptimalTreeClassifier, splittrees.RashomonSet):
        for limit in (2, 10):  # the second shows that the search does not end by itself
            started = perf_counter()
            with warnings.catch_warnings(action="ignore"):
                status = method(time_limit=limit, **deep).fit(X, y).status_
            taken = perf_counter() - started
            worst = max(worst, taken - limit)
            row(method.__name__, limit, f"{taken:.2f}", status)
    verdict("Back within 2 s of the limit", worst < 2)


_FIRST_FIT = """
from time import perf_counter
import numpy as np
started = perf_counter()
from splittrees import SPLITClassifier
imported = perf_counter()
X = np.random.default_rng(0).random((200, 4))
SPLITClassifier().fit(X, X[:, 0] > X[:, 1])
print(imported - started, perf_counter() - imported)
"""


def loading() -> None:
    header(
        "process", "importing scikit-learn and pandas, s", "first fit, with Numba and kernels, s"
    )
    with tempfile.TemporaryDirectory() as cache:
        for name in ("first: compiles", "second: loads"):
            environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
            run = subprocess.run(
                [sys.executable, "-c", _FIRST_FIT], env=environment, capture_output=True, check=True
            )
            importing, fitting = map(float, run.stdout.split())
            row(name, f"{importing:.2f}", f"{fitting:.2f}")
    verdict("A second process loads the kernels in under 2 s", fitting < 2)
