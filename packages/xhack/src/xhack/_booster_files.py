"""What XGBoost's and LightGBM's own model files hold: the trees, their inputs and some settings."""

import json
from dataclasses import dataclass
from itertools import pairwise
from os import PathLike
from pathlib import Path
from statistics import median
from typing import Any

from assaykit.errors import InputError, require_extra

MAX_BYTES = 2**29

_TASKS = {
    "classification": (
        "binary:logistic",
        "multi:softprob",
        "multi:softmax",
        "binary",
        "multiclass",
    ),
    "regression": ("reg:", "count:", "regression", "huber", "fair", "poisson", "gamma", "tweedie"),
}
_LIGHTGBM_VARIED = {
    "learning_rate": "learning_rate",
    "max_depth": "max_depth",
    "num_leaves": "num_leaves",
    "min_child_samples": "min_data_in_leaf",
    "subsample": "bagging_fraction",
    "colsample_bytree": "feature_fraction",
    "reg_lambda": "lambda_l2",
}
# A list of those to keep: others name files and hosts, which a stranger's model must not choose.
_LIGHTGBM_KEPT = (
    *("boosting", "objective", "num_class", "bagging_freq", "lambda_l1", "min_gain_to_split"),
    *("min_sum_hessian_in_leaf", "is_unbalance", "scale_pos_weight", "monotone_constraints"),
    *("max_bin", "extra_trees", "cat_l2", "cat_smooth", "min_data_per_group", "alpha"),
)


@dataclass(frozen=True)
class BoosterFile:
    """`categories` has an entry for each categorical input: its values, or `None` if unrecorded."""

    library: str
    booster: Any
    n_inputs: int
    names: list[str] | None
    categories: dict[int, list[Any] | None]
    n_classes: int  # 0 for regression
    varied: dict[str, Any]
    fixed: dict[str, Any]


def read(path: str | PathLike[str]) -> BoosterFile:
    try:
        with Path(path).open("rb") as file:
            raw = file.read(MAX_BYTES + 1).removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB")
    is_lightgbm = raw.startswith((b"tree\n", b"tree\r\n"))
    if not is_lightgbm and not (raw.lstrip().startswith(b"{") and b"learner" in raw):
        kind = "a pickle, which could run code" if raw.startswith(b"\x80") else "no model file"
        raise InputError(f"{path} is {kind}: ask for XGBoost's or LightGBM's `save_model` file")
    require_extra("xhack", "boosters", "lightgbm" if is_lightgbm else "xgboost")
    try:
        return _lightgbm(raw) if is_lightgbm else _xgboost(raw)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception:  # each library has its own errors, with pages of native stack in them
        raise InputError(f"{path} is damaged, or from a version that cannot be read") from None


def _n_classes(objective: str, stated: int) -> int:
    if objective in _TASKS["classification"]:
        return max(2, stated)
    if objective.startswith(_TASKS["regression"]):
        return 0
    raise InputError(
        f"its objective, {objective!r:.40}, gives neither probabilities nor a quantity"
    )


def _lightgbm(raw: bytes) -> BoosterFile:
    import lightgbm

    text = raw.decode().replace("\r\n", "\n")
    if "\nend of trees" not in text:  # LightGBM would end the process
        raise InputError("it is cut short")
    booster = lightgbm.Booster(model_str=text)
    settings, names = booster.params, booster.feature_name()
    inputs = sorted(settings.get("categorical_feature") or [])
    recorded: list[Any] = booster.pandas_categorical or []
    if recorded and len(recorded) != len(inputs):
        raise InputError("its categories cannot be matched to its columns")
    varied = {ours: settings[theirs] for ours, theirs in _LIGHTGBM_VARIED.items()}
    return BoosterFile(
        "lightgbm",
        booster,
        len(names),
        None if names[0] == "Column_0" else names,
        dict(zip(inputs, recorded or [None] * len(inputs), strict=True)),
        _n_classes(settings["objective"], settings["num_class"]),
        {**varied, "n_estimators": booster.current_iteration()},
        {name: settings[name] for name in _LIGHTGBM_KEPT if name in settings},
    )


def _xgboost(raw: bytes) -> BoosterFile:
    import xgboost

    booster = xgboost.Booster(model_file=bytearray(raw))
    if (best := booster.attr("best_iteration")) is not None:  # as XGBClassifier predicts
        booster = booster[: int(best) + 1]
    learner = json.loads(booster.save_raw("json"))["learner"]
    if (
        learner["gradient_booster"]["name"] != "gbtree"
        or learner["learner_model_param"]["num_target"] != "1"
    ):
        raise InputError("only tree boosters with one target are read")
    model, objective = learner["gradient_booster"]["model"], learner["objective"]
    n_classes = _n_classes(objective["name"], int(learner["learner_model_param"]["num_class"]))
    recorded = model.get("cats", {}).get("enc") or [{}] * booster.num_features()
    fixed = {"objective": objective["name"], **objective.get("reg_loss_param", {})}
    if objective["name"].startswith("multi:"):
        fixed = {"objective": "multi:softprob", "num_class": n_classes}
    return BoosterFile(
        "xgboost",
        booster,
        booster.num_features(),
        list(booster.feature_names or []) or None,
        {i: _categories(recorded[i]) for i, t in enumerate(learner["feature_types"]) if t == "c"},
        n_classes,
        {
            "n_estimators": booster.num_boosted_rounds(),
            "max_depth": max(1, *map(_depth, model["trees"])),
            "learning_rate": _learning_rate(model["trees"]),
            "min_child_weight": 1.0,
            "reg_lambda": 1.0,
        },
        fixed,
    )


def _categories(encoded: dict[str, Any]) -> list[Any] | None:
    if not encoded.get("offsets"):
        return encoded.get("values") or None
    text, offsets = bytes(byte % 256 for byte in encoded["values"]), encoded["offsets"]
    return [text[start:end].decode() for start, end in pairwise(offsets)]


def _depth(tree: dict[str, Any]) -> int:
    level, depth = [0], -1
    while level:
        children = (
            tree[side][node] for node in level for side in ("left_children", "right_children")
        )
        level, depth = [child for child in children if child > 0], depth + 1
        if depth > len(tree["left_children"]) or len(level) > len(tree["left_children"]):
            raise InputError("one of its trees has a loop")
    return depth


def _learning_rate(trees: list[dict[str, Any]]) -> float:
    """The file omits it, but leaves are scaled by it and their parents are not.

    A node's gradient is -weight * (hessian + 1) at the default penalty, and is its children's sum.
    """
    rates = []
    for tree in trees[:20]:
        left, hessian = tree["left_children"], tree["sum_hessian"]
        for node, pair in enumerate(zip(left, tree["right_children"], strict=True)):
            parent = tree["base_weights"][node] * (hessian[node] + 1)
            if pair[0] > 0 and all(left[child] < 0 for child in pair) and abs(parent) > 1e-3:
                leaves = sum(tree["split_conditions"][c] * (hessian[c] + 1) for c in pair)
                rates.append(leaves / parent)
    rate = round(median(rates), 4) if rates else 0
    return rate if 0 < rate <= 1 else 0.3
