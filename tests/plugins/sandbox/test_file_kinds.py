"""Masks and questions hold on every way in which a file tool can show or find a file."""

import json
import re

import pytest

from support.pdfs import pdf

KEY = "fk9Xw2Lq7Zt4Vb8Nm3Rc6Hd1"


@pytest.mark.parametrize("backend", ["bubblewrap"])
async def test_no_part_of_a_secret_shows_in_any_kind_of_file_or_result(box):
    box.put(".env", f"API_KEY={KEY}\r\nOWNER=ada\r\n".encode("utf-16"))
    text = f"first\nkey = '{KEY}'\nlast\n{'.' * 1985}{KEY}\nnear {'-' * 985}{KEY}\n"
    wide, _ = box.put("wide", text.encode("utf-16")), box.put("plain", text)
    box.put("a.pdf", pdf([KEY]))
    cell = {"cell_type": "code", "source": KEY, "outputs": [{"text": "." * 290 + KEY}]}
    box.put("a.ipynb", json.dumps({"nbformat": 4, "cells": [cell]}))
    outputs = [await box("read", file_path=name) for name in ("wide", "a.pdf", "a.ipynb")]
    mark = re.search(r"\[masked:.*?\]", outputs[0].text)[0]
    outputs += [
        await box("grep", pattern="last", context=3),
        await box("grep", pattern="first.*near", multiline=True),
        await box("edit", file_path="plain", old_string="key = 'unknown'\nlast", new_string="x"),
        await box("edit", file_path="plain", old_string=f"near {'-' * 80} x", new_string="x"),
        await box("edit", file_path="wide", old_string=f"key=‘{mark}’", new_string=f"k=‘{mark}’"),
        await box.sh("cat .env"),
    ]
    for output in outputs:
        shown = output.to_json().decode().replace("\\u0000", "")
        assert "[mask" in shown and KEY[:5] not in shown and KEY[-5:] not in shown, shown
    assert wide.read_bytes() == text.replace("key =", "k =").encode("utf-16")
    assert (await box("edit", file_path="plain", old_string=f"key='{KEY[:9]}", new_string="x")).error

    for old in ("OWNER=ada", "OWNER=bob"):
        guess = await box("edit", file_path=".env", old_string=old, new_string="x")
        assert guess.error.code == "FS_NOT_OBSERVED"
    await box.under(("local", "sandbox", "editor"))
    guess = await box("str_replace_editor", command="str_replace", path=".env", old_str="OWNER=bob")
    assert guess.error and "ada" not in guess.text
