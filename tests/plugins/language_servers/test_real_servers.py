"""One test with pyright is part of the suite. `make test-language-servers` runs the others."""

import codecs
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from perdure.plugins.language_servers.activities import catalogue
from perdure.testing import call
from support.processes import ForkedWorker
from support.world import unique

INSTALLED = Path(sys.prefix, "language-servers")
PATIENT = {"wait_ms": 200_000, "timeout_ms": 200_000}
PLUGINS = ("local", "sandbox", "files", "shell", "language_servers")


@dataclass
class Project:
    """`area` is defined in one file. On line `line` of `main` it is called with 2, after a wide character."""

    program: str
    folder: Path | None
    files: dict[str, str]
    main: str
    line: int
    error: str

    @property
    def library(self):
        return next(name for name in self.files if "shapes" in name)

    def put(self, root, monkeypatch):
        """Only this server is on the PATH."""
        if not (program := shutil.which(self.program, path=self.folder)):
            assert self.folder is None, "run `make test-language-servers`"
            pytest.skip(f"{self.program} is not on the PATH")
        if (
            self.program == "rust-analyzer"
            and subprocess.run([program, "-V"], capture_output=True).returncode
        ):
            pytest.skip("rustup has not installed rust-analyzer")
        monkeypatch.setenv("PATH", f"{Path(program).parent}{os.pathsep}{os.environ['PATH']}")
        others = [one for one in catalogue.BUILT_IN if one.command[0] in (self.program, "tsc")]
        monkeypatch.setattr(catalogue, "BUILT_IN", others)
        for name, text in self.files.items():
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_bytes(text.encode())


PYTHON = {
    "shapes.py": "\ufeffdef area(side: int) -> int:\r\n    return side * side\r\n",
    "main.py": 'from shapes import area\nold: str = 1\nprint("😀é", area(2))\n',
}
TYPESCRIPT = {
    "shapes.ts": "\ufeffexport function area(side: number) {\r\n  return side * side;\r\n}\r\n",
    "main.ts": 'import { area } from "./shapes";\nlet old: string = 1;\nconsole.log("😀é", area(2), old);\n',
    "tsconfig.json": "{}",
}
GO = {
    "shapes.go": "package main\r\n\r\nfunc area(side int) int { return side * side }\r\n",
    "main.go": 'package main\n\nfunc main() { println("😀é", area(2)) }\n',
    "go.mod": "module example.com/shapes\n\ngo 1.21\n",
}
RUST = {
    "src/shapes.rs": "pub fn area(side: i32) -> i32 {\r\n    side * side\r\n}\r\n",
    "src/main.rs": 'mod shapes;\nfn main() {\n    let _ = ("😀é", shapes::area(2));\n}\n',
    "Cargo.toml": '[package]\nname = "shapes"\nversion = "0.1.0"\nedition = "2021"\n',
}
PROJECTS = {
    "pyright": Project(
        "pyright-langserver", Path(sys.prefix, "bin"), PYTHON, "main.py", 3, "reportArgumentType"
    ),
    "tsc": Project("tsc", INSTALLED / "native/node_modules/.bin", TYPESCRIPT, "main.ts", 3, "2345"),
    "tsserver": Project(
        "typescript-language-server",
        INSTALLED / "tsserver/node_modules/.bin",
        TYPESCRIPT,
        "main.ts",
        3,
        "2345",
    ),
    "gopls": Project("gopls", None, GO, "main.go", 3, "IncompatibleAssign"),
    "rust-analyzer": Project("rust-analyzer", None, RUST, "src/main.rs", 3, "E0308"),
}


def each(*names, in_suite=None):
    cases = [pytest.param(PROJECTS[n], id=n, marks=() if n == in_suite else pytest.mark.soak) for n in names]
    return pytest.mark.parametrize("project", cases)


@each(*PROJECTS, in_suite="pyright")
async def test_a_server_checks_edits_answers_lookups_and_renames(project, desk, monkeypatch):
    project.put(desk.cwd, monkeypatch)
    await desk.open(*PLUGINS, language_servers=PATIENT)
    main, library, line = project.main, project.library, project.line
    text = project.files[main].split("\n")[line - 1]

    broken = await desk("edit", file_path=main, old_string="(2)", new_string='("2")')
    _, heading, error = broken.text.split("\n")
    assert heading == f"New errors in {main}:"
    assert error.startswith(f"{line}:{text.index('(2)') + 2}: ") and error.endswith(f"({project.error})")
    mended = await desk("edit", file_path=main, old_string='("2")', new_string="(2)")
    assert mended.text == f"Edited {main}."

    at = {"file_path": main, "line": line, "symbol": "area"}
    defined = (await desk("lsp", operation="definition", **at)).text
    assert defined.startswith(f"{library}:") and "area(side" in defined
    assert "area(side" in (await desk("lsp", operation="hover", **at)).text
    assert "function area" in (await desk("lsp", operation="symbols", file_path=library)).text
    assert defined in (await desk("lsp", operation="symbols", file_path=main, symbol="area")).text
    references = (await desk("lsp", operation="references", **at)).text.split("\n")
    assert {defined, f"{main}:{line}: {text.strip()}"} <= set(references)

    where = {"file_path": library, "line": int(defined.split(":")[1]), "symbol": "area"}
    renamed = await desk("rename_symbol", new_name="surface", **where)
    assert renamed.text == f"Renamed area to surface in:\n{main}\n{library}"
    for name, content in project.files.items():
        assert (desk.cwd / name).read_bytes() == content.replace("area", "surface").encode()

    # The server hears of what a command has changed, in a file that it does not have open.
    await desk("lsp", operation="hover", **at | {"symbol": "surface"})
    await desk("bash", command=f"sed -i.bak s/surface/size/ {library}")
    await desk("read", file_path=main)
    followed = await desk("edit", file_path=main, old_string="surface", new_string="size", replace_all=True)
    assert followed.text.startswith("Edited") and "\n" not in followed.text
    found = await desk("lsp", operation="definition", **at | {"symbol": "size"})
    assert found.text == defined.replace("area", "size")
    assert "size" not in (await desk("lsp", operation="errors", file_path=main)).text


