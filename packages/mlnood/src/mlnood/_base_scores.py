"""The formulas of the base detectors. Every score is higher for more unusual inputs."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import entr, logsumexp, softmax

from assaykit.errors import InputError

from ._checks import Floats, Ints

State = Mapping[str, Floats]


@dataclass(frozen=True)
class Method:
    """`fit` is called with `fits_on` and the options; `score` with the state and `scores_on`."""

    score: Callable[..., Any]
    scores_on: tuple[str, ...] = ("logits",)
    fit: Callable[..., State] | None = None
    fits_on: tuple[str, ...] = ()
    options: Mapping[str, float | None] = field(default_factory=dict)


def _msp(_: State, logits: Floats) -> Any:
    return -softmax(logits, axis=1).max(axis=1)


def _energy(logits: Floats) -> Any:
    return -logsumexp(logits, axis=1)


def _last_layer(state: State, features: Floats) -> Floats:
    return features @ state["weight"].T + state["bias"]


def _fit_mahalanobis(features: Floats, y: Ints) -> State:
    from sklearn.covariance import ledoit_wolf

    classes, which = np.unique(y, return_inverse=True)
    means = np.stack([features[which == label].mean(axis=0) for label in range(len(classes))])
    variances, axes = np.linalg.eigh(ledoit_wolf(features - means[which], assume_centered=True)[0])
    if variances[0] <= 1e-15 * variances[-1]:
        raise InputError("mahalanobis needs features that vary within the classes")
    centre, whiten = features.mean(axis=0), axes / np.sqrt(variances)
    return {"centre": centre, "whiten": whiten, "means": (means - centre) @ whiten}


def _mahalanobis(state: State, features: Floats) -> Any:
    white, means = (features - state["centre"]) @ state["whiten"], state["means"]
    return (white**2).sum(axis=1) + ((means**2).sum(axis=1) - 2 * white @ means.T).min(axis=1)


def _unit(features: Floats) -> Floats:
    return np.asarray(features / np.maximum(np.linalg.norm(features, axis=1)[:, None], 1e-300))


def _fit_knn(features: Floats, k: int) -> State:
    if k > len(features):
        raise InputError(f"knn with k={k} needs at least {k} training rows, not {len(features)}")
    return {"bank": _unit(features), "k": np.array(float(k))}


def _knn(state: State, features: Floats) -> Any:
    from sklearn.neighbors import NearestNeighbors

    index = NearestNeighbors(n_neighbors=int(state["k"]), algorithm="brute").fit(state["bank"])
    return index.kneighbors(_unit(features))[0][:, -1]


def _fit_vim(features: Floats, weight: Floats, bias: Floats, d: int | None) -> State:
    width = features.shape[1]
    d = width // 2 if d is None else d
    shift = np.linalg.pinv(weight) @ bias
    shifted = features + shift
    moments, axes = np.linalg.eigh(shifted.T @ shifted / len(shifted))
    if d >= (rank := int((moments > 1e-12 * moments[-1]).sum())):
        raise InputError(f"vim needs d below the rank of the features, {rank}, not {d}")
    state = {"weight": weight, "bias": bias, "shift": shift, "rest": axes[:, : width - d].copy()}
    residual = np.linalg.norm(shifted @ state["rest"], axis=1).mean()
    return {**state, "alpha": np.array(_last_layer(state, features).max(axis=1).mean() / residual)}


def _vim(state: State, features: Floats) -> Any:
    residuals = np.linalg.norm((features + state["shift"]) @ state["rest"], axis=1)
    return state["alpha"] * residuals + _energy(_last_layer(state, features))


def _fit_react(features: Floats, weight: Floats, bias: Floats, percentile: float) -> State:
    return {"weight": weight, "bias": bias, "cap": np.array(np.percentile(features, percentile))}


def _react(state: State, features: Floats) -> Any:
    return _energy(_last_layer(state, np.minimum(features, state["cap"])))


def _fit_dice(features: Floats, weight: Floats, bias: Floats, p: float) -> State:
    order = np.argsort(weight * features.mean(axis=0), axis=None, kind="stable")
    pruned = weight.copy()
    pruned.flat[order[: round(p * weight.size)]] = 0
    return {"weight": pruned, "bias": bias}


def _dice(state: State, features: Floats) -> Any:
    return _energy(_last_layer(state, features))


def _fit_she(logits: Floats, features: Floats, y: Ints) -> State:
    n_classes = logits.shape[1]
    if y.dtype.kind not in "iu" or not 0 <= y.min() <= y.max() < n_classes:
        raise InputError(f"she needs y as indices of the logits, 0 to {n_classes - 1}")
    right = logits.argmax(axis=1) == y
    sums, counts = np.zeros((n_classes, features.shape[1])), np.bincount(y[right], None, n_classes)
    np.add.at(sums, y[right], features[right])
    if not counts.all():
        message = f"no training row of class {counts.argmin()} is classified correctly"
        warnings.warn(f"{message}: she scores inputs predicted as that class 0", stacklevel=3)
    return {"means": sums / np.maximum(counts, 1)[:, None]}


def _she(state: State, logits: Floats, features: Floats) -> Any:
    return -(features * state["means"][logits.argmax(axis=1)]).sum(axis=1)


_FEATURES, _LAST_LAYER = ("features",), ("features", "weight", "bias")

METHODS = {
    "msp": Method(_msp),
    "maxlogit": Method(lambda _, logits: -logits.max(axis=1)),
    "energy": Method(lambda _, logits: _energy(logits)),
    "entropy": Method(lambda _, logits: entr(softmax(logits, axis=1)).sum(axis=1)),
    "ensemble": Method(_msp),  # averaged over the predictors by BaseDetector.score
    "mahalanobis": Method(_mahalanobis, _FEATURES, _fit_mahalanobis, ("features", "y")),
    "knn": Method(_knn, _FEATURES, _fit_knn, _FEATURES, {"k": 10}),
    "vim": Method(_vim, _FEATURES, _fit_vim, _LAST_LAYER, {"d": None}),
    "react": Method(_react, _FEATURES, _fit_react, _LAST_LAYER, {"percentile": 90.0}),
    "dice": Method(_dice, _FEATURES, _fit_dice, _LAST_LAYER, {"p": 0.7}),
    "she": Method(_she, ("logits", "features"), _fit_she, ("logits", "features", "y")),
}
