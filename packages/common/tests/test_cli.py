import io
import sys
import time
import warnings

import click
import pytest
from click.testing import CliRunner

from assaykit import InputError, cli, progress
from assaykit.cli import load_callable


def run(action):
    group = cli.Commands()
    group.command("go")(action)
    return CliRunner().invoke(group, ["go"])


def failing(error):
    def action():
        raise error

    return action


def test_bad_input_is_one_printable_line():
    result = run(failing(InputError("two\nlines \x1b[2J")))
    assert (result.exit_code, result.stdout, result.stderr) == (
        2,
        "",
        "error: two lines \\x1b[2J\n",
    )


def test_other_endings_keep_their_meaning():
    assert isinstance(run(failing(ValueError("a bug"))).exception, ValueError)
    assert run(failing(KeyboardInterrupt())).exit_code == 130
    assert run(failing(click.exceptions.Exit(1))).exit_code == 1


def test_only_the_result_goes_to_stdout():
    def action():
        warnings.warn("careful", stacklevel=1)
        cli.note("by the way")
        cli.emit({"é": float("nan")}, "for people", as_json=True)

    result = run(action)
    assert result.stdout_bytes.decode() == '{\n  "é": null\n}\n'
    assert result.stderr == "warning: careful\nnote: by the way\n"


def test_an_input_is_recognised_under_another_name(tmp_path):
    (tmp_path / "data").touch()
    (tmp_path / "link").hardlink_to(tmp_path / "data")
    cli.check_outputs([tmp_path / "new", None], [tmp_path / "data"])
    with pytest.raises(InputError, match="also an input"):
        cli.check_outputs([tmp_path / "link"], [tmp_path / "data"])


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_terminals_only(terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with progress.stopwatch("fitting"):
        time.sleep(0.01)
    assert ("fitting: 00:0" in stream.getvalue()) == terminal


def test_the_users_function_is_found_by_file_or_module(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    (tmp_path / "mine.py").write_text("def double(x):\n    return 2 * x\n")
    assert load_callable(f"{tmp_path / 'mine.py'}:double")(2) == 4
    assert load_callable("math:sqrt")(4) == 2
    for reference, cause in [("math:sqr", "'sqrt'"), ("absent.py:f", "no such"), ("math", "form")]:
        with pytest.raises(InputError, match=cause):
            load_callable(reference)
