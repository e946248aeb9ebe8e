"""Packs this commit's code and manual, which later versions are tested against: `make record-release`.

Only `unreleased` is ever written.
"""

import io
import json
import subprocess
import tarfile
import tomllib
from importlib import import_module
from pathlib import Path

import typer

from perdure.__main__ import app

ROOT = Path(__file__).absolute().parents[1]
PUBLIC = ("perdure", "perdure.plugin", "perdure.sdk", "perdure.store", "perdure.testing")


def tracked(*patterns: str) -> dict[str, bytes]:
    listed = subprocess.check_output(["git", "ls-files", "-z", "--", *patterns], cwd=ROOT, text=True)
    return {name: (ROOT / name).read_bytes() for name in listed.split("\0")[:-1]}


def surface() -> bytes:
    commands = typer.main.get_command(app).commands.items()
    flags = {
        name: [opt for each in one.params for opt in each.opts if opt[0] == "-"] for name, one in commands
    }
    exports = {module: sorted(import_module(module).__all__) for module in PUBLIC}
    return json.dumps({"commands": flags, "exports": exports}, indent=1).encode()


def pack(folder: str, files: dict[str, bytes]) -> None:
    with tarfile.open(path := ROOT / "tests/upgrades" / folder / "unreleased.tar.xz", "w:xz") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    print(f"Wrote {path.relative_to(ROOT)}.")


if __name__ == "__main__":
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    code = tracked(":(glob)*.py", ":!client/web/static", *(name.partition(".")[2] for name in packages[1:]))
    pack("releases", {f"perdure/{name}": data for name, data in code.items()})
    pack("manuals", tracked("README.md", "docs/*.md") | {"surface.json": surface()})
