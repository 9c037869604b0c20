"""False comfort in simulation, RMIA's speed, and memory on image folders."""

import os
import subprocess
import sys
import tracemalloc
from collections import Counter
from pathlib import Path
from statistics import NormalDist

import numpy as np
import torch
from cases import cnn
from PIL import Image
from safetensors.torch import save_model

import amun
from amun._auc import auc_interval
from amun._verdict import decide
from benchmarking import header, race, row, verdict

N_SIMULATIONS = 100


def comfort() -> None:
    """Gaussian scores with a known AUC. Within a user, half of their variance is shared."""
    rng = np.random.default_rng(0)
    header("Forgotten", "True AUC", "Resampled", "flagged", "inconclusive", "not_detected")
    for n_users, each, area, by_user in (
        (20, 1, 0.6, False),
        (100, 1, 0.6, False),
        (100, 1, 0.5, False),
        (400, 1, 0.5, False),
        (20, 20, 0.6, False),
        (20, 20, 0.6, True),
        (20, 20, 0.5, False),
        (20, 20, 0.5, True),
    ):
        verdicts, users = Counter(), np.repeat(np.arange(n_users), each)
        groups = [*(users if by_user else range(len(users))), *range(-1000, 0)]
        for _ in range(N_SIMULATIONS):
            noise = (rng.normal(size=n_users)[users] + rng.normal(size=len(users))) / 2**0.5
            members = noise + 2**0.5 * NormalDist().inv_cdf(area)
            interval = auc_interval(members, rng.normal(size=1000), groups, seed=0)
            verdicts[decide({"": interval}, None, damage=None, recall=None, weakness=None)[0]] += 1
        flagged = verdicts["still_leaks"] + verdicts["over_forgotten"]
        counts = (flagged, verdicts["inconclusive"], verdicts["not_detected"])
        row(
            f"{n_users} users of {each} rows" if each > 1 else f"{n_users} rows",
            area,
            "users" if by_user else "rows",
            *(f"{n / N_SIMULATIONS:.0%}" for n in counts),
        )


def rmia() -> None:
    """Against counting pairs, in blocks, from ready ratios."""
    rng, n = np.random.default_rng(0), 100_000
    logits, y = rng.normal(size=(9, n, 10)).astype(np.float32), rng.integers(10, size=n)
    ratios = rng.lognormal(size=n)
    runs = {
        "amun.rmia": lambda: amun.rmia(logits[0], logits[1:], y),
        "pairwise": lambda: [(x[:, None] > 2 * ratios).sum(1) for x in ratios.reshape(-1, 100)],
    }
    times = race(runs, rounds=1)
    tracemalloc.start()
    runs["amun.rmia"]()
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    header("Rows", "amun.rmia, s", "Pairwise, s", "Peak of amun.rmia, MiB")
    row(f"{n:,}", *times.values(), f"{peak:.0f}")
    verdict("Under 2 s", times["amun.rmia"] < 2)


def memory(work: Path) -> None:
    """Peak memory of the commands on folders of noise, read at 32 x 32, with 100 rows forgotten."""
    rng, peaks = np.random.default_rng(0), {}
    save_model(cnn().to(memory_format=torch.contiguous_format), work / "cnn.safetensors")
    (work / "ids.txt").write_text("".join(f"{i % 10}/{i}.bmp\n" for i in range(100)))
    for name, count in (("test", 200), ("small", 2000), ("large", 20_000)):
        for i in range(count):
            (folder := work / name / str(i % 10)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(rng.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(
                folder / f"{i}.bmp"
            )
    header("Images", "As float32, MiB", "unlearn, MiB", "audit, MiB")
    for name, count in (("small", 2000), ("large", 20_000)):
        shared = f"--weights cnn.safetensors --data {name} --forget ids.txt".split()
        shared += ["--model", f"{Path(__file__).resolve().with_name('cases.py')}:cnn"]
        (work / f"{name}.new").unlink(missing_ok=True)
        (work / f"{name}.new.record.json").unlink(missing_ok=True)
        tuning = f"unlearn --lr 0.01 --epochs 1 --remain-sample all --out {name}.new"
        peaks[name] = [
            _peak([*text.split(), *shared], work) for text in (tuning, "audit --test test")
        ]
        row(f"{count:,}", round(count * 3072 * 4 / 2**20), *peaks[name])
    verdict(
        "Under 10% more at ten times the images",
        max(np.divide(peaks["large"], peaks["small"])) < 1.1,
    )


def _peak(arguments: list[str], folder: Path) -> int:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "amun", *arguments], cwd=folder, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"amun {arguments[0]} failed")
    return round(usage.ru_maxrss / 1024)
