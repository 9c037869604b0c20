"""The `splittrees` command."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from assaykit import cli
from assaykit.text import aligned

if TYPE_CHECKING:
    from ._files import Dataset

Command = Callable[..., None]


def _training_options(max_depth: int, regularization: float) -> Callable[[Command], Command]:
    """What `fit` and `rashomon` share."""
    return cli.combined(
        cli.table_options,
        click.option("--weight-column", metavar="COL", help="A column of row weights."),
        click.option(
            "--class-weight",
            multiple=True,
            metavar="SPEC",
            help="'balanced', or CLASS=WEIGHT. Repeatable.",
        ),
        click.option("--max-depth", default=max_depth, help="The most splits on a path."),
        click.option(
            "--regularization",
            default=regularization,
            help="The price of a leaf, as a share of the rows.",
        ),
        click.option("--min-samples-leaf", default=1, help="The fewest rows in a leaf."),
        click.option(
            "--max-tests", default=64, help="The most tests to search, besides 0/1 columns."
        ),
        click.option("--time-limit", default=60.0, help="Seconds for the search."),
        click.option("--max-memory-mb", default=1024.0, help="MiB for the search."),
        cli.n_jobs_option,
        cli.seed_option,
        cli.html_option,
        cli.json_option,
    )


def _read(data: Path, options: dict[str, Any]) -> tuple["Dataset", dict[str, Any]]:
    """The table that the options describe, and the other options as an estimator's settings."""
    from . import Binarizer
    from ._files import parse_class_weight, read_dataset

    settings = dict(options)
    reading = {
        key: settings.pop(key) for key in ("target", "drop", "text", "weight_column", "decimal")
    }
    dataset = read_dataset(data, **reading, say=cli.note)
    settings["class_weight"] = parse_class_weight(settings["class_weight"], dataset.y)
    settings["binarizer"] = Binarizer(max_tests=settings.pop("max_tests"))
    return dataset, settings


@click.group(cls=cli.Commands)
@click.version_option(package_name="assaykit-splittrees")
def main() -> None:
    """Small, near-optimal decision trees from a table, and the other trees that fit as well."""


