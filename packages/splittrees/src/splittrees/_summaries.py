"""The commands' results as rows of text, for the terminal and the HTML page alike."""

from collections.abc import Mapping

import pandas as pd

from ._export import plain
from ._holdout import Evaluation
from ._model import TreeModel
from ._rashomon import RashomonSet

Rows = list[list[str]]

_STATUS = {
    "optimal": "proved best over these tests",
    "heuristic": "not proved best",
    "time_limit": "stopped at the time limit",
    "memory_limit": "stopped at the memory limit",
}


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def model_facts(model: TreeModel) -> Rows:
    leaves = "1 leaf" if model.n_leaves_ == 1 else f"{model.n_leaves_} leaves"
    return [
        ["tree", f"{leaves}, depth {model.depth_}, from {model.n_tests_} tests"],
        ["objective", f"{model.objective_:.5f} ({_STATUS[model.status_]})"],
    ]


def fit_facts(result: Evaluation) -> Rows:
    accuracy, where = f"{_share(result.train_accuracy)} in training", "in training"
    if result.n_test:
        accuracy += f", {_share(result.test_accuracy)} on {result.n_test:,} held-out rows"
        where = "held out"
    recall = ", ".join(f"{plain(label)} {_share(value)}" for label, value in result.recall.items())
    return [
        *model_facts(result.model),
        ["accuracy", accuracy],
        ["by class", f"{recall} ({where})"],
        ["fitted in", f"{result.seconds:.2f} s"],
    ]


def leak_hint(result: Evaluation) -> str | None:
    """A perfect stump usually means that a column was derived from the target."""
    perfect = result.train_accuracy == 1 and result.test_accuracy in (1, None)
    if not perfect or result.model.depth_ != 1:
        return None
    name = result.model.to_dict()["name"]
    return f"column {name!r} alone predicts every row: if it gives the target away, --drop it"


def rashomon_sentence(trees: RashomonSet) -> str:
    margin = f"{trees.epsilon_:g}" if trees.additive else f"{100 * trees.epsilon_:g}%"
    scope = "" if trees.status_ == "optimal" else " (there may be more)"
    subject = "1 tree has" if trees.count_ == 1 else f"{trees.count_:,} trees have"
    return f"{subject} an objective within {margin} of the best, {trees[0].objective_:.5f}{scope}."


def importance_rows(importance: pd.DataFrame) -> Rows:
    """A header, then the columns that some tree relies on, most important first."""
    used = importance[(importance != 0).any(axis=1)].sort_values(
        "mean", ascending=False, kind="stable"
    )
    body = [[plain(name), *(f"{value:.4f}" for value in row)] for name, row in used.iterrows()]
    return [["column", "min", "mean", "max"], *body]


def method_rows(methods: Mapping[str, Evaluation]) -> Rows:
    body = [
        [
            name,
            f"{e.model.objective_:.4f}",
            str(e.model.n_leaves_),
            _share(e.test_accuracy),
            f"{e.seconds:.3f}",
        ]
        for name, e in methods.items()
    ]
    return [["method", "objective", "leaves", "held-out accuracy", "seconds"], *body]


def paragraphs(*texts: str) -> str:
    return "\n\n".join(texts)
