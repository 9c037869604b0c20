"""A plan, published before the analysis, and a run's departures from it."""

import hashlib
import json
import re
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from assaykit import InputError, artifacts

FORMAT = "xhack.plan/1"

_LIBRARIES = ("assaykit-xhack", "numpy", "optuna", "scikit-learn", "shap")
_HASHED = {"data": "the table's values or columns", "split": "the rows of the split"}


class Plan(msgspec.Struct, frozen=True):
    settings: dict[str, Any]
    n_trials: int
    claims: list[str]
    versions: dict[str, str]


def versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


def save(plan: Plan, path: str | PathLike[str]) -> str:
    """The file's SHA-256. A plan may be published already, so another never replaces it."""
    text = artifacts.to_json({"format": FORMAT, **msgspec.structs.asdict(plan)}) + "\n"
    if Path(path).is_file() and Path(path).read_bytes() not in (b"", text.encode()):
        raise InputError(f"{path} exists, and a plan replaces no other file: choose another name")
    artifacts.write_text(path, text)
    return hashlib.sha256(text.encode()).hexdigest()


def load(path: str | PathLike[str]) -> Plan:
    return artifacts.load_json(path, FORMAT, Plan)


def departures(planned: Plan, actual: Plan, n_searched: int) -> list[str]:
    found = differences(planned.settings, actual.settings)
    found += differences({"n_trials": planned.n_trials}, {"n_trials": actual.n_trials})
    if n_searched:
        found.append(f"searches tried {n_searched:,} more pipelines")
    found += [
        f"the claim {c!r} is not in the plan" for c in actual.claims if c not in planned.claims
    ]
    return found + differences(planned.versions, actual.versions)


def differences(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    return [
        f"{_HASHED[name]} differ"
        if name in _HASHED
        else f"{name} was {_shown(before.get(name))} and is now {_shown(now.get(name))}"
        for name in before | now
        if before.get(name) != now.get(name)
    ]


def fingerprint(*things: Any) -> str:
    """Of estimators, by all their settings, and of arrays, by their values."""
    return hashlib.sha256(json.dumps([_settings(t) for t in things]).encode()).hexdigest()[:16]


def _settings(thing: Any) -> Any:
    if isinstance(thing, np.ndarray):
        return _settings(thing.tolist())
    if isinstance(thing, list | tuple):
        return [_settings(item) for item in thing]
    if isinstance(thing, dict):
        return {str(key): _settings(item) for key, item in thing.items()}
    if isinstance(thing, float):
        return f"{thing:.5g}"
    if hasattr(thing, "get_params") and not isinstance(thing, type):
        chosen = {k: v for k, v in thing.get_params(deep=False).items() if k != "n_jobs"}
        return [type(thing).__name__, _settings(chosen)]
    return described(thing)


def described(thing: object) -> str:
    """Without addresses, which differ from run to run."""
    return thing if isinstance(thing, str) else re.sub(r" at 0x[0-9a-fA-F]+", "", repr(thing))


def _shown(setting: object) -> str:
    return f"{setting!r:.80}"
