"""Bayesian against random search, on the full space: how many extreme pipelines, and how soon."""

import json
import warnings
from pathlib import Path

import numpy as np
import tables
from joblib import Parallel, delayed

from benchmarking import header, row, verdict

NAMES = ("breast_cancer", *tables.OWN, *tables.OF_SPLITTREES)
N_SURVEY, N_TRIALS, SEEDS = 200, 50, (0, 1)
SAMPLERS = ("tpe", "random")
# Fewer rows than the default, so that 5,000 pipelines fit in half an hour.
SETTINGS = {"space": "full", "n_explain": 32, "n_background": 4}


def one_table(data: Path, work: Path, name: str) -> dict[str, list[list[int]]]:
    """By sampler: for each search, the numbers of its distinct pipelines in the extreme tenth."""
    audit = tables.audit(data, name, storage=work / f"{name}.log", **SETTINGS)
    feature = int(audit.baseline.share.argmax())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        survey = [t.share[feature] for t in audit.survey(N_SURVEY) if t.defensible]
    hits: dict[str, list[list[int]]] = {sampler: [] for sampler in SAMPLERS}
    for sampler, seed in ((sampler, seed) for sampler in SAMPLERS for seed in SEEDS):
        for direction, sign in (("min", 1), ("max", -1)):
            # A random search ignores its goal, so one run serves both directions.
            goal = "min" if sampler == "random" else direction
            trials = audit.search(feature, "share", goal, sampler, N_TRIALS, seed)
            edge = np.quantile(np.multiply(survey, sign), 0.1) if survey else np.inf
            first: dict[str, int] = {}
            for t in trials:
                if t.defensible and sign * t.share[feature] <= edge:
                    first.setdefault(json.dumps(t.params), t.number + 1)
            hits[sampler].append(sorted(first.values()))
    return {**hits, "survey": [[len(survey)]]}


def run(data: Path, work: Path) -> None:
    results = Parallel(2)(delayed(one_table)(data, work, name) for name in NAMES)
    pooled = {key: [run for result in results for run in result[key]] for key in results[0]}
    header(
        "Table", "Defensible of 200", "Extreme: TPE", "random", "ratio",
        "Trials to the first: TPE", "random", "ratio",
    )  # fmt: skip
    for name, result in zip([*NAMES, "all"], [*results, pooled], strict=True):
        counts = [np.mean([len(run) for run in result[sampler]]) for sampler in SAMPLERS]
        # A search that finds none counts as having needed one trial more than it had.
        waits = [np.mean([[*run, N_TRIALS + 1][0] for run in result[s]]) for s in SAMPLERS]
        ratio = counts[0] / counts[1] if counts[1] else "-"
        row(name, round(np.mean(result["survey"])), *counts, ratio, *waits, waits[1] / waits[0])
    expected = 0.1 * np.mean(pooled["survey"]) / N_SURVEY * N_TRIALS
    print(f"\nControl: random search finds {counts[1] / expected:.2f} of the survey's rate")
    verdict("TPE finds at least 1.5 times as many", counts[0] >= 1.5 * counts[1])
