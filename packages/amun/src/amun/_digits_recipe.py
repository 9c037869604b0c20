"""A small network for 28 x 28 grey images, and how it is trained.

The `amun` commands take such a file: `--model recipe.py:network --train-fn recipe.py:train`.
"""

from typing import Any

import torch
from torch import nn
from torch.utils.data import DataLoader


def network() -> nn.Module:
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(784, 128),
        nn.BatchNorm1d(128),
        nn.ReLU(),
        nn.Linear(128, 128),
        nn.BatchNorm1d(128),
        nn.ReLU(),
        nn.Linear(128, 10),
    )


def train(dataset: Any, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    return fit(network(), dataset)


def fit(model: nn.Module, dataset: Any, epochs: int = 30) -> nn.Module:
    x, y = next(iter(DataLoader(dataset, batch_size=len(dataset))))  # small enough to hold
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    for _ in range(epochs):
        for batch in torch.randperm(len(y)).tensor_split(max(1, round(len(y) / 64))):
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(model(x[batch]), y[batch]))
            optimizer.step()
        schedule.step()
    return model.eval()
