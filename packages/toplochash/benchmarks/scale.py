"""Thousands of receipts and long streams, on a small random model: what grows with their number."""

import json
import tempfile
import threading
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np
import psutil
import torch
import transformers
from showing import table

import toplochash
from benchmarking import verdict
from toplochash._lm import controls
from toplochash._lm.forward import Runner

PROVIDERS, CHEAT, PER_PROVIDER = "abcde", "d", 400
SHAPE = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2, "vocab_size": 512}


def write_receipts(model, path: Path) -> None:
    """Prompts of 5 to 200 tokens. One provider in five serves int4 weights."""
    rng, lines = np.random.default_rng(0), []
    for provider in PROVIDERS:
        alter = controls.int4 if provider == CHEAT else lambda weight: weight
        lengths = np.sort(rng.integers(5, 201, PER_PROVIDER))
        with controls.altered_weights(Runner(model), alter, keep=True):
            for batch in lengths.reshape(-1, 100):
                prompts = [rng.integers(3, 512, n).tolist() for n in batch]
                for receipt in toplochash.generate(model, prompts, max_new_tokens=16, seed=0):
                    labels = {"provider": provider, "request_id": str(len(lines))}
                    lines.append(json.dumps(receipt.to_dict() | labels) + "\n")
    path.write_text("".join(rng.permutation(np.array(lines, object))))


def measured(call: Callable[[], object]) -> tuple[object, float, float]:
    """Its result, seconds, and the most resident MiB seen while it ran."""
    process, done, sizes = psutil.Process(), threading.Event(), []

    def watch() -> None:
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    watcher, started = threading.Thread(target=watch), perf_counter()
    watcher.start()
    result = call()
    done.set()
    watcher.join()
    return result, perf_counter() - started, max(sizes) / 2**20


def stream_peak(n_rows: int) -> float:
    """KiB."""
    row = np.random.default_rng(0).standard_normal(4096).astype(np.float16)
    tracemalloc.start()
    stream = toplochash.ProofStream()
    for _ in range(n_rows):
        stream.add(row)
    stream.finish()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**10


def run() -> None:
    torch.manual_seed(0)
    config = transformers.LlamaConfig(num_attention_heads=4, **SHAPE)
    model = transformers.LlamaForCausalLM(config).bfloat16().eval()
    with tempfile.TemporaryDirectory() as folder:
        whole, part = Path(folder, "all.jsonl"), Path(folder, "part.jsonl")
        write_receipts(model, whole)
        first = whole.read_text().splitlines(keepends=True)[:200]
        part.write_text("".join(first))
        # Fixed limits, a few times the differences between honest runs of so small a model.
        profile = toplochash.Profile("", "bfloat16", toplochash.Limits(16, 1.5, 2))

        def in_batches(path: Path) -> object:
            return toplochash.judge_providers(toplochash.verify_many(model, path, profile))

        def singly() -> object:
            return sum(toplochash.verify(model, json.loads(line), profile).ok for line in first)

        runs = [
            ("`verify`, one at a time", len(first), *measured(singly)),
            ("`verify_many`", len(first), *measured(lambda: in_batches(part))),
            ("`verify_many`", len(PROVIDERS) * PER_PROVIDER, *measured(lambda: in_batches(whole))),
        ]
    table(
        ["Run", "Receipts", "Receipts a second", "Peak resident MiB"],
        ([name, n, f"{n / seconds:.0f}", f"{peak:.0f}"] for name, n, _, seconds, peak in runs),
    )
    providers = runs[-1][2]
    print("\n" + ", ".join(f"{p.provider} {p.verdict} ({p.rejected} rejected)" for p in providers))
    failed = [p.provider for p in providers if p.verdict == "failed"]
    verdict("the cheating provider is named, and no other", failed == [CHEAT])
    verdict("ten times the receipts need under 32 MiB more", runs[2][-1] - runs[1][-1] < 32)
    stream_peak(32)  # loads the kernels
    short, long = stream_peak(64), stream_peak(8192)
    print(
        f"\nA stream of 256 KiB blocks peaks at {short:.0f} KiB for 64 rows, {long:.0f} for 8,192"
    )
    verdict("a stream holds one block, and its copy while it is hashed", long < 3 * 256)
