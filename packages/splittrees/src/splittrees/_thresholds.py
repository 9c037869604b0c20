"""Choosing the tests that a search may use."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assaykit import InputError

from ._checks import MAX_TESTS, TrainingData
from ._columns import Label
from ._tree import Op, Test

BOOSTING_ROUNDS = 40


@dataclass(frozen=True)
class _Offer:
    """The tests that one column offers."""

    feature: int
    levels: NDArray[np.float64]  # its distinct values or category codes, rising
    categories: tuple[Label, ...] | None
    has_gaps: bool

    @cached_property
    def is_binary(self) -> bool:
        return self.categories is None and 0 < len(self.levels) <= 2 and set(self.levels) <= {0, 1}

    @property
    def n_cuts(self) -> int:
        """Its `<=` or `==` tests. Of two categories, the second would only mirror the first."""
        if self.is_binary:
            return 1
        if self.categories is None or (len(self.levels) <= 2 and not self.has_gaps):
            return max(len(self.levels) - 1, 0)
        return len(self.levels)

    def test(self, cut: int) -> Test:
        """The test at a level. The one after the last cut asks for a missing value."""
        op: Op = "<=" if self.categories is None else "=="
        if cut == self.n_cuts:
            return Test(self.feature, "missing")
        if self.categories is not None:
            return Test(self.feature, op, self.categories[int(self.levels[cut])])
        return Test(
            self.feature, op, 0.5 if self.is_binary else _midpoint(*self.levels[cut : cut + 2])
        )


def choose_tests(data: TrainingData, strategy: str, max_tests: int) -> tuple[Test, ...]:
    """Tests in column order, then by rising value."""
    offers = [_offer(data, feature) for feature in range(len(data.table.columns))]
    chosen = {(offer.feature, 0) for offer in offers if offer.is_binary}
    optional = [range(offer.is_binary, offer.n_cuts + offer.has_gaps) for offer in offers]
    n_optional = sum(map(len, optional))
    if strategy == "all" or n_optional <= max_tests:
        if len(chosen) + n_optional > MAX_TESTS:
            raise InputError(
                f"the columns offer {len(chosen) + n_optional:,} tests, above the limit of "
                f"{MAX_TESTS:,}: use fewer columns, or the strategy 'guess' or 'quantile'"
            )
        chosen |= {(feature, cut) for feature, cuts in enumerate(optional) for cut in cuts}
    elif strategy == "guess":
        ranked = [pair for pair in _used_by_boosting(data, offers) if pair not in chosen]
        chosen |= set(ranked[:max_tests])
    else:
        chosen |= _at_quantiles(data, offers, optional, max_tests)
    return tuple(offers[feature].test(cut) for feature, cut in sorted(chosen))


def _offer(data: TrainingData, feature: int) -> _Offer:
    values, is_number = data.table.values[feature], data.table.columns[feature].kind == "number"
    low, high = values.min(), values.max()
    if (
        low >= 0
        and high <= 1
        and (values.dtype.kind != "f" or np.all((values == 0) | (values == 1)))
    ):
        levels = np.arange(float(low), float(high) + 1)  # without sorting
    else:
        levels = np.unique(values.astype(np.float64))
    present = levels[~np.isnan(levels)]
    categories = None if is_number else data.table.categories[feature]
    return _Offer(feature, present, categories, has_gaps=0 < len(present) < len(levels))


def _midpoint(low: float, high: float) -> float:
    """Halfway, without the digits that are only rounding noise."""
    middle = float(low / 2 + high / 2)
    return next((x for x in (float(f"{middle:.12g}"), middle) if low <= x < high), float(low))


def _level_of_rows(data: TrainingData, offer: _Offer) -> NDArray[np.intp]:
    """Each row's position in `offer.levels`; one past the end where it is missing."""
    values = data.table.values[offer.feature].astype(np.float64)
    if len(offer.levels) < 1000:
        return np.searchsorted(offer.levels, values)
    # Among many levels, searches in rising order stay in the CPU's cache.
    order, positions = np.argsort(values), np.empty(len(values), np.intp)
    positions[order] = np.searchsorted(offer.levels, values[order])
    return positions


