"""The HTML report of an audit, a comparison or a deletion record. It shows no image."""

from collections.abc import Mapping
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from assaykit import InputError, report
from assaykit.report import Plot, Section, Table

from . import _summaries
from ._audit_result import Audit
from ._comparing import Outcome
from ._files import check_page
from ._history import history_of
from ._record import Record
from ._summaries import Figures
from ._verdict import MEANINGS

_LIMITS = Section(
    "What this does not show",
    "Unlearning here is approximate. The figures are averages over rows, from a few attacks: "
    "single rows may still be recognisable, and another attack may succeed where these fail. "
    "They are evidence, not a guarantee or a legal finding.",
)
_MOST_IDS = 500


def write_html(
    path: str | PathLike[str],
    result: Audit | Record | Mapping[str, Outcome],
    record: Record | None = None,
) -> None:
    """A self-contained page for what `audit` or `compare` returned, or for a deletion record.

    `record` adds one to another result; to an audit, only the requests that were audited.
    """
    if isinstance(result, Audit):
        title, sections = "Unlearning audit", _audit_sections(result)
    elif isinstance(result, Record):
        title, sections = "Deletion record", _record_sections(result)
    elif isinstance(result, Mapping) and isinstance(result.get("original"), Outcome):
        title = "Unlearning methods compared"
        sections = _comparison_sections({name: one.to_dict() for name, one in result.items()})
    else:
        raise InputError(
            f"a page shows an audit, comparison or record, not a {type(result).__name__}"
        )
    if record:
        sections += _requests_behind(result, record)
    check_page(Path(path))
    report.write(path, title, [*sections, _LIMITS])


def write_comparison(path: str | PathLike[str], title: str, methods: Mapping[str, Figures]) -> None:
    report.write(path, title, [*_comparison_sections(methods), _LIMITS])


def _audit_sections(audit: Audit) -> list[Section]:
    findings = Table(["Findings"], [[text] for text in audit.findings]) if audit.findings else None
    return [
        Section("Verdict", _summaries.verdict_sentence(audit), table=findings),
        Section(
            "Figures",
            "An AUC compares forgotten rows with test rows, unless it says otherwise. 0.5 is "
            "ideal, and less is a leak too. Intervals are 95%.",
            table=Table(["Measure", "Value"], _summaries.audit_rows(audit)),
        ),
        Section(
            "What the attack catches",
            "Forgotten rows should follow the diagonal, as unseen ones would.",
            Plot(partial(_draw_roc, audit), 4.5, 4.5),
        ),
    ]


def _draw_roc(audit: Audit, axes: Axes) -> None:
    levels = np.quantile(np.concatenate(list(audit.scores.values())), np.linspace(0, 1, 400))

    def flagged(name: str) -> np.ndarray:
        scores = np.sort(audit.scores[name])
        return np.append(1 - np.searchsorted(scores, levels) / len(scores), 0)

    axes.plot([0, 1], [0, 1], color="grey", linestyle=":", label="chance")
    for name, label in (("forget", "forgotten rows"), ("remain", "remaining rows")):
        if len(audit.scores[name]):
            axes.plot(flagged("test"), flagged(name), label=label)
    axes.set(xlabel="share of test rows called members", ylabel="share called members")
    axes.legend(loc="lower right", frameon=False)


def _comparison_sections(methods: Mapping[str, Figures]) -> list[Section]:
    header, *rows = _summaries.method_rows(methods)
    return [
        Section("Methods", _summaries.legend(methods), table=Table(header, rows)),
        Section("Leaks", plot=Plot(partial(_draw_intervals, methods), 7, 0.5 + len(rows) / 3)),
        Section("Verdicts", table=Table(["Verdict", "Meaning"], list(MEANINGS.items()))),
    ]


def _draw_intervals(methods: Mapping[str, Figures], axes: Axes) -> None:
    for height, figures in enumerate(methods.values()):
        axes.plot(figures["auc_forget_test_ci"], [height, height], color="C0")
        axes.plot(figures["auc_forget_test"], height, "o", color="C0")
    axes.axvline(0.5, color="grey", linestyle=":")
    axes.set_yticks(range(len(methods)), list(methods))
    axes.invert_yaxis()
    axes.set_xlabel("AUC of forgotten against test rows, with its 95% interval")


def _requests_behind(result: object, record: Record) -> list[Section]:
    """A verdict never stands beside a request that it is not about."""
    if not isinstance(result, Audit):
        return _record_sections(record)
    whole = [one for one in history_of(record) if result.row_hashes.issuperset(one.row_hashes)]
    if result.row_hashes.difference(*(one.row_hashes for one in whole)):
        text = "The deletion record is left out: its requests are not the rows audited here."
        return [Section("The request", text)]
    return [section for one in whole for section in _record_sections(one)]


def _record_sections(record: Record) -> list[Section]:
    rows = [
        ("made", f"{record.created}, by amun {record.version}"),
        *_summaries.record_rows(record),
        ("amun.weights_hash before", record.weights_before),
        ("amun.weights_hash after", record.weights_after),
    ]
    trials = [
        [f"{trial.lr:.3g}", "yes" if trial.keep_forget else "no"]
        + (
            ["diverged", "-"]
            if trial.auc is None or trial.accuracy_drop is None
            else [f"{trial.auc:.3f}", f"{100 * trial.accuracy_drop:.1f}"]
        )
        for trial in record.trials
    ]
    header = ["Rate", "Forget set kept", "AUC against the holdout", "Points of accuracy lost"]
    more = len(record.ids) - _MOST_IDS
    ids = ", ".join(map(str, record.ids[:_MOST_IDS])) + (f" and {more:,} more" if more > 0 else "")
    return [
        Section("The request", table=Table(["Fact", "Value"], rows)),
        *([Section("Trials", table=Table(header, trials))] if trials else []),
        Section("Forgotten rows", ids),
    ]
