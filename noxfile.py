"""`nox` runs what CI runs. Name packages to narrow a session: `nox -s tests -- splittrees`."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent / "tools"))
from workspace import CONSTRAINTS, PACKAGES, ROOT, Package, import_contracts, read_manifest

nox.options.default_venv_backend = "venv"
nox.options.reuse_venv = "yes"

GROUPS = read_manifest(ROOT)["dependency-groups"]
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


def install(session: nox.Session, *requirements: str) -> None:
    session.install("--quiet", "--no-compile", "-c", str(CONSTRAINTS), *requirements)


def install_packages(session: nox.Session, *requirements: str) -> None:
    """All in one command, so that pip takes the common package from here, never from an index."""
    install(session, *GROUPS["build"])
    editables = [word for package in PACKAGES for word in ("-e", package.with_extras())]
    install(session, "--no-build-isolation", *editables, *requirements)


def chosen(session: nox.Session) -> tuple[list[Package], list[str]]:
    """The packages named after `--`, and the other arguments."""
    named = [package for package in PACKAGES if package.name in session.posargs]
    return named, [word for word in session.posargs if word not in {p.name for p in named}]


def run_pytest(session: nox.Session, *options: str) -> None:
    install_packages(session, *GROUPS["test"], *(r for p in PACKAGES for r in p.group("test")))
    named, others = chosen(session)
    folders = [str(package.folder / "tests") for package in named]
    session.run("pytest", "--durations=10", *options, *folders, *others, env=ONE_THREAD)


@nox.session
def ruff(session: nox.Session) -> None:
    """Lint, and check the formatting of all code."""
    install(session, "ruff")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@nox.session
def imports(session: nox.Session) -> None:
    """Check the dependency rule with import-linter."""
    install(session, "import-linter")
    config = Path(session.create_tmp()) / "importlinter.ini"
    config.write_text(import_contracts())
    path = os.pathsep.join(str(package.source.parent) for package in PACKAGES)
    session.run("lint-imports", "--no-cache", "--config", str(config), env={"PYTHONPATH": path})


@nox.session
def mypy(session: nox.Session) -> None:
    """Check the source's types, strictly."""
    install_packages(session, *GROUPS["types"])
    session.run("mypy", *(str(package.source) for package in PACKAGES), "tools")


@nox.session
def alone(session: nox.Session) -> None:
    """Install each package from its wheel, with only what it declares, and run it elsewhere."""
    install(session, "uv")
    wheels = Path(session.create_tmp()).resolve() / "wheels"
    shutil.rmtree(wheels, ignore_errors=True)
    folders = [str(package.folder) for package in PACKAGES]
    session.run(
        "pip", "wheel", "--quiet", "-c", str(CONSTRAINTS), "-w", str(wheels), *folders, silent=True
    )
    only_these = ["--exact", "--no-cache", "--no-index", "--find-links", str(wheels)]
    check = ROOT / "tools" / "check_alone.py"
    with tempfile.TemporaryDirectory() as scratch, session.chdir(scratch):
        session.run("uv", "venv", "--quiet", "--python", sys.executable, "env")
        python = Path(scratch, "env", "Scripts" if os.name == "nt" else "bin", "python")
        for package in chosen(session)[0] or PACKAGES:
            name = package.project["name"]
            session.run("uv", "pip", "install", "--quiet", "--python", python, *only_these, name)
            session.run(python, "-I", check, name, package.module, external=True)


@nox.session
def tests(session: nox.Session) -> None:
    """Run all tests but the slow ones."""
    run_pytest(session, "-n", "2", "--dist", "loadfile")


@nox.session(default=False)
def slow(session: nox.Session) -> None:
    """Run the slow tests."""
    run_pytest(session, "-m", "slow")


@nox.session(default=False)
def bench(session: nox.Session) -> None:
    """Run the benchmarks, on one thread. Other arguments go to each `benchmarks/run.py`."""
    named, others = chosen(session)
    packages = [p for p in named or PACKAGES if (p.folder / "benchmarks" / "run.py").exists()]
    install_packages(session, *(peer for package in packages for peer in package.group("bench")))
    env = {**ONE_THREAD, "PYTHONPATH": str(ROOT / "tools")}
    for package in packages:
        session.run("python", package.folder / "benchmarks" / "run.py", *others, env=env)
