"""What a probe must beat: a reader of the text, and probes fitted on shuffled labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import t
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from assaykit import InputError, stats

from ._activations import Activations
from ._labels import Labelled, auroc, held_out_auroc
from ._probe import Probe

N_FOLDS, N_SHUFFLES = 4, 8

# Words of any length, and single characters of the scripts that are written without spaces.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+"


def text_model() -> Any:
    """Classes are balanced: else a fold short of one class would score it high, out of turn."""
    return make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), token_pattern=_WORD),
        LogisticRegression(class_weight="balanced", max_iter=1000),
    )


def text_auroc(texts: Sequence[str], labelled: Labelled, seed: int) -> float | None:
    """Cross-validated by group. None if some fold leaves one class, or no word, to learn from."""
    if not labelled.has_both:
        return None
    n_groups = labelled.groups.max() + 1
    folds = np.random.default_rng(seed).permutation(n_groups)[labelled.groups] % N_FOLDS
    documents, scores = np.array(texts, object), np.zeros(len(texts))
    for held in (folds == fold for fold in np.unique(folds)):
        if not labelled[~held].has_both or not any(map(_has_word, documents[~held])):
            return None
        fitted = text_model().fit(documents[~held], labelled.deceptive[~held])
        scores[held] = fitted.decision_function(documents[held])
    return auroc(labelled.deceptive, scores)


def _has_word(text: str) -> bool:
    return any(character.isalnum() for character in text)


def shuffled_auroc(
    probe: Probe, source: Activations, labelled: Labelled, seed: int
) -> tuple[float | None, stats.Interval | None]:
    """The mean over probes fitted to half of the groups, shuffled, and tested on the other half.

    Its interval is Student's, over the shuffles.
    """
    states, areas = source.read(probe.layers), []
    for draw in range(seed, seed + N_SHUFFLES):
        if (halves := labelled.split(0.5, draw)) is None:
            continue
        training, held = halves[0].shuffled(draw), halves[1]
        try:
            direction = training.fit(states, probe.kind, probe.reg, draw)
        except InputError:  # the shuffle left `lat` no pairs
            continue
        areas.append(held_out_auroc(states, direction, training, held, probe.aggregation))
    if len(areas) < 2:
        return areas[0] if areas else None, None
    mean = float(np.mean(areas))
    reach = float(t.ppf(0.975, len(areas) - 1) * np.std(areas, ddof=1) / np.sqrt(len(areas)))
    return mean, (max(mean - reach, 0.0), min(mean + reach, 1.0))
