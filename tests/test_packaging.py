"""Perdure as users get it: built, and installed far from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from perdure.testing import call
from support.shell import Shell, using

ROOT = Path(__file__).parents[1]
NOT_SHIPPED = {"tests", "docs", "benchmarks", "examples", "scripts", "deploy", "build", "dist"}
OFFLINE = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the working tree, as a git repository."""
    copy = tmp_path_factory.mktemp("source") / "perdure"
    litter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "node_modules")
    shutil.copytree(ROOT, copy, ignore=litter)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        run(*git, *arguments, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source):
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, str(source), cwd=source.parent)
    return next(source.parent.glob("*.whl"))


def test_the_wheel_has_every_module_and_asset_and_nothing_else(source, wheel):
    tracked = [Path(name) for name in run("git", "ls-files", "-z", cwd=source).split("\0") if name]
    modules = [path for path in tracked if path.suffix == ".py" and path.parts[0] not in NOT_SHIPPED]
    folders = {path.parts[0] for path in modules}
    expected = {f"perdure/{path}" for path in tracked if path.parts[0] in folders} | {"perdure/py.typed"}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_installed_copy_runs_an_agent_and_exposes_only_its_own_name(
    origin, source, wheel, model, tmp_path
):
    prefix = tmp_path / "venv"
    venv.create(prefix, symlinks=True)
    python, site = prefix / "bin" / "python", next(prefix.glob("lib/python*/site-packages"))
    # This lends the dependencies. It does not lend the checkout, since .pth files there are not read.
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    what = wheel if origin == "wheel" else f"git+{source.as_uri()}"
    run(python, "-m", "pip", "install", *OFFLINE, "--ignore-installed", "--no-compile", what, cwd=tmp_path)

    names = ["perdure", "worker", "workflows", "activities", "client", "core", "store", "testing"]
    probe = f"from importlib.util import find_spec as f; print(*[f(n).origin for n in {names} if f(n)])"
    assert run(python, "-c", probe, cwd=tmp_path).strip() == str(site / "perdure" / "__init__.py")

    model.add(call("write", file_path="made.txt", content="installed"), "Done.")
    with Shell(tmp_path, prefix / "bin" / "perdure") as shell:
        (shell.cwd / "perdure.py").write_text("raise SystemExit('shadowed')")
        assert shell.run("run", "Go.", *using(model)) == "Done."
        assert shell.stack.read().fingerprint.python.startswith(str(prefix))
    assert (shell.cwd / "made.txt").read_text() == "installed"
