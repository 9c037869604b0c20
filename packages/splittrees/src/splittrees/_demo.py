"""The four methods and a Rashomon set on scikit-learn's breast cancer table."""

from dataclasses import dataclass

from sklearn.datasets import load_breast_cancer

from ._classifiers import METHODS
from ._holdout import Evaluation, evaluate, held_out_rows
from ._rashomon import RashomonSet

DEPTH = 4
REGULARIZATION = 0.005


@dataclass(frozen=True)
class Demo:
    methods: dict[str, Evaluation]
    rashomon: RashomonSet


def run_demo(seed: int) -> Demo:
    data = load_breast_cancer(as_frame=True)
    X, y = data.data, data.target_names[data.target]
    held = held_out_rows(y, 0.2, seed)
    methods = {
        name: evaluate(method(max_depth=DEPTH, regularization=REGULARIZATION), X, y, held)
        for name, method in METHODS.items()
    }
    rashomon = RashomonSet(max_depth=DEPTH, regularization=REGULARIZATION)
    return Demo(methods, rashomon.fit(X[~held], y[~held]))
