"""Finds the packages, so that no tool or test holds a list of them."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CONSTRAINTS = ROOT / "tools" / "constraints.txt"


@dataclass(frozen=True)
class Package:
    folder: Path
    manifest: dict[str, Any]

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def project(self) -> dict[str, Any]:
        return dict(self.manifest["project"])

    @property
    def module(self) -> str:
        return "assaykit" if self.name == "common" else self.name

    @property
    def source(self) -> Path:
        return self.folder / "src" / self.module

    @property
    def extras(self) -> dict[str, list[str]]:
        return dict(self.project.get("optional-dependencies", {}))

    def with_extras(self) -> str:
        """What pip takes to install it from its folder, with every extra."""
        return f"{self.folder}[{','.join(self.extras)}]" if self.extras else str(self.folder)

    def group(self, name: str) -> list[str]:
        """One of its dependency groups: `test` or `bench`."""
        return list(self.manifest.get("dependency-groups", {}).get(name, []))


def read_manifest(folder: Path) -> dict[str, Any]:
    return tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))


PACKAGES = [
    Package(path.parent, read_manifest(path.parent))
    for path in sorted(ROOT.glob("packages/*/pyproject.toml"))
]
PIECES = [package for package in PACKAGES if package.name != "common"]


def import_contracts() -> str:
    """The dependency rule, as import-linter's configuration."""
    modules = "".join(f"\n    {package.module}" for package in PACKAGES)
    return f"""\
[importlinter]
root_packages ={modules}
include_external_packages = True

[importlinter:contract:layers]
name = Pieces import the common package, never each other
type = layers
layers =
    {" | ".join(piece.module for piece in PIECES)}
    assaykit

[importlinter:contract:torch]
name = In the common package, only assaykit.lm and assaykit.networks import torch
type = forbidden
source_modules = assaykit
forbidden_modules = torch
ignored_imports =
    assaykit.lm.** -> torch
    assaykit.networks -> torch
unmatched_ignored_imports_alerting = none
"""
