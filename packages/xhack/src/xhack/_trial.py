"""One pipeline's record: its parameters, its scores and what SHAP says of each feature."""

from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ._walks import Floats

NO_SIGN_BELOW = 0.01  # of the share


class Measured(msgspec.Struct, frozen=True):
    """What is stored. A fit that failed has only `family` and `error`."""

    family: str
    score: float | None = None
    test_score: float | None = None
    importance: list[float] = []
    slope: list[float | None] = []
    ignores_input: bool = False
    error: str | None = None


@dataclass(frozen=True, eq=False)
class Trial:
    """One pipeline. The arrays hold a value for each feature, in the order of `Audit.features`.

    `importance` is the mean absolute SHAP value, and `share` its part of the sum. `rank` counts the
    features at least as important, so an unused one is last. `slope` is that of the SHAP values on
    the standardised feature; categories and groups have NaN. `origin` is `survey`, `search`,
    `baseline` or `added`. A fit that failed has an `error`, and NaN for every number.
    """

    origin: str
    number: int
    family: str
    params: dict[str, Any]
    score: float
    test_score: float
    defensible: bool
    confirmed: bool
    ignores_input: bool
    error: str | None
    importance: Floats = field(repr=False)
    slope: Floats = field(repr=False)

    @property
    def share(self) -> Floats:
        return shares(self.importance)

    @property
    def rank(self) -> NDArray[Any]:
        if self.error:
            return self.importance
        return len(self.importance) - np.searchsorted(np.sort(self.importance), self.importance)

    @property
    def sign(self) -> Floats:
        """The slope's, or 0 where the share is under 0.01."""
        return np.asarray(np.sign(self.slope) * (self.share >= NO_SIGN_BELOW))


def value(trial: Trial, feature: int, objective: str) -> float:
    return getattr(trial, objective)[feature].item()  # type: ignore[no-any-return]


def shares(importance: Floats) -> Floats:
    return importance / (importance.sum() or 1.0)


def importances(values: Floats) -> Floats:
    """Mean absolute values. Rounding errors become 0, so that unused features tie for last."""
    importance = np.abs(values).mean(axis=0)
    return np.where(importance > max(1e-9 * importance.sum(), 1e-15), importance, 0.0)


def slope(x: Floats, values: Floats) -> float:
    """Least squares on standardised x, over the rows where x is known."""
    known = ~np.isnan(x)
    if not known.any() or np.ptp(x[known]) == 0:
        return 0.0
    x = x[known]
    return float(np.mean((x - x.mean()) / x.std() * values[known]))
