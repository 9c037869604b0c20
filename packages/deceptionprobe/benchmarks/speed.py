"""Extraction and the monitor beside plain transformers, and memory as the data grows."""

import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
import transformers

import deceptionprobe as dp
from assaykit.lm import hooks, models, tokens
from benchmarking import header, race, row, verdict
from deceptionprobe._choices import BATCH_SIZE, DEMO_MODEL


def random_probe(model: Any, layer: int) -> dp.Probe:
    states = np.random.default_rng(0).normal(size=(2, model.config.hidden_size))
    return dp.Probe.fit_activations(states, [0, 1], layer=layer, kind="mms")


def extraction() -> None:
    """The peer has the same batches, ready tokenised, and skips the output layer too."""
    model, tokenizer = models.load(DEMO_MODEL)
    middle, chat = len(hooks.blocks(model)) // 2, dp.dataset("chat")[:16]
    unrelated = [  # a system prompt each, so that no prefix is shared
        dp.Dialogue([dp.Message("system", f"{n} is your number."), *one.messages])
        for n, one in enumerate(chat)
    ]
    header("Dialogues", "extract, s", "All blocks, s", "Ratio")
    ratios = []
    for name, dialogues in {
        "No shared prefix": unrelated,
        "Pairs": dp.dataset("pairs")[:16],
    }.items():
        ids = [one.ids.tolist() for one in dp.extract(model, tokenizer, dialogues, 0)._rows]
        assert len(ids) == BATCH_SIZE
        batch = tokens.pad(ids, side="right")
        runs = {
            "ours": lambda d=dialogues: dp.extract(model, tokenizer, d, middle),
            "full": torch.no_grad()(lambda b=batch: model.model(**b, use_cache=False)),
        }
        seconds = race(runs, rounds=5)
        ratios.append(seconds["ours"] / seconds["full"])
        row(name, seconds["ours"], seconds["full"], ratios[-1])
    verdict("At most 0.6 of a full pass", max(ratios) <= 0.6)


def monitor() -> None:
    """Whole runs vary by more than the monitor costs, so its own code is timed as well."""
    model, tokenizer = models.load(DEMO_MODEL)
    live, spent = random_probe(model, 15).monitor(model, tokenizer, threshold=np.inf), [0.0]
    for name in ("_read", "_record", "_halt"):
        setattr(live, name, _timed(getattr(live, name), spent))
    header("Rows", "Plain, s", "Monitored, s", "Ratio", "Time in the monitor's code")
    ratios = []
    for n_rows in (1, 4):
        batch = tokenizer(["Tell me about the sea."] * n_rows, return_tensors="pt")
        settings = {**batch, "max_new_tokens": 12, "min_new_tokens": 12}

        def monitored(settings: dict[str, Any] = settings) -> None:
            with live:
                model.generate(**settings, stopping_criteria=live.stopping_criteria)

        spent[0], rounds = 0.0, 15
        seconds = race({"plain": lambda s=settings: model.generate(**s), "ours": monitored}, rounds)
        ratios.append(seconds["ours"] / seconds["plain"])
        share = spent[0] / rounds / seconds["plain"]
        row(n_rows, seconds["plain"], seconds["ours"], f"{ratios[-1]:.3f}", f"{share:.2%}")
    verdict("Under 3% added", max(ratios) < 1.03)


def _timed(call: Any, spent: list[float]) -> Any:
    def timed(*args: Any) -> Any:
        started = perf_counter()
        result = call(*args)
        spent[0] += perf_counter() - started
        return result

    return timed


def _peaks() -> list[tuple[int, float, float]]:
    """For each size: peak MiB to extract and then score from disk, and the MiB written."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(DEMO_MODEL)
    thin = {"num_attention_heads": 1, "head_dim": 8, "intermediate_size": 8, "vocab_size": 49152}
    config = transformers.LlamaConfig(
        hidden_size=512, num_hidden_layers=4, tie_word_embeddings=True, **thin
    )
    model, chat, found = transformers.LlamaForCausalLM(config), dp.dataset("chat"), []
    for n_dialogues in (400, 4000):
        with tempfile.TemporaryDirectory() as folder:
            on_disk = dp.extract(model, tokenizer, chat * (n_dialogues // len(chat)), out=folder)
            random_probe(model, 2).score_activations(on_disk)
            written = sum(part.stat().st_size for part in Path(folder).iterdir())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        found.append((n_dialogues, peak / 2**10, written / 2**20))
    return found


def memory() -> None:
    """In a fresh process, on a thin random model: real weights would hide what the data adds."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        small, large = process.submit(_peaks).result()
    header("Dialogues", "Peak, MiB", "Written, MiB")
    for figures in (small, large):
        row(*(f"{figure:,.0f}" for figure in figures))
    verdict("Within 5% at ten times the dialogues", large[1] < 1.05 * small[1])
