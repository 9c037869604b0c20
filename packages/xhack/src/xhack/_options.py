"""The options that describe an audit, and the audit that they describe."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from assaykit import InputError, cli

from ._choices import EXPLAINERS, TASKS

if TYPE_CHECKING:
    from ._audit import Audit

_FROM_A_PLAN = ("seed", "score", "tolerance", "explainer", "n_explain", "n_background")

audit_options = cli.combined(
    cli.table_options,
    click.option("--drop-unlabelled", is_flag=True, help="Leave out rows that have no target."),
    click.option("--task", type=click.Choice(TASKS), help="By default, what the target suggests."),
    click.option(
        "--target-class", metavar="LABEL", help="Explain its probability; else the last's."
    ),
    click.option("--split-column", metavar="COL", help="Labels rows train, validation or test."),
    click.option("--group-column", metavar="COL", help="Rows that share its value stay together."),
    click.option(
        "--feature-group",
        multiple=True,
        metavar="NAME=COL,COL",
        help="Columns that count as one feature. Repeatable.",
    ),
    click.option("--model", type=cli.FILE, help="The author's XGBoost or LightGBM file."),
    click.option(
        "--model-classes",
        metavar="A,B",
        help="The labels that the model numbers 0, 1, ...; by default, in sorted order.",
    ),
    click.option(
        "--space",
        default="default",
        metavar="NAME",
        help="default, full, around (near --model's settings), or FILE.py:function.",
    ),
    click.option(
        "--score",
        metavar="NAME",
        help="A scikit-learn scorer. By default accuracy, roc_auc if a class is rare, or r2.",
    ),
    click.option("--tolerance", default=0.01, help="How far below the baseline is still as good."),
    click.option(
        "--explainer",
        type=click.Choice(EXPLAINERS),
        default="batched",
        help="Ours, or one of shap's slower three.",
    ),
    click.option("--n-explain", default=64, help="Rows to explain."),
    click.option("--n-background", default=16, help="Background rows."),
    click.option(
        "--storage",
        metavar="PATH",
        help="A journal file or database URL that keeps the trials, to resume and reuse them.",
    ),
    cli.n_jobs_option,
    cli.seed_option,
    cli.json_option,
)


def input_files(options: dict[str, Any]) -> list[Path]:
    return [options[name] for name in ("data", "model") if options[name]]


def storage_file(options: dict[str, Any]) -> Path | None:
    return Path(place) if (place := options["storage"]) and "://" not in place else None


def follow_plan(path: Path, options: dict[str, Any]) -> int | None:
    """Let the plan set plain options that were not given. Return its budget, if none was."""
    from ._choices import SPACES
    from ._plan import load

    plan, source = load(path), click.get_current_context().get_parameter_source
    names = [*_FROM_A_PLAN, "task", "target_class"]
    names += ["space"] if plan.settings.get("space") in SPACES else []
    for name in names:
        if source(name) == ParameterSource.DEFAULT and name in plan.settings:
            options[name] = plan.settings[name]
    return plan.n_trials if source("trials") == ParameterSource.DEFAULT else None


def open_audit(options: dict[str, Any]) -> "Audit":
    """The author's model, if there is one, sets the bar and is added to the audit."""
    from sklearn.frozen import FrozenEstimator

    from . import Audit

    X, y, by_row = _read(options)
    model = _author_model(options, y)
    baseline = FrozenEstimator(model) if model is not None and options["split_column"] else model
    if model is not None and not options["split_column"]:
        cli.note(
            "without --split-column the model may have seen the validation rows, so the baseline "
            "is its settings fitted afresh, and its own score means little"
        )
    audit = Audit(
        X,
        y,
        baseline=baseline,
        space=_space(options["space"], model),
        feature_groups=_feature_groups(options["feature_group"]),
        **{name: options[name] for name in (*_FROM_A_PLAN, "task", "target_class", "storage")},
        **by_row,
    )
    if model is not None:
        audit.add(model, "author")
    return audit


def _read(options: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    from assaykit import datasets, tables

    roles = {"split": options["split_column"], "row_groups": options["group_column"]}
    aside = {f"the {role.replace('_', ' ')}": name for role, name in roles.items() if name}
    reading = {name: options[name] for name in ("drop", "text", "decimal")}
    read = datasets.read(options["data"], options["target"], aside=aside, **reading)
    if read.unlabelled_lines and not options["drop_unlabelled"]:
        raise InputError(
            f"{options['data']}, line {read.unlabelled_lines[0]}: the label in {read.target!r} is "
            f"missing, as in {len(read.unlabelled_lines):,} rows in all; see --drop-unlabelled"
        )
    by_row = {}
    for role, name in ((role, read.rows.find(name)) for role, name in roles.items() if name):
        by_row[role] = read.rows.columns[name]
        for row in (row for row, cell in enumerate(by_row[role]) if cell in tables.MISSING):
            raise read.rows.error_at(name, row, "is missing")
    for note in read.notes:
        cli.note(note)
    is_whole = read.y.dtype.kind == "f" and (read.y % 1 == 0).all() and abs(read.y).max() < 2**53
    return read.X, read.y.astype("int64") if is_whole else read.y, by_row


def _author_model(options: dict[str, Any], y: Any) -> Any:
    from sklearn.base import is_classifier

    from . import load_model

    if not options["model"]:
        if options["model_classes"]:
            raise InputError("--model-classes needs --model")
        return None
    model = load_model(options["model"])
    if not is_classifier(model) and not options["model_classes"]:
        return model
    labels = sorted(set(y.tolist()))
    if options["model_classes"]:
        given = [name.strip() for name in options["model_classes"].split(",")]
        if sorted(given) != sorted(map(str, labels)):
            raise InputError(f"--model-classes must put these in order: {labels!r:.80}")
        labels.sort(key=lambda label: given.index(str(label)))
    elif labels != list(range(len(labels))) and len(labels) == len(model.classes_):
        cli.note(f"taking the model's classes 0, 1, ... for {labels!r:.80}; see --model-classes")
    return load_model(options["model"], labels)


def _space(name: str, model: Any) -> Any:
    from . import around

    if name == "around" and model is None:
        raise InputError("--space around needs --model")
    return around(model) if name == "around" else cli.load_callable(name) if ":" in name else name


def _feature_groups(given: tuple[str, ...]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name, equals, columns in (item.partition("=") for item in given):
        if not equals or not name.strip():
            raise InputError(f"--feature-group takes NAME=COL,COL, not {name!r:.40}")
        groups.setdefault(name.strip(), []).extend(columns.split(","))
    return groups
