"""Independent random pipelines, in rounds that are each written to the storage."""

import time
import warnings

from joblib import Parallel, delayed, effective_n_jobs

from assaykit import progress

from ._pipelines import Pipelines
from ._storage import Storage

ROUND_SECONDS = 8  # about what a kill can lose
MOST_PER_WORKER = 32


def top_up(pipelines: Pipelines, storage: Storage, n_trials: int, n_jobs: int) -> None:
    """Finish trials 0 to `n_trials` - 1. Other processes may be doing the same."""
    n_workers = effective_n_jobs(n_jobs)
    size, errors, n_run = n_workers, [], 0
    with progress.counter("surveying", n_trials, unit="pipeline") as bar, Parallel(n_jobs) as run:
        while missing := _missing(storage, n_trials):
            bar.update(n_trials - len(missing) - bar.n)
            started = time.monotonic()
            drawn = {number: pipelines.draw(number) for number in _claim(storage, missing, size)}
            results = run(delayed(pipelines.problem.attempt)(c) for _, c in drawn.values())
            done = storage.finished(storage.survey)
            for (number, (trial, _)), measured in zip(drawn.items(), results, strict=True):
                if number not in done:
                    values = None if measured.error else [measured.score]
                    storage.add(storage.survey, number, trial, measured, values)
            errors += [measured.error for measured in results if measured.error]
            n_run += len(drawn)
            if n_workers > 1:
                fitting = int(len(drawn) * ROUND_SECONDS / (time.monotonic() - started + 1e-3))
                size = min(max(fitting, 2 * n_workers), MOST_PER_WORKER * n_workers)
    warn_of_failures(errors, n_run)


def warn_of_failures(errors: list[str], n_run: int) -> None:
    if errors:
        warnings.warn(f"{len(errors)} of {n_run} fits failed; the first: {errors[0]}", stacklevel=4)


def _missing(storage: Storage, n_trials: int) -> list[int]:
    done = storage.finished(storage.survey)
    return [number for number in range(n_trials) if number not in done]


def _claim(storage: Storage, missing: list[int], size: int) -> list[int]:
    """A shared mark keeps processes apart. Trials behind it, perhaps of a killed one, come last.

    It is only a hint: a trial that runs twice gives the same result twice.
    """
    mark = storage.recall("next") or 0
    claimed = ([number for number in missing if number >= mark] or missing)[:size]
    if claimed[-1] >= mark:
        storage.keep("next", claimed[-1] + 1)
    return claimed
