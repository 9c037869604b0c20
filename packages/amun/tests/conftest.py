"""A tiny network that has memorised noisy 6 x 6 images, with its rows and references."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_model

import amun
from assaykit import stats
from assaykit.cli import load_callable

RECIPE = Path(__file__).with_name("recipe.py")
NAMES = ("ant", "bee", "cat", "dog")


@pytest.fixture(autouse=True)
def few_draws(request, monkeypatch):
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(stats, "N_DRAWS", 200)


def images(n, seed):
    """A faint pattern for each class under much noise, so that fitting means memorising."""
    patterns, rng = np.random.default_rng(0).normal(size=(4, 3, 6, 6)), np.random.default_rng(seed)
    y = np.sort(np.arange(n) % 4)
    x = 128 + 7 * patterns[y] + 35 * rng.normal(size=(n, 3, 6, 6))
    return torch.tensor(x.clip(0, 255).astype(np.uint8)), torch.tensor(y)


@pytest.fixture(scope="session")
def world():
    train_fn, network = (load_callable(f"{RECIPE}:{name}") for name in ("train", "network"))
    train, test, holdout = images(400, 1), images(400, 2), images(300, 3)
    ids = list(range(0, 400, 4))
    forget, remain = amun.Rows(train).split(ids)
    return SimpleNamespace(
        train=train,
        test=test,
        holdout=holdout,
        ids=ids,
        forget=forget,
        remain=remain,
        recipe=RECIPE,
        train_fn=train_fn,
        network=network,
        model=train_fn(amun.Rows(train), 0),
        retrained=train_fn(remain, 1),
        references=amun.train_references(train_fn, amun.Rows(train) + test, n=4),
    )


@pytest.fixture(scope="session")
def files(world, tmp_path_factory):
    """The same world on disk, as arrays and as image folders. Do not write here."""
    root = tmp_path_factory.mktemp("files")
    for name in ("train", "test", "holdout"):
        x, y = (tensor.numpy() for tensor in getattr(world, name))
        np.savez(root / f"{name}.npz", x=x, y=y)
        for row, (pixels, label) in enumerate(zip(x, y, strict=True)):
            (folder := root / name / NAMES[label]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.transpose(1, 2, 0)).save(folder / f"{row:03}.png")
    owners = [f"{NAMES[row // 100]}/{row:03}.png,u{row % 80}\n" for row in range(400)]
    (root / "users.csv").write_text("path,user\n" + "".join(owners))
    (root / "users.txt").write_text("".join(f"u{user}\n" for user in range(0, 80, 4)))
    (root / "ids.txt").write_text("".join(f"{row}\n" for row in world.ids))
    save_model(world.model, root / "model.safetensors")
    save_model(world.retrained, root / "retrained.safetensors")
    world.references.save(root / "references.safetensors")
    return root


@pytest.fixture
def same():
    def equal_weights(first, second):
        pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
        return all(torch.equal(a, b) for a, b in pairs)

    return equal_weights
