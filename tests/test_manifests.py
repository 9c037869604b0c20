"""All packages have one shape, and declare what they import."""

import ast
import os
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from workspace import PACKAGES, PIECES, ROOT, import_contracts, read_manifest

each_package = pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)


def test_the_roots_extras_name_every_piece():
    extras = read_manifest(ROOT)["project"]["optional-dependencies"]
    for piece in PIECES:
        assert extras[piece.name] == [f"assaykit-{piece.name} @ {{root:uri}}/packages/{piece.name}"]
    assert Requirement(*extras["all"]).extras == set(extras) - {"all"}
    for requirement in (r for name, group in extras.items() if name != "all" for r in group):
        assert (ROOT / requirement.partition("{root:uri}/")[2] / "pyproject.toml").exists()


@each_package
def test_a_package_has_the_shared_shape(package):
    project = package.project
    assert (project["name"], project["requires-python"]) == (f"assaykit-{package.name}", ">=3.11")
    assert (package.folder / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    assert f"\n## {project['version']}\n" in (package.folder / "CHANGELOG.md").read_text(
        encoding="utf-8"
    )
    assert (package.source / "py.typed").exists()
    assert list(package.folder.glob("tests/test_*.py"))
    assert f"(packages/{package.name}/README.md)" in (ROOT / "README.md").read_text(
        encoding="utf-8"
    )


@pytest.mark.parametrize("piece", PIECES, ids=lambda piece: piece.name)
def test_a_piece_is_publishable(piece):
    requirements = {r.name: r for r in map(Requirement, piece.project["dependencies"])}
    assert not any(requirement.url for requirement in requirements.values())
    assert "<1" in str(requirements["assaykit-common"].specifier).split(",")
    assert piece.project["scripts"] == {piece.name: f"{piece.module}.cli:main"}


def imported_modules(source):
    for path in source.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                yield node.module.partition(".")[0]


@each_package
def test_every_imported_library_is_declared(package):
    listed = [
        *package.project["dependencies"],
        *(r for extra in package.extras.values() for r in extra),
    ]
    declared = {canonicalize_name(Requirement(requirement).name) for requirement in listed}
    providers = packages_distributions()
    outside = (
        set(imported_modules(package.source))
        - sys.stdlib_module_names
        - {"assaykit", package.module}
    )
    assert {m for m in outside if not declared & set(map(canonicalize_name, providers[m]))} == set()


@pytest.mark.parametrize(
    ("added", "allowed"), [("json", True), ("torch", False), (PIECES[0].module, False)]
)
def test_the_import_contracts_catch_a_breach(added, allowed, tmp_path):
    for package in PACKAGES:
        shutil.copytree(
            package.source, tmp_path / package.module, ignore=shutil.ignore_patterns("__pycache__")
        )
    (tmp_path / "assaykit" / "added.py").write_text(f"def late():\n    import {added}\n")
    (tmp_path / ".importlinter").write_text(import_contracts())
    linter = Path(sysconfig.get_path("scripts")) / "lint-imports"
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    run = subprocess.run([linter], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (run.returncode == 0) == allowed
    assert ("assaykit.added" in run.stdout) != allowed
