from perdure.activities.workspace import pdfs
from support.pdfs import pdf


async def test_a_pdf_is_read_as_pages_and_never_changed(tools):
    path = tools.put("paper", data := pdf(["Café", "two"], [], ["one", "two", "three"], ["end"]))
    assert (await tools("read", file_path="paper")).text.startswith(
        "1\t<<page 1 of 4>>\n2\tCafé\n3\ttwo\n4\t<<page 2 of 4>>\n5\t(no text"
    )
    assert (await tools("read", file_path="paper", page=3, offset=2, limit=2)).text == (
        "2\tone\n3\ttwo\n[Lines 2-3. Go on with page=3 and offset=4.]"
    )
    assert "only 4 pages" in (await tools("read", file_path="paper", page=5)).text
    for output in (
        await tools("edit", file_path="paper", old_string="Catalog", new_string="x"),
        await tools("write", file_path="paper", content="x"),
    ):
        assert "is a PDF" in output.text and path.read_bytes() == data


async def test_a_damaged_endless_or_huge_pdf_is_refused(tools, monkeypatch):
    tools.put("cut.pdf", pdf(["a"])[:60])
    assert (await tools("read", file_path="cut.pdf")).error.code == "FS_BAD_PDF"
    monkeypatch.setattr(pdfs, "PROCESSOR_SECONDS", 1)
    tools.put("bomb.pdf", pdf(["a"], forms=12))
    assert "take more than 1 s" in (await tools("read", file_path="bomb.pdf")).text
    with tools.put("huge.pdf", pdf(["a"])).open("ab") as file:
        file.truncate(pdfs.MAX_PDF_BYTES + 1)
    assert "the limit for a PDF" in (await tools("read", file_path="huge.pdf")).text


async def test_a_pdf_with_a_password_is_refused_with_that_reason(tools):
    lock = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'ab' * 32}> /U <{'cd' * 32}> >> /Root"
    tools.put("locked.pdf", pdf(["a"]).replace(b"/Root", lock.encode()))
    output = await tools("read", file_path="locked.pdf")
    assert output.error.code == "FS_BAD_PDF" and "it needs a password" in output.text