def _spread_cuts(offer: _Offer, level_weights: NDArray[Any], n: int) -> NDArray[np.intp]:
    """At most n cuts: at evenly spaced weighted quantiles, or at the heaviest categories."""
    if offer.n_cuts <= n:
        return np.arange(offer.n_cuts)
    if offer.categories is not None:
        return np.sort(np.argsort(-level_weights[: offer.n_cuts], kind="stable")[:n])
    # Capping keeps a value that fills most rows, often 0, from taking most of the quantiles.
    weights = level_weights[: len(offer.levels)]
    below = np.cumsum(np.minimum(weights, weights.sum() / (n + 1)))
    targets = below[-1] * np.arange(1, n + 1) / (n + 1)
    return np.unique(np.minimum(np.searchsorted(below, targets * (1 - 1e-12)), offer.n_cuts - 1))


def _at_quantiles(
    data: TrainingData, offers: list[_Offer], optional: list[range], max_tests: int
) -> set[tuple[int, int]]:
    """Deal the tests out to the columns in turn. A column with gaps spends its first on those."""
    turns = [
        (turn, i) for i, cuts in enumerate(optional) for turn in range(min(len(cuts), max_tests))
    ]
    shares = np.bincount([i for _, i in sorted(turns)[:max_tests]], minlength=len(offers))
    chosen = set()
    for offer, share in zip(offers, shares.tolist(), strict=True):
        if share and offer.has_gaps:
            chosen.add((offer.feature, offer.n_cuts))
        if share > offer.has_gaps:
            weights = np.bincount(_level_of_rows(data, offer), data.weights)
            cuts = _spread_cuts(offer, weights, share - offer.has_gaps)
            chosen |= {(offer.feature, cut) for cut in cuts.tolist()}
    return chosen


def _used_by_boosting(data: TrainingData, offers: list[_Offer]) -> list[tuple[int, int]]:
    """The (column, cut) pairs that a boosted model splits on, by falling total gain."""
    from ._kernels.boosting import MISSING, boost_once

    codes = np.empty((data.table.n_rows, len(offers)), np.uint8)
    cut_of_bin = np.full((len(offers), MISSING + 1), -1)
    for offer in offers:
        levels = _level_of_rows(data, offer)
        cuts = _spread_cuts(offer, np.bincount(levels, data.weights), MISSING - 1)
        bin_of_level = np.full(len(offer.levels) + 1, len(cuts))
        if offer.categories is None:
            bin_of_level[:-1] = np.searchsorted(cuts, np.arange(len(offer.levels)))
        else:
            bin_of_level[cuts] = np.arange(len(cuts))
        bin_of_level[-1] = MISSING
        codes[:, offer.feature] = bin_of_level[levels]
        cut_of_bin[offer.feature, : len(cuts)] = cuts
        cut_of_bin[offer.feature, MISSING] = offer.n_cuts if offer.has_gaps else -1

    present, labels = np.unique(data.labels, return_inverse=True)
    priors = np.log(np.bincount(labels, data.weights) / data.weights.sum())
    start = np.diff(priors) if len(present) == 2 else priors
    scores = np.repeat(start[:, None], len(labels), axis=1)
    gains = np.zeros(cut_of_bin.shape)
    ordered = np.array([offer.categories is None for offer in offers])
    weights = np.array(data.weights)  # a read-only array would compile the kernel a second time
    for _ in range(BOOSTING_ROUNDS if len(present) > 1 else 0):
        boost_once(codes, ordered, cut_of_bin >= 0, labels, weights, scores, gains)
    used = sorted(np.argwhere(gains > 0).tolist(), key=lambda at: -gains[at[0], at[1]])
    return [(feature, int(cut_of_bin[feature, bin_])) for feature, bin_ in used]
