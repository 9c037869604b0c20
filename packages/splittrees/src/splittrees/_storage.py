"""The saved-model format, `splittrees/1`."""

from os import PathLike
from typing import Annotated, Any

import msgspec
import numpy as np

from assaykit import InputError, artifacts

from ._binarizer import Binarizer
from ._checks import MAX_DEPTH
from ._classifiers import METHODS
from ._columns import Column, Label
from ._model import Status, TreeModel
from ._tree import Leaf, Node, Op, Split, Test, Tree

FORMAT = "splittrees/1"
_MEMBER = "rashomon"
_LARGEST = float(np.finfo(np.float64).max)


class _SavedNode(msgspec.Struct):
    counts: list[Annotated[float, msgspec.Meta(ge=0)]] | None = None
    prediction: Label | None = None
    feature: int = -1
    name: str | None = None
    op: Op = "missing"
    value: Label | None = None
    true: "_SavedNode | None" = None
    false: "_SavedNode | None" = None


class _SavedModel(msgspec.Struct):
    method: str
    settings: dict[str, Any]
    columns: Annotated[list[Column], msgspec.Meta(min_length=1)]
    named: bool
    classes: Annotated[list[Label], msgspec.Meta(min_length=1)]
    objective: float
    lower_bound: float
    status: Status
    n_tests: int
    tree: _SavedNode


def save(model: TreeModel, path: str | PathLike[str]) -> None:
    tree = model._tree
    method = next((name for name, kind in METHODS.items() if isinstance(model, kind)), _MEMBER)
    settings = model.get_params(deep=False)
    if settings.get("binarizer") is not None:
        settings["binarizer"] = settings["binarizer"].get_params()
    if not isinstance(settings.get("class_weight"), str | None):  # JSON keys can only be text
        settings["class_weight"] = list(settings["class_weight"].items())
    content = {
        "method": method,
        "settings": settings,
        "columns": tree.columns,
        "named": tree.named,
        "classes": tree.classes,
        "objective": model.objective_,
        "lower_bound": model.lower_bound_,
        "status": model.status_,
        "n_tests": model.n_tests_,
        "tree": tree.to_dict(),
    }
    artifacts.save_json(path, FORMAT, content)


def load(path: str | PathLike[str]) -> TreeModel:
    """Read a tree written by `save` or `splittrees fit`. The file is data: nothing in it runs."""
    saved = artifacts.load_json(path, FORMAT, _SavedModel)
    try:
        model = _unfitted(saved.method, saved.settings)
        _check_names(saved)
        tests: list[Test] = []
        root = _node(saved, saved.tree, tests, depth=0)
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    model._adopt(
        Tree(root, tuple(tests), tuple(saved.columns), tuple(saved.classes), saved.named),
        np.array(saved.classes, object if isinstance(saved.classes[0], str) else None),
        objective=saved.objective,
        lower_bound=saved.lower_bound,
        status=saved.status,
        n_tests=saved.n_tests,
    )
    return model


def _unfitted(method: str, settings: dict[str, Any]) -> TreeModel:
    if method == _MEMBER:
        return TreeModel()
    if method not in METHODS:
        raise ValueError(f"unknown method {method!r}")
    if settings.get("binarizer") is not None:
        settings["binarizer"] = Binarizer(**settings["binarizer"])
    if isinstance(settings.get("class_weight"), list):
        settings["class_weight"] = dict(settings["class_weight"])
    if settings.get("max_memory_mb", 0) is None:  # JSON has no infinity
        settings["max_memory_mb"] = float("inf")
    return METHODS[method](**settings)


def _check_names(saved: _SavedModel) -> None:
    if len({type(label) for label in saved.classes}) > 1 or len(set(saved.classes)) < len(
        saved.classes
    ):
        raise ValueError("the classes repeat or differ in type")
    if len({column.name for column in saved.columns}) < len(saved.columns):
        raise ValueError("a column appears twice")


def _node(saved: _SavedModel, node: _SavedNode, tests: list[Test], depth: int) -> Node:
    if node.counts is not None:
        if len(node.counts) != len(saved.classes) or not 0 < sum(node.counts) < np.inf:
            raise ValueError("a leaf's counts do not fit the classes")
        leaf = Leaf(tuple(node.counts))
        if node.prediction != saved.classes[leaf.prediction]:
            raise ValueError(f"a leaf predicts {node.prediction!r} against its counts")
        return leaf
    if node.true is None or node.false is None:
        raise ValueError("a node has neither counts nor two children")
    if depth == MAX_DEPTH:
        raise ValueError(f"the tree is deeper than {MAX_DEPTH}")
    if not 0 <= node.feature < len(saved.columns) or saved.columns[node.feature].name != node.name:
        raise ValueError(f"a split names column {node.feature} as {node.name!r}")
    kind = saved.columns[node.feature].kind
    if node.op == "missing":
        fits = node.value is None
    elif node.op == "<=":
        fits = (
            kind == "number" and isinstance(node.value, int | float) and abs(node.value) <= _LARGEST
        )
    else:
        fits = kind != "number" and isinstance(node.value, str if kind == "text" else int | float)
    if not fits:
        raise ValueError(f"the test {node.op} {node.value!r} does not suit column {node.name!r}")
    position = len(tests)
    tests.append(Test(node.feature, node.op, node.value))
    true = _node(saved, node.true, tests, depth + 1)
    return Split(position, true, _node(saved, node.false, tests, depth + 1))
