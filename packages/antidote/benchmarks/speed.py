"""What a mask costs, beside a forward pass over the same examples."""

import resource
import subprocess
import sys

import torch

import antidote
from assaykit.lm import models, tokens, train
from benchmarking import header, race, row, verdict
from tiny_models import REAL_MODEL, tiny_model, tiny_tokenizer


def examples(n, words=8):
    return [
        {"prompt": f"Question {i}:" + " why" * words, "response": "Because" + " so" * (i % 16)}
        for i in range(n)
    ]


def adapted(model):
    modules = ["q_proj", "k_proj", "v_proj"]
    settings = {"target_modules": modules, "init_lora_weights": False}
    return train.add_lora(model, rank=32, alpha=32, **settings).eval()


def mask():
    model, tokenizer = models.load(REAL_MODEL, device="cpu")
    data = examples(24)
    rows = [tokens.encode_example(tokenizer, *example.values()).ids for example in data]
    groups = tokens.batches_by_length(list(map(len, rows)), 8)
    batches = [tokens.pad([rows[i] for i in group], side="right") for group in groups]

    @torch.no_grad()
    def forward(module):
        for batch in batches:
            module(**batch, use_cache=False)

    print(f"\n{len(rows)} examples, {sum(map(len, rows))} tokens")
    header("Fine-tune", "Forward pass, s", "Mask, in passes", "In passes without the head")
    worst = 0
    for name in ("full", "LoRA"):
        subject = adapted(model) if name == "LoRA" else model
        runs = {
            "whole": lambda subject=subject: forward(subject),
            "blocks": lambda: forward(model.model),
            "mask": lambda subject=subject: antidote.compute_mask(subject, tokenizer, data),
        }
        took = race(runs, rounds=3)
        row(name, took["whole"], took["mask"] / took["whole"], took["mask"] / took["blocks"])
        worst = max(worst, took["mask"] / took["whole"])
    verdict("a mask costs at most 1.3 forward passes", worst <= 1.3)


def memory():
    """In a new process, and on a small random model: loading a real one would set the peak."""
    run = subprocess.run([sys.executable, __file__], capture_output=True, check=True)
    few, many, hoarding = map(int, run.stdout.split())
    header("Examples", "Peak memory, MiB")
    row(50, few)
    row(1000, many)
    row("1000, with a hook that keeps one layer's inputs", hoarding)
    verdict("memory grows by under 2% at 20 times the examples", many < 1.02 * few < hoarding)


if __name__ == "__main__":
    model, kept = tiny_model(hidden_size=128), []
    tuned = adapted(model)
    for n, hoards in ((50, False), (1000, False), (1000, True)):
        if hoards:
            model.model.layers[1].mlp.register_forward_pre_hook(lambda _, x: kept.append(x))
        antidote.compute_mask(tuned, tiny_tokenizer(), examples(n))
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
