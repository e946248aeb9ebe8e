async def test_the_editor_views_creates_replaces_and_inserts(tools):
    await tools.open("local", "editor")

    async def editor(command, path="a/b/f", **arguments):
        return (await tools("str_replace_editor", command=command, path=path, **arguments)).text

    await editor("create", file_text="one\r\ntwo")
    assert "already exists" in await editor("create", file_text="")
    await editor("insert", insert_line=0, new_str="zero")
    await editor("insert", insert_line=3, new_str="three\nfour\n")
    await editor("str_replace", old_str="one\n")
    assert (tools.cwd / "a/b/f").read_bytes() == b"zero\r\ntwo\r\nthree\r\nfour"
    assert await editor("view", view_range=[3, -1]) == "3\tthree\n4\tfour"
    assert await editor("view", ".") == "a/\na/b/"
    assert "only 4 lines" in await editor("insert", insert_line=5, new_str="x")
    assert "needs old_str" in await editor("str_replace")


async def test_the_editor_takes_the_same_files_names_and_near_matches_as_the_file_tools(tools):
    await tools.open("local", "editor")

    async def editor(command, path, **arguments):
        return (await tools("str_replace_editor", command=command, path=path, **arguments)).text

    wide = tools.put("a\u202fb", "\tx = 1\r\n".encode("utf-16"))
    assert "in whitespace" in await editor("str_replace", "a b", old_str="  x = 1", new_str="  x = 2")
    await editor("insert", "a b", insert_line=0, new_str="é")
    assert wide.read_bytes() == "é\r\n\tx = 2\r\n".encode("utf-16")
    assert (await editor("view", "a b")).startswith("1\té\n2\t\tx = 2\n[On disk")
    await editor("create", "n.ipynb", file_text="<<new cell: code>>\none\n")
    await editor("insert", "n.ipynb", insert_line=2, new_str="two")
    assert '"one\\n",\n    "two"\n' in tools.text("n.ipynb")
    assert "must be in a cell" in await editor("insert", "n.ipynb", insert_line=0, new_str="x")
