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
