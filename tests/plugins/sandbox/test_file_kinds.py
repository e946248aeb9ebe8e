"""Masks and questions hold on every way in which a file tool can show or find a file."""

import json
import re

import pytest

from perdure.core.approval import APPROVED, ApprovalRequest
from support.pdfs import pdf

KEY = "fk9Xw2Lq7Zt4Vb8Nm3Rc6Hd1"


async def approved(box, name, **arguments):
    """What it asked, and its result once that is granted."""
    asked = ApprovalRequest.of(await box(name, **arguments))
    request = box.request(**arguments).replace(grants={APPROVED: [asked.grant]})
    return asked.reason, await box.attempt(name, request)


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


async def test_a_look_alike_is_as_guarded_as_the_file_itself(box, tmp_path):
    box.git("init")
    box.put("my\u00a0app.env", f"API_KEY={KEY}\n")
    reason, output = await approved(box, "read", file_path="my app.env")
    assert "my\u00a0app.env" in reason and "API_KEY=[masked:" in output.text

    box.put(tmp_path / "user/Desktop/Scan 9.41\u202fAM.pdf", pdf(["receipt"]))
    reason, output = await approved(box, "read", file_path="~/Desktop/Scan 9.41 AM.pdf")
    assert "\u202fAM.pdf, in your home folder" in reason and "2\treceipt" in output.text

    key = box.put(tmp_path / "user/.ssh/id\u00a0key", "private")
    (box.cwd / "a\u00a0link").symlink_to(key)
    config = box.text(".git/config")
    for output in (
        await box("read", file_path="a link"),
        await box("grep", pattern=".", path="a link"),
        await box("read", file_path="~/.ssh/id key"),
        await box("read", file_path="~/.ssh/id-key"),
        await box("edit", file_path="a link", old_string="privat", new_string="x"),
        await box("edit", file_path=".git/con\ufb01g", old_string="[core]", new_string="[x]"),
    ):
        assert output.error.code in ("SANDBOX_DENIED", "FS_NOT_FOUND")
        assert "private" not in output.text and not re.search("id(\u00a0|.u00a0)key", output.text)
    assert (key.read_text(), box.text(".git/config")) == ("private", config)