@main.command()
@click.option("--out", type=cli.FILE, help="Where to save the model, as JSON.")
@click.option(
    "--method",
    type=click.Choice(["split", "lickety", "optimal", "greedy"]),
    default="split",
    help="From best to quickest: optimal, split, lickety, greedy.",
)
@click.option(
    "--test-size",
    default=0.2,
    help="The share of rows held out from the fit. 0 fits on all.",
)
@_training_options(max_depth=5, regularization=0.001)
def fit(
    data: Path,
    out: Path | None,
    method: str,
    test_size: float,
    seed: int,
    html: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit a tree to the CSV file DATA, and score it on held-out rows."""
    from assaykit.progress import stopwatch

    from ._classifiers import METHODS
    from ._holdout import evaluate, held_out_rows
    from ._summaries import fit_facts, leak_hint, paragraphs

    cli.check_outputs([out, html], [data])
    dataset, settings = _read(data, options)
    model, held = METHODS[method](**settings), held_out_rows(dataset.y, test_size, seed)
    with stopwatch("fitting"):
        result = evaluate(model, dataset.X, dataset.y, held, dataset.weights)
    if hint := leak_hint(result):
        cli.note(hint)
    if dataset.weights is not None or settings["class_weight"]:
        cli.note("the figures at the leaves are weights, not rows")
    if out:
        model.save(out)
    if html:
        from assaykit import report

        from ._report import facts_section, tree_sections

        title = f"A tree for {options['target']} in {data.name}"
        report.write(html, title, [facts_section(fit_facts(result)), *tree_sections(model)])
    summary = {
        "method": method,
        "n_rows": len(dataset.y),
        "n_dropped": dataset.n_dropped,
        "n_tests": model.n_tests_,
        "objective": model.objective_,
        "n_leaves": model.n_leaves_,
        "depth": model.depth_,
        "status": model.status_,
        "train_accuracy": result.train_accuracy,
        "test_accuracy": result.test_accuracy,
        "classes": model.classes_,
        "recall": {str(label): share for label, share in result.recall.items()},
        "seconds": result.seconds,
        "tree": model.to_dict(),
    }
    cli.emit(summary, paragraphs(model.export(), aligned(fit_facts(result))), as_json=as_json)


@main.command()
@click.argument("model", type=cli.FILE)
@click.argument("data", type=cli.FILE)
@click.option("--out", type=cli.FILE, required=True, help="The CSV file to write.")
@click.option("--keep", multiple=True, metavar="COL", help="A column to copy over. Repeatable.")
@click.option("--proba", is_flag=True, help="Add each class's share of the row's leaf.")
@click.option("--explain", is_flag=True, help="Add the rule that each row met.")
@cli.decimal_option
@cli.json_option
def predict(model: Path, data: Path, out: Path, as_json: bool, **options: Any) -> None:
    """Write MODEL's prediction for each row of DATA, in order."""
    from assaykit import records

    from . import load
    from ._predictions import predict_file

    cli.check_outputs([out], [model, data])
    columns = predict_file(load(model), data, say=cli.note, **options)
    if records.write_csv(out, columns):
        cli.note("cells that a spreadsheet would run as formulas were written with a leading '")
    n_rows = len(list(columns["prediction"]))
    text = f"wrote {n_rows:,} predictions to {click.format_filename(out)}"
    cli.emit({"n_rows": n_rows}, text, as_json=as_json)


@main.command()
@click.argument("model", type=cli.FILE)
@click.option(
    "--format",
    type=click.Choice(["text", "dot", "python", "sql"]),
    default="text",
    help="Rules to read, Graphviz, a Python function or an SQL expression.",
)
@cli.html_option
@cli.json_option
def show(model: Path, format: Any, html: Path | None, as_json: bool) -> None:
    """Print the rules of a saved MODEL."""
    from . import load

    cli.check_outputs([html], [model])
    tree = load(model)
    text = tree.export(format)
    if html:
        from assaykit import report

        from ._report import facts_section, tree_sections
        from ._summaries import model_facts

        sections = [facts_section(model_facts(tree)), *tree_sections(tree)]
        report.write(html, f"The tree in {model.name}", sections)
    cli.emit({"format": format, "text": text}, text, as_json=as_json)


@main.command()
@click.option(
    "--epsilon", default=0.03, help="How much worse than the best a tree may be, as a share."
)
@click.option("--additive", is_flag=True, help="Add epsilon to the best objective instead.")
@click.option(
    "--method",
    type=click.Choice(["exact", "lickety", "resplit"]),
    default="exact",
    help="The last two reach greater depths, but can miss trees.",
)
@_training_options(max_depth=4, regularization=0.01)
def rashomon(data: Path, seed: int, html: Path | None, as_json: bool, **options: Any) -> None:
    """Count the trees that fit DATA nearly as well as the best, and what they rely on."""
    from assaykit.progress import stopwatch

    from . import RashomonSet
    from ._summaries import importance_rows, paragraphs, rashomon_sentence

    cli.check_outputs([html], [data])
    dataset, settings = _read(data, options)
    with stopwatch("searching"):
        trees = RashomonSet(**settings).fit(dataset.X, dataset.y, dataset.weights)
        importance = trees.variable_importance(dataset.X, dataset.y, seed=seed)
    sentence = rashomon_sentence(trees)
    if html:
        from assaykit import report

        from ._report import importance_section, tree_sections

        sections = [report.Section("Summary", sentence), importance_section(importance)]
        title = f"Good trees for {options['target']} in {data.name}"
        report.write(html, title, [*sections, *tree_sections(trees[0], "The best tree")])
    summary = {
        "count": trees.count_,
        "best_objective": trees[0].objective_,
        "status": trees.status_,
        "epsilon": trees.epsilon_,
        "importance": importance.to_dict("index"),
    }
    text = paragraphs(
        f"{sentence} The best:",
        trees[0].export(),
        "Accuracy lost when a column is shuffled, over the trees:",
        aligned(importance_rows(importance)),
    )
    cli.emit(summary, text, as_json=as_json)


@main.command()
@cli.seed_option
@cli.html_option
@cli.json_option
def demo(seed: int, html: Path | None, as_json: bool) -> None:
    """Compare the four methods on scikit-learn's breast cancer table."""
    from ._demo import DEPTH, run_demo
    from ._summaries import method_rows, paragraphs, rashomon_sentence

    cli.check_outputs([html])
    result = run_demo(seed)
    best, sentence = result.methods["optimal"].model, rashomon_sentence(result.rashomon)
    title = f"Breast cancer (Wisconsin, diagnostic): trees of depth {DEPTH}"
    if html:
        from assaykit import report

        from ._report import table_section, tree_sections

        methods = table_section("Four methods", method_rows(result.methods), sentence)
        report.write(html, title, [methods, *tree_sections(best, "The optimal tree")])
    summary = {
        name: {
            "objective": run.model.objective_,
            "n_leaves": run.model.n_leaves_,
            "test_accuracy": run.test_accuracy,
            "seconds": run.seconds,
        }
        for name, run in result.methods.items()
    }
    comparison = aligned(method_rows(result.methods))
    text = paragraphs(title, comparison, "The optimal tree:", best.export(), sentence)
    cli.emit({"methods": summary, "rashomon_count": result.rashomon.count_}, text, as_json=as_json)
