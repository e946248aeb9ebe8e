import json

import nbformat
import pytest
from nbformat import v4


def notebook():
    plot = v4.new_output("display_data", {"image/png": "iVBORw0K" * 300, "text/plain": "<Figure>"})
    error = v4.new_output("error", ename="E", evalue="e", traceback=["\x1b[31m----> 1 cell = 1\x1b[0m"])
    cells = [
        v4.new_markdown_cell("# Café <b>\ntext"),
        v4.new_code_cell("cell = 1\nplot(cell)\n", outputs=[plot, error], execution_count=1),
        v4.new_code_cell(""),
    ]
    return v4.new_notebook(cells=cells, metadata={"scale": 1e-07})


def saved():
    return nbformat.writes(notebook()) + "\n"


async def edit(tools, old, new, **more):
    return await tools("edit", file_path="n.ipynb", old_string=old, new_string=new, **more)


def cells(path):
    nbformat.validate(found := nbformat.read(path, 4))
    return [(cell.cell_type, cell.source, len(cell.get("outputs", ()))) for cell in found.cells]


async def test_a_notebook_is_read_as_cells_with_short_outputs(tools):
    long = notebook()
    long.cells[2].outputs = [v4.new_output("stream", text="".join(f"0%\r{n}\n" for n in range(1000)))]
    tools.put("n.ipynb", nbformat.writes(long))
    lines = [line.partition("\t")[2] for line in (await tools("read", file_path="n.ipynb")).text.split("\n")]
    assert lines[:12] == [
        *("<<cell 1: markdown>>", "# Café <b>", "text", "<<cell 2: code>>", "cell = 1", "plot(cell)", ""),
        *("<<output>> <Figure> (image/png not shown)", "<<output>> ----> 1 cell = 1"),
        *("<<cell 3: code>>", "", "<<output>> 0"),
    ]
    assert "<<output>> [970 lines are left out]" in lines and lines[-2] == "<<output>> 999"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("<b>", r"\u003cb\u003e").replace("1e-07", "1.0E-7").encode("utf-16"),
        lambda text: json.dumps(json.loads(text), separators=(",", ":")).encode(),
        lambda text: json.dumps(nbformat.reads(text, 4), indent="\t").encode(),
    ],
    ids=["jupyter", "windows", "other-escapes", "one-line", "sources-as-strings"],
)
async def test_an_edit_to_a_cell_changes_no_other_byte(tools, save):
    path = tools.put("n.ipynb", save(text := saved()))
    output = await edit(
        tools, "cell = 1", "cell = 2", more_edits=[{"old_string": "text", "new_string": 'a "b"'}]
    )
    assert output.text.endswith("The outputs are from before the change.")
    assert path.read_bytes() == save(text.replace('"cell = 1', '"cell = 2').replace('"text"', r'"a \"b\""'))


async def test_cells_are_added_retyped_and_deleted_as_jupyter_would_save_them(tools):
    path = tools.put("n.ipynb", saved())
    await tools("read", file_path="n.ipynb")
    await edit(tools, "cell", "unit", replace_all=True)
    await edit(tools, "<<cell 3: code>>\n", "<<new cell: markdown>>\nnew\ntext\n<<cell 3: code>>\nlast()")
    await edit(tools, "<<cell 1: markdown>>", "<<cell 1: code>>")
    code = ("code", "unit = 1\nplot(unit)\n", 2)
    assert cells(path) == [
        ("code", "# Café <b>\ntext", 0),
        code,
        ("markdown", "new\ntext", 0),
        ("code", "last()", 0),
    ]
    await edit(tools, f"<<cell 2: code>>\n{code[1]}\n<<output>> <Figure> (image/png not shown)\n", "")
    assert [source for _, source, _ in cells(path)] == ["# Café <b>\ntext", "new\ntext", "last()"]
    assert path.read_text() == nbformat.writes(nbformat.read(path, 4)) + "\n"

    await tools("write", file_path="new.ipynb", content="<<cell 1: markdown>>\nHi\n<<new cell: code>>\nx\n")
    assert cells(tools.cwd / "new.ipynb") == [("markdown", "Hi", 0), ("code", "x", 0)]


async def test_no_change_leaves_a_notebook_invalid(tools):
    path = tools.put("n.ipynb", text := saved())
    await tools("read", file_path="n.ipynb")
    for output, said in [
        (await edit(tools, "<<cell 1: markdown>>\n", ""), "must be in a cell"),
        (await edit(tools, "text", "text\n<<cell 2: code>>\nx"), "<<new cell: code>>"),
        (await edit(tools, "<<output>> ----> 1 cell = 1\n", ""), "Outputs change only"),
        (await edit(tools, "<Figure>", "x"), "is not in"),
        (await edit(tools, '"nbformat": 4,', '"nbformat": 4'), "not JSON"),
        (await edit(tools, '"execution_count": 1', '"execution_count": "1"'), "/cells/1/execution_count"),
        (await tools("write", file_path="n.ipynb", content="print(1)"), "not JSON"),
        (await tools("write", file_path="other.ipynb", content='{"cells": []}'), "nbformat"),
    ]:
        assert output.error and said in output.text, output.text
    assert path.read_text() == text and list(tools.cwd.iterdir()) == [path]
    assert "in its JSON" in (await edit(tools, '"scale": 1e-07', '"scale": 2')).text
    assert path.read_text() == text.replace("1e-07", "2")


async def test_a_broken_notebook_is_text_that_can_be_mended_and_a_huge_one_is_refused(tools):
    path = tools.put("n.ipynb", "<<<<<<< ours\n=======\n" + (text := saved()))
    shown = (await tools("read", file_path="n.ipynb")).text
    assert shown.startswith("1\t<<<<<<< ours") and "not as cells: Invalid JSON" in shown
    await edit(tools, "<<<<<<< ours\n", ""), await edit(tools, "=======\n", "")
    assert path.read_text() == text
    tools.put("n.ipynb", '{"cells": ' + "[" * 100_000)
    assert "not as cells" in (await tools("read", file_path="n.ipynb")).text
    for item, count in (
        ("0,", 2_000_001),
        ("{},", 100_001),
        ("[[[[[]]]]],", 100_001),
        ('{"cell_type": "raw", "source": ""},', 10_001),
    ):
        tools.put("n.ipynb", f'{{"nbformat": 4, "cells": [{item * count} 0]}}')
        assert (await tools("read", file_path="n.ipynb")).error.code == "TOO_LARGE"
        assert (await edit(tools, "4", "5")).error.code == "TOO_LARGE"


async def test_grep_finds_in_a_notebook_what_read_shows_and_at_its_lines(tools):
    async def grep(pattern, **more):
        return (await tools("grep", pattern=pattern, **more)).text

    tools.put("sub/n.ipynb", saved())
    tools.put("broken.ipynb", "<<<<<<< HEAD\nplot(1)\n")
    assert "\n6\tplot(cell)\n" in (await tools("read", file_path="sub/n.ipynb")).text
    assert await grep("^plot") == "broken.ipynb\n2: plot(1)\n\nsub/n.ipynb\n6: plot(cell)"
    assert await grep("plot", path="sub/n.ipynb", output="counts") == "sub/n.ipynb: 1"
    assert await grep("^plot", include="sub/*", output="files") == "sub/n.ipynb"
    assert await grep("iVBOR|cell_type") == await grep("plot", include="*.py") == "No matches."
