"""Every command of every piece follows docs/conventions.md."""

import importlib
import json
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from assaykit.cli import Commands
from workspace import PIECES

GROUPS = {piece.name: importlib.import_module(f"{piece.module}.cli").main for piece in PIECES}
COMMANDS = [(piece, name) for piece, group in GROUPS.items() for name in group.commands]
DEFAULTS = {"--seed": {0, None}, "--n-jobs": {1}, "--device": {"auto"}}
SPELLED_OTHERWISE = {"--output", "--random-state", "--jobs", "--workers", "--threads", "--report"}
HEAVY = {
    "jinja2",
    "matplotlib",
    "numba",
    "numpy",
    "pandas",
    "scipy",
    "sklearn",
    "torch",
    "transformers",
}

each_piece = pytest.mark.parametrize("piece", GROUPS)
each_command = pytest.mark.parametrize(("piece", "name"), COMMANDS)


def assert_one_line_error(piece, arguments, cause):
    result = CliRunner().invoke(GROUPS[piece], arguments, catch_exceptions=False)
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.count("\n") == 1
    assert cause in result.stderr


@each_piece
def test_a_piece_has_the_shared_group_a_demo_and_a_version(piece):
    assert isinstance(GROUPS[piece], Commands)
    assert not any(param.required for param in GROUPS[piece].commands["demo"].params)
    version = next(p for p in PIECES if p.name == piece).project["version"]
    assert version in CliRunner().invoke(GROUPS[piece], ["--version"]).stdout
    assert_one_line_error(piece, ["no-such-command"], "no-such-command")


@each_piece
def test_help_loads_nothing_heavy_and_answers_within_a_second(piece):
    script = f"""
import json, sys, time
from {piece}.cli import main
for command in [[], *([name] for name in main.commands)]:
    try:
        main([*command, "--help"])
    except SystemExit as end:
        assert end.code == 0
print(json.dumps([time.process_time(), list(sys.modules)]), file=sys.stderr)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    cpu_seconds, modules = json.loads(run.stderr)
    assert not HEAVY & set(modules)
    assert cpu_seconds < 1


@each_command
def test_options_are_shared_and_explained(piece, name):
    command = GROUPS[piece].commands[name]
    options = {flag: p for p in command.params if isinstance(p, click.Option) for flag in p.opts}
    assert command.help
    assert all(option.help for option in options.values())
    assert options["--json"].is_flag
    assert not SPELLED_OTHERWISE & set(options)
    for flag in DEFAULTS.keys() & options.keys():
        assert options[flag].to_info_dict()["default"] in DEFAULTS[flag]


@each_command
def test_a_usage_error_is_one_line(piece, name):
    assert_one_line_error(piece, [name, "--no-such-flag"], "--no-such-flag")


@each_command
def test_a_missing_input_is_one_line_and_writes_nothing(piece, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    required = [param for param in GROUPS[piece].commands[name].params if param.required]
    if not any(isinstance(param, click.Argument) for param in required):
        pytest.skip("it reads no file")
    arguments = [name, "--json"]
    for param in required:
        arguments += [param.opts[0], "x"] if isinstance(param, click.Option) else ["absent.file"]
    assert_one_line_error(piece, arguments, "absent.file")
    assert not list(tmp_path.iterdir())


@each_piece
def test_the_api_is_small_and_documented(piece):
    module = importlib.import_module(piece)
    assert module.__all__
    assert all(getattr(module, name).__doc__ for name in module.__all__)
    source = next(p for p in PIECES if p.name == piece).source
    assert {path.stem for path in source.glob("[!_]*.py")} == {"cli"}
