from types import SimpleNamespace

import numpy as np
import pytest

import mlnood


@pytest.fixture
def signs():
    """Made-up predictions: a tenth of the known rows are wrong, and outliers are random."""
    concepts = {"class": ["stop", "yield", "go"], "color": ["red", "blue"], "round": 2}
    rules = [
        "class=stop -> color=red and not round",
        "class=yield -> color=red and round",
        "class=go -> color=blue and round",
    ]
    rng = np.random.default_rng(0)

    def draw(n, wrong=0.1):
        z = np.array([[0, 0, 0], [1, 0, 1], [2, 1, 1]])[rng.integers(3, size=n)]
        z = np.where(rng.random((n, 1)) < wrong, rng.integers([3, 2, 2], size=(n, 3)), z)
        return z, rng.normal(wrong, size=n)

    detector = mlnood.Detector(rules, concepts).fit(*draw(600))
    return SimpleNamespace(rules=rules, concepts=concepts, draw=draw, detector=detector)
