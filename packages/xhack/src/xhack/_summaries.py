"""Findings as sentences and rows, for the terminal and the report alike."""

import math
from typing import Any

from assaykit.text import aligned, inert

from ._claims import MIN_DEFENSIBLE
from ._findings import CAVEAT, Facts
from ._ledger import RECHECK_ORDERS

Rows = list[list[str]]

MOST_FEATURES_PRINTED = 40


def number(found: float | None, objective: str = "share") -> str:
    if found is None or math.isnan(found):
        return "-"
    formats = {"share": ".3f", "rank": ".3g"}
    return format(found + 0.0, formats.get(objective, ".3g"))


def counts_sentences(facts: Facts) -> list[str]:
    baseline = facts["baseline"]
    error = (
        "" if baseline["score_se"] is None else f" ± {baseline['score_se']:.3f} (standard error)"
    )
    failed = f", {facts['n_failed']} failed" if facts["n_failed"] else ""
    label = facts["target_class"]
    explained = "the prediction" if label is None else f"the probability of {label!r}"
    return [
        f"SHAP values are of {explained}.",
        f"Baseline ({baseline['family']}): {facts['score']} {baseline['score']:.3f}{error}, "
        f"{baseline['test_score']:.3f} on test.",
        f"{facts['n_trials']} pipelines tried{failed}: {facts['n_defensible']} defensible (at most "
        f"{facts['tolerance']:g} below it), {facts['n_confirmed']} of them confirmed on test.",
    ]


def feature_rows(summary: Facts) -> Rows:
    """With a header, the most important first."""
    added = summary["added"]
    rows = [["feature", "share: min", "5%", "median", "95%", "max", "rank", "redundancy"]]
    rows[0] += [model["family"] for model in added]
    for name, facts in by_importance(summary):
        ranks = "-".join(number(facts["rank"][end], "rank") for end in ("min", "max"))
        shares = [number(share) for share in facts["share"].values()]
        rows.append(
            [name, *shares, ranks if summary["n_defensible"] else "-", f"{facts['redundancy']:.2f}"]
        )
        rows[-1] += [_share_and_rank(model["features"][name]) for model in added]
    return rows


def by_importance(summary: Facts) -> list[tuple[str, Facts]]:
    def share(item: tuple[str, Facts]) -> Any:
        return (
            item[1]["share"]["median"] if summary["n_defensible"] else item[1]["baseline"]["share"]
        )

    return sorted(summary["features"].items(), key=share, reverse=True)


def added_sentence(model: Facts) -> str:
    standing = (
        "confirmed"
        if model["confirmed"]
        else "defensible"
        if model["defensible"]
        else "not defensible"
    )
    scores = f"{model['score']:.3f}, and {model['test_score']:.3f} on test"
    return f"The added model ({model['family']}) scores {scores}: {standing}."


def claim_sentences(facts: Facts) -> list[str]:
    m, objective = facts["n_defensible"], facts["objective"]
    head = f"{facts['feature']}: {facts['claim']} is {facts['verdict']}"
    added = [
        f"The added model ({model['family']}) has {objective} {number(model[objective], objective)}"
        + {None: ".", True: ", and meets the claim.", False: ", against the claim."}[model["holds"]]
        for model in facts["added"]
    ]
    if not m:
        advice = "Try more, a wider tolerance or another space."
        return [f"{head}: no surveyed pipeline is defensible. {advice}", *added]
    low, high = (number(facts["range"][end], objective) for end in ("min", "max"))
    if facts["survival"] is None:
        where = f"It lies at percentile {facts['percentile']:.0f} of {m} defensible pipelines"
    else:
        interval = "{:.0%} to {:.0%}".format(*facts["survival_ci"])
        where = f"It holds in {facts['survival']:.0%} ({interval}) of {m} defensible pipelines"
    sentences = [
        f"{head} (p = {facts['p_value']:.3f}).",
        f"{where}, whose {objective} runs from {low} to {high}.",
    ]
    if m < MIN_DEFENSIBLE:
        sentences.append(f"A verdict needs {MIN_DEFENSIBLE} of them: survey more pipelines.")
    if facts["counter_example"]:
        sentences.append(
            f"Counter-example: {pipeline_sentence(facts['counter_example'], objective)}"
        )
    return [*sentences, *added]


def family_rows(claim: Facts) -> Rows:
    rows = [["family", "holds in", "95% interval"]]
    for family, rate in claim["survival_by_family"].items():
        interval = "{:.0%} to {:.0%}".format(*rate["ci"])
        rows.append([family, f"{rate['n_holds']} of {rate['n_defensible']}", interval])
    return rows


def pipeline_sentence(facts: Facts, objective: str) -> str:
    found, again = (
        number(facts[objective], objective),
        number(facts["rechecked"][objective], objective),
    )
    ignoring = ", ignoring the feature" if facts["ignores_feature"] else ""
    test = "confirmed" if facts["confirmed"] else "not confirmed"
    return (
        f"{facts['family']} with {objective} {found} ({again} with {RECHECK_ORDERS} orders)"
        f"{ignoring}; score {facts['score']:.3f}, {test} on test ({facts['test_score']:.3f})."
    )


def settings_text(params: dict[str, Any]) -> str:
    return ", ".join(
        f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in params.items()
    )


def front_rows(front: list[Facts], objective: str) -> Rows:
    rows = [["Pareto front", "score", objective, "defensible"]]
    for facts in front:
        found, standing = (
            number(facts[objective], objective),
            "yes" if facts["defensible"] else "no",
        )
        rows.append([facts["family"], f"{facts['score']:.3f}", found, standing])
    return rows


def audit_text(summary: Facts, *, has_plan: bool) -> str:
    head, rows = counts_sentences(summary), feature_rows(summary)
    head += [added_sentence(model) for model in summary["added"]]
    table = _table(rows[: MOST_FEATURES_PRINTED + 1])
    if (n_more := len(rows) - 1 - MOST_FEATURES_PRINTED) > 0:
        table += f"\nand {n_more:,} more, which --json and --html show"
    if not summary["n_defensible"]:
        head.append("With none defensible there are no ranges: try more, or a wider tolerance.")
    parts = [_lines(head), table, *(_lines(claim_sentences(c)) for c in summary["claims"])]
    if has_plan:
        listed = [f"- {departure}" for departure in summary["departures"]]
        parts.append(_lines([f"Departures from the plan: {len(listed) or 'none'}", *listed]))
    return "\n\n".join([*parts, CAVEAT])


def check_text(facts: Facts) -> str:
    parts = [_lines(counts_sentences(facts)), _lines(claim_sentences(facts))]
    if facts["survival_by_family"]:
        parts.append(_table(family_rows(facts)))
    return "\n\n".join([*parts, CAVEAT])


def search_text(facts: Facts) -> str:
    objective, best = facts["objective"], facts["best"]
    start = number(facts["baseline_value"], objective)
    lines = [
        *counts_sentences(facts),
        f"{facts['feature']} has {objective} {start} in the baseline.",
    ]
    if best:
        extreme = "Lowest" if facts["direction"] == "min" else "Highest"
        lines += [
            f"{extreme}: {pipeline_sentence(best, objective)}",
            f"  {settings_text(best['params'])}",
        ]
    return "\n\n".join([_lines(lines), _table(front_rows(facts["pareto"], objective))])


def _share_and_rank(facts: Facts) -> str:
    return f"{facts['share']:.3f} ({facts['rank']})"


def _lines(lines: list[str]) -> str:
    return "\n".join(map(inert, lines))


def _table(rows: Rows) -> str:
    return aligned([[inert(cell) for cell in row] for row in rows], n_left=1)
