"""The `mlnood` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from assaykit import cli
from assaykit.errors import InputError
from assaykit.text import aligned

from . import _options as options
from ._choices import SEARCH_CONNECTIVES, STRATEGIES


@click.group(cls=cli.Commands)
@click.version_option(package_name="assaykit-mlnood")
def main() -> None:
    """Add weighted logical rules to an out-of-distribution detector, and explain its alarms.

    DATA is a CSV file with a column of predicted values for each concept, and optionally a column
    `base` of scores from any detector, higher for more unusual.
    """


@main.command()
@click.argument("data", type=options.DATA, required=False)
@options.schema
@options.rules
@click.option("--strict", is_flag=True, help="Exit with 1 if there are warnings.")
@options.reading
@cli.json_option
def check(
    data: Path | None, schema: Path, rules: Path, strict: bool, as_json: bool, **reading: Any
) -> None:
    """Parse and lint the rules. With DATA, show how often each is broken."""
    from . import MLN, _files, _summaries, lint
    from ._schema import describe_count

    concepts = _files.read_schema(schema)
    texts, n = _files.read_rules(rules, concepts), concepts.n_worlds()
    warnings = lint(texts, concepts.plain())
    worlds = n if n < 10**308 else None  # JSON readers stop there
    result: dict[str, object] = {"rules": texts, "worlds": worlds, "warnings": warnings}
    lines = [f"{len(texts)} rules, {describe_count(n)} worlds, {len(warnings)} warnings", *warnings]
    if data:
        z = _files.read_predictions(data, concepts, **reading).z
        rates = result["violation_rates"] = MLN(texts, concepts.plain()).violation_rates(z)
        lines += ["", _summaries.rates_text(texts, rates)]
    cli.emit(result, "\n".join(lines), as_json=as_json)
    if strict and warnings:
        raise click.exceptions.Exit(cli.FAILED)


@main.command()
@click.argument("data", type=options.DATA)
@options.schema
@options.rules
@click.option("--out", type=cli.FILE, help="Where to save the detector, as JSON.")
@click.option("--fpr", default=0.05, help="The share of known inputs to flag.")
@click.option(
    "--weights",
    callback=options.number_list,
    metavar="W[,W...]",
    help="Fixed weights instead of learnt ones: one for all rules, or one each.",
)
@options.dist
@options.l2
@options.reading
@cli.json_option
def fit(
    data: Path,
    schema: Path,
    rules: Path,
    out: Path | None,
    base_column: str | None,
    decimal: Any,
    as_json: bool,
    **settings: Any,
) -> None:
    """Fit a detector to DATA: predictions for known inputs on which nothing was trained."""
    from . import Detector, _files, _summaries, lint

    cli.check_outputs([out], [data, schema, rules])
    concepts = _files.read_schema(schema)
    texts = _files.read_rules(rules, concepts)
    rows = _files.read_predictions(data, concepts, base_column, decimal)
    detector = Detector(texts, concepts.plain(), **settings).fit(rows.z, rows.base)
    detector._base_column = base_column
    for warning in lint(texts, concepts.plain()):
        cli.note(warning)
    if out:
        detector.save(out)
    result = {**_summaries.fit_result(detector), "out": out and str(out)}
    cli.emit(result, _summaries.fit_text(detector), as_json=as_json)


@main.command()
@click.argument("data", type=options.DATA)
@options.detector
@click.option("--out", type=cli.FILE, help="Write DATA again as CSV, with the results added.")
@options.reading
@cli.json_option
def score(data: Path, detector: Path, out: Path | None, as_json: bool, **reading: Any) -> None:
    """Score the rows of DATA, and say which rules each alarm broke."""
    from assaykit.records import fold, write_csv

    from . import Detector, _files, _summaries

    cli.check_outputs([out], [data, detector])
    fitted = Detector.load(detector)
    reading["base_column"] = reading["base_column"] or fitted._base_column
    rows = _files.read_predictions(data, fitted.mln._schema, **reading)
    explained, lines, ids = fitted.explain(rows.z, rows.base), rows.table.lines, rows.ids
    if out:
        added = _summaries.score_columns(explained)
        prefix = "mlnood_" if added.keys() & map(fold, rows.table.columns) else ""
        if prefix and any(prefix + name in rows.table.columns for name in added):
            raise InputError(f"{data} already has the columns that --out would add")
        columns = _files.with_decimal_points(rows, fitted.mln._schema, reading["decimal"])
        write_csv(out, {**columns, **{prefix + k: v for k, v in added.items()}})
    places = [f"id {name}" for name in ids] if ids else [f"line {line}" for line in lines]
    records = [{**({"id": ids[i]} if ids else {}), **vars(row)} for i, row in enumerate(explained)]
    cli.emit({"rows": records}, _summaries.scores_text(explained, places), as_json=as_json)


@main.command()
@click.argument("data", type=options.DATA)
@options.schema
@options.outliers
@click.option("--out", type=cli.FILE, help="Where to save the rules, as text.")
@click.option("--depth", default=2, help="The most atoms in a rule, from 1 to 3.")
@click.option("--min-gain", default=0.01, help="The AUROC that a rule must add.")
@click.option(
    "--strategy",
    type=click.Choice(STRATEGIES),
    default="best",
    help="Add the best rule again and again, or pass once over all.",
)
@click.option(
    "--connective",
    "connectives",
    type=click.Choice(SEARCH_CONNECTIVES),
    multiple=True,
    default=["->"],
    help="What may join atoms. Repeatable.",
)
@options.dist
@options.l2
@options.reading
@cli.seed_option
@cli.json_option
def search(
    data: Path,
    schema: Path,
    outliers: Path,
    out: Path | None,
    base_column: str | None,
    decimal: Any,
    as_json: bool,
    **settings: Any,
) -> None:
    """Find rules that tell the known inputs in DATA from auxiliary outliers."""
    from assaykit.artifacts import write_text

    from . import _files
    from . import search as search_rules

    cli.check_outputs([out], [data, schema, outliers])
    concepts = _files.read_schema(schema)
    a, b = (_files.read_predictions(p, concepts, base_column, decimal) for p in (data, outliers))
    found = search_rules(concepts.plain(), a.z, b.z, base_in=a.base, base_out=b.base, **settings)
    if out and found.rules:
        write_text(out, "".join(f"{rule}\n" for rule in found.rules))
    elif out:
        cli.note(f"no rule was found, so {out} was not written")
    steps = [[f"{step.auroc:.3f}", step.rule or "(no rules)"] for step in found.history]
    text = (
        f"{aligned([['AUROC', 'after adding'], *steps])}\n\n{len(found.rules)} of "
        f"{found.n_candidates:,} candidates. This AUROC chose them: evaluate on other outliers."
    )
    cli.emit(asdict(found), text, as_json=as_json)


@main.command()
@click.argument("data", type=options.DATA)
@options.detector
@options.outliers
@options.reading
@cli.seed_option
@cli.html_option
@cli.json_option
def evaluate(
    data: Path,
    detector: Path,
    outliers: Path,
    seed: int,
    html: Path | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Compare the base and fused scores, on the fresh known inputs in DATA and on outliers."""
    from . import Detector, _files, _summaries
    from . import evaluate as measure

    cli.check_outputs([html], [data, detector, outliers])
    fitted = Detector.load(detector)
    reading["base_column"] = reading["base_column"] or fitted._base_column
    a, b = (_files.read_predictions(p, fitted.mln._schema, **reading) for p in (data, outliers))
    result = measure(fitted, a.z, b.z, base_in=a.base, base_out=b.base, seed=seed)
    if html:
        result.write_html(html, f"{outliers.name} against {data.name}")
    cli.emit(result.to_dict(), _summaries.evaluation_text(result), as_json=as_json)


