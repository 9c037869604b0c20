"""What an audit returns."""

from dataclasses import dataclass, field, fields
from typing import Any

from assaykit.stats import Interval

from ._attacks import Scores


@dataclass(frozen=True)
class Audit:
    """An AUC is of the forget set against the test set, but for `auc_remain_forget`. 0.5 is ideal.

    `attack` is `rmia`, or the weaker `threshold`. `avg_gap` is in points; accuracies are fractions.
    `findings` give the reasons for the `verdict`, and what could not be checked. `scores` holds the
    main attack's score for each row, by set: `forget`, `remain`, and `test` (its comparable rows).
    `row_hashes` are of the forgotten rows, as in a deletion record.
    """

    verdict: str
    attack: str
    forget_acc: float
    remain_acc: float | None
    test_acc: float | None
    class_test_acc: float | None
    auc_forget_test: float
    auc_forget_test_ci: Interval
    auc_remain_forget: float | None
    auc_remain_forget_ci: Interval | None
    auc_lira: float | None
    auc_lira_ci: Interval | None
    auc_two_sided: float | None
    auc_two_sided_ci: Interval | None
    tpr_at_1pct_fpr: float | None
    avg_gap: float | None
    original_auc: float | None
    original_auc_ci: Interval | None
    n_forget: int
    n_forget_units: int
    n_references: int
    findings: tuple[str, ...]
    scores: dict[str, Scores] = field(repr=False, compare=False)
    row_hashes: frozenset[str] = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """All but the scores and hashes."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.compare}
