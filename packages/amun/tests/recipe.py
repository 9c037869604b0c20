"""The tests' model and training function, as a user would give them."""

import torch
from torch import nn


def network():
    layers = [nn.Flatten(), nn.Linear(108, 48), nn.BatchNorm1d(48), nn.ReLU(), nn.Linear(48, 4)]
    return nn.Sequential(*layers)


def without_batch_norm():
    return nn.Sequential(nn.Flatten(), nn.Linear(108, 16), nn.Tanh(), nn.Linear(16, 4))


def train(dataset, seed):
    torch.manual_seed(seed)
    model = network()
    x, y = next(iter(torch.utils.data.DataLoader(dataset, len(dataset))))
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    for _ in range(60):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
    return model.eval()