@main.command()
@click.argument("classes", type=options.DATA)
@click.option("--target", default="class", metavar="COL", help="The column that names the class.")
@click.option("--out", type=cli.FILE, help="Where to save the rules, as text.")
@click.option("--schema-out", type=cli.FILE, help="Where to save the schema, as JSON.")
@cli.json_option
def table(
    classes: Path, target: str, out: Path | None, schema_out: Path | None, as_json: bool
) -> None:
    """Write rules and a schema from CLASSES, a CSV file of each class's concepts."""
    from assaykit.artifacts import to_json, write_text

    from . import _files, rules_from_table

    cli.check_outputs([out, schema_out], [classes])
    rows, target = _files.read_class_table(classes, target)
    rules, concepts = rules_from_table(rows, target=target)
    for path, text in ((out, "\n".join(rules)), (schema_out, to_json(concepts))):
        if path:
            write_text(path, f"{text}\n")
    cli.emit({"rules": rules, "concepts": concepts}, "\n".join(rules), as_json=as_json)


@main.command()
@click.argument("detector", type=options.DATA)
@click.argument("concept")
@click.option(
    "--given",
    multiple=True,
    callback=options.assignments,
    metavar="CONCEPT=VALUE",
    help="What is known. Repeatable.",
)
@cli.json_option
def query(detector: Path, concept: str, given: dict[str, str], as_json: bool) -> None:
    """The probability of each value of CONCEPT, under the rules of the saved DETECTOR."""
    from . import Detector

    chances = {str(k): p for k, p in Detector.load(detector).mln.query(concept, given).items()}
    rows = [[value, f"{p:.3f}"] for value, p in sorted(chances.items(), key=lambda x: -x[1])]
    cli.emit({"probabilities": chances}, aligned(rows), as_json=as_json)


@main.command()
@cli.seed_option
@cli.html_option
@cli.json_option
def demo(seed: int, html: Path | None, as_json: bool) -> None:
    """Add rules about digits to four detectors, and test them on rotated digits and noise."""
    from assaykit.progress import stopwatch

    from . import _demo, _digits, _summaries

    cli.check_outputs([html])
    with stopwatch("Training five small networks"):
        shown = _demo.run_demo(_digits.train_digits(*_digits.load_mnist(), seed), seed)
    results = [{"ood": o, "detector": d, **r.to_dict()} for (o, d), r in shown.results.items()]
    result = {
        "dataset": _demo.DATASET,
        "rules": _summaries.fit_result(shown.detector)["rules"],
        "results": results,
        "false_alarm_rate": sum(row["false_alarm_rate"] for row in results) / len(results),
        "example": shown.example,
    }
    if html:
        shown.results["rotated", "msp"].write_html(html, "Rotated digits: msp with rules")
    parts = [
        _demo.DATASET,
        _summaries.fit_text(shown.detector),
        _summaries.demo_text(shown.results),
    ]
    cli.emit(result, "\n\n".join([*parts, f"A rotated digit, {shown.example}"]), as_json=as_json)
