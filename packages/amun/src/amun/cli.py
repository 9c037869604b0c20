"""The `amun` command."""

from pathlib import Path

import click

from assaykit import cli

from ._commands import auditing, options, unlearning

_COMMANDS = [
    unlearning.unlearn_command,
    auditing.references_command,
    auditing.audit_command,
    auditing.compare_command,
]


@click.group(cls=cli.Commands, commands=_COMMANDS)
@click.version_option(package_name="assaykit-amun")
def main() -> None:
    """Make a classifier forget training samples, and measure whether it did."""


@main.command()
@click.option("--n-seeds", type=click.IntRange(1, 1000), default=3, help="Runs to average.")
@options.methods
@cli.seed_option
@cli.n_jobs_option
@cli.html_option
@cli.json_option
def demo(
    n_seeds: int,
    methods: list[str] | None,
    seed: int,
    n_jobs: int,
    html: Path | None,
    as_json: bool,
) -> None:
    """Compare the methods on a small network that must forget 100 of 1,000 MNIST digits."""
    from . import _demo
    from ._comparing import chosen_methods
    from ._files import check_page
    from ._summaries import comparison_text, comparison_title

    cli.check_outputs([html])
    check_page(html)
    chosen_methods(methods, use_remain=True, can_retrain=True)
    summary = _demo.run(range(seed, seed + n_seeds), methods, n_jobs)
    if html:
        from ._page import write_comparison

        write_comparison(html, comparison_title(summary), summary["methods"])
    cli.emit(summary, comparison_text(summary), as_json=as_json)


@main.command()
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="A new folder."
)
@cli.seed_option
@cli.json_option
def example(out: Path, seed: int, as_json: bool) -> None:
    """Write the demo's data, recipe and trained model, to try the other commands on."""
    from ._demo import write_example

    names, kept = write_example(out, seed)
    if kept:
        cli.note(f"left as they were: {', '.join(kept)}")
    folder = click.format_filename(out)
    cli.emit({"out": folder, "files": names}, f"{folder}: {', '.join(names)}", as_json=as_json)
