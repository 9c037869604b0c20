"""The documented ways to install work from a fresh clone, with nothing beside it."""

import re
import subprocess

import pytest

from workspace import ROOT


def shell_blocks(page):
    return re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.M | re.S)


def bash(script, folder):
    run = subprocess.run(["bash", "-ec", script], cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.fixture
def clone(tmp_path):
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "assaykit"], check=True)
    return tmp_path / "assaykit"


def test_ci_runs_the_readmes_test_command():
    assert (ROOT / ".ci" / "run").read_text().endswith(shell_blocks("README.md")[1])


@pytest.mark.slow
def test_the_readmes_first_command_runs_the_demo(clone):
    assert "The optimal tree" in bash(shell_blocks("README.md")[0], clone)


@pytest.mark.slow
@pytest.mark.parametrize("route", shell_blocks("docs/installing.md"), ids=lambda route: route[:40])
def test_each_route_gives_a_piece_that_runs_without_the_checkout(route, clone, tmp_path):
    script = f"""
python3 -m venv {tmp_path}/env && . {tmp_path}/env/bin/activate
URL=git+file://localhost{clone}
{route}
cd {tmp_path} && rm -rf {clone}
printf 'x,y\\n1,a\\n2,b\\n' > rows.csv
splittrees fit rows.csv --target y --method greedy --html tree.html
"""
    assert "x <= 1.5: predict a" in bash(script, clone)
    assert "<svg" in (tmp_path / "tree.html").read_text(encoding="utf-8")