@each("pyright", "tsc", "tsserver")
async def test_a_cold_server_renames_in_every_file_however_it_was_saved(project, desk, monkeypatch):
    project.put(desk.cwd, monkeypatch)
    await desk.open(*PLUGINS, language_servers=PATIENT)
    text, suffix = project.files[project.main], Path(project.main).suffix
    saved = {
        "crlf": lambda text: text.replace("\n", "\r\n").encode(),
        "cr": lambda text: text.replace("\n", "\r").encode(),
        "bom": lambda text: codecs.BOM_UTF8 + text.replace("\n", "; ", 2).replace(";;", ";").encode(),
        "utf16": lambda text: text.encode("utf-16"),
        "latin1": lambda text: text.replace("😀", "ß").encode("latin-1"),
        "separator": lambda text: text.replace("😀", "\u2028").encode(),
        "naïve [name] 100%": lambda text: text.encode(),
    }
    for name, save in saved.items():
        desk.put(name + suffix, save(text))
    renamed = await desk(
        "rename_symbol", file_path=project.library, line=1, symbol="area", new_name="surface"
    )
    assert not renamed.error, renamed.text
    found = {name: (desk.cwd / (name + suffix)).read_bytes() for name in saved}
    assert found == {name: save(text.replace("area", "surface")) for name, save in saved.items()}


@pytest.mark.soak
async def test_a_module_that_a_command_made_and_a_package_that_it_installed_are_known(desk, monkeypatch):
    PROJECTS["pyright"].put(desk.cwd, monkeypatch)
    await desk.open(*PLUGINS, language_servers=PATIENT)
    assert (
        "could not be resolved" in (await desk("write", file_path="a.py", content="import made, got\n")).text
    )
    await desk("bash", command="echo 'x = 1' > made.py")
    assert (await desk("write", file_path="b.py", content="import made\n")).text == "Created b.py."
    install = "python3 -m venv --without-pip .venv && cd .venv/lib/*/site-packages && echo 'x = 1' > got.py"
    await desk("bash", command=install)
    assert (await desk("write", file_path="c.py", content="import got\n")).text == "Created c.py."


@pytest.mark.soak
@pytest.mark.parametrize("place", ["local", "remote"])
@each("pyright", "tsc", "tsserver")
async def test_an_edit_that_breaks_a_type_is_reported_in_its_own_result(
    project, place, world, model, tmp_path, monkeypatch
):
    """With the standard preset. The remote workspace is another process, with a home of its own."""
    project.put(world.cwd, monkeypatch)
    model.add(
        call("edit", file_path=project.main, old_string="(2)", new_string='("2")'),
        call("rename_symbol", file_path=project.library, line=1, symbol="area", new_name="surface"),
        "done",
    )
    preset = world.preset(extends="standard", patch=[{"id": "language_servers", "config": PATIENT}])
    name, home = unique("files"), Path(os.environ["PERDURE_HOME"])
    remote = {
        "PERDURE_HOME": str(tmp_path / "far"),
        "PERDURE_STORE": str(home / "store.db"),
        "PATH": os.environ["PATH"],
    }
    worker = ForkedWorker(
        world.env | remote, tmp_path / "worker.log", "--role", "workspace", "--workspace", name
    )

    def servers():
        folders = (tmp_path / "far" if place == "remote" else home).glob(
            "workspaces/*/processes/language-server-*"
        )
        return list(folders)

    try:
        if place == "remote":
            worker.start()
        session = await world.run(preset=preset, workspace=name if place == "remote" else None)
        edited, renamed = (result.message.text for result in await session.results())
        assert edited.startswith(f"Edited {project.main}.\nNew errors in {project.main}:\n{project.line}:")
        assert project.error in edited
        assert renamed == f"Renamed area to surface in:\n{project.main}\n{project.library}"
        assert len(servers()) == 1
        assert (await world.cli("undo", session.id)).returncode == 0
        for file, content in project.files.items():
            assert (world.cwd / file).read_bytes() == content.encode()
        await session.signal("close")
        await session.handle.result()
        assert servers() == []
    finally:
        worker.kill()
