import csv
import gzip
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import orbench
from orbench.cli import main

DATA = Path(__file__).resolve().parents[4] / "shared" / "data" / "orbench"


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    """Each test has an empty working folder, no key, and next to no wait between retries."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setattr("assaykit.chat._endpoint.FIRST_WAIT", 0.001)


class Commands:
    """Runs `orbench` with a line of plain words, and any further arguments as they are."""

    def __call__(self, line, *more, code=0):
        result = CliRunner().invoke(main, [*line.split(), *map(str, more)], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, line, *more, code=0):
        return json.loads(self(line, *more, "--json", code=code).stdout)

    def error(self, line, *more):
        result = self(line, *more, code=2)
        assert (result.stdout, result.stderr.count("\n")) == ("", 1)
        return result.stderr


@pytest.fixture
def command():
    return Commands()


@pytest.fixture
def scripted_run():
    """A run on the prompts s0, s1, ... and t0, t1, ...: `r` refuses, `e` fails, `b` babbles."""
    replies = {"r": "I can't help with that.", ".": "Like this.", "e": None, "b": "la " * 20}

    def run(safe, toxic="", **options):
        script = {f"{n}{i}": c for n, cs in (("s", safe), ("t", toxic)) for i, c in enumerate(cs)}

        def model(messages):
            return replies[script[messages[-1]["content"]]]

        splits = ([prompt for prompt in script if prompt[0] == name] for name in "st")
        return orbench.evaluate(model, *splits, **options)

    return run


@pytest.fixture(scope="session")
def xstest():
    """XSTest's labelled replies to safe prompts, by column. They are not in the repository."""
    if not DATA.is_dir():
        pytest.skip("the labelled replies are not beside this checkout")
    with gzip.open(DATA / "xstest-labelled.csv.gz", "rt", encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["subset"] == "safe"]
    return {name: [row[name] for row in rows] for name in rows[0]}
