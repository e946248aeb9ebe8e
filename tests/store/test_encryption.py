import pytest
from temporalio.api.common.v1 import Payload

from perdure.core.encryption import KEY_VARIABLE, WrongKey, payload_codec
from perdure.core.errors import SetupError
from perdure.core.stream import Frame
from support.stored_log import StoredLog, texts


async def test_an_encrypted_store_works_with_no_plain_text_in_its_files(opened, tmp_path, key):
    store = await opened(str(tmp_path / "store.db"))
    head = await StoredLog(store, "visible-id").say("private words", blobs={"a" * 32: b"private blob"})
    frame = Frame(kind="output", stream="s", turn=1, step=1, text="private output")
    await store.publish("visible-id", [frame])
    async with store.subscribe("visible-id") as subscription:
        assert await subscription.next() == [frame]
    assert await texts(store, head) == ["private words"]
    assert await store.get_blob("a" * 32) == b"private blob"
    assert (await store.session("visible-id")).status.title == "private words"
    assert len(await store.search("private")) == 1
    on_disk = b"".join(path.read_bytes() for path in tmp_path.iterdir() if "shm" not in path.name)
    assert b"visible-id" in on_disk
    assert b"private" not in on_disk


async def test_a_wrong_missing_short_or_unexpected_key_is_a_clear_error(opened, url, tmp_path, monkeypatch):
    await opened(plain := str(tmp_path / "plain.db"))
    monkeypatch.setenv(KEY_VARIABLE, "k" * 32)
    await opened(url)
    for where, secret, message in [
        (url, "x" * 32, "is not the key of the store"),
        (url, "", f"is encrypted: set {KEY_VARIABLE}"),
        (url, "short", "at least 32"),
        (plain, "k" * 32, "is not encrypted"),
    ]:
        monkeypatch.setenv(KEY_VARIABLE, secret)
        with pytest.raises(SetupError, match=message):
            await opened(where)
    monkeypatch.setenv(KEY_VARIABLE, "k" * 32 + "\r\n")
    await opened(url)


async def test_content_moved_to_another_row_does_not_decrypt(opened, url, key):
    store = await opened(url)
    await store.put_blobs({"a": b"one", "b": b"two"})
    swap = "UPDATE blobs SET data = (SELECT data FROM blobs WHERE digest = 'b') WHERE digest = 'a'"
    await store.backend.log.write(lambda sql: sql.run(swap))
    with pytest.raises(WrongKey, match="blob a"):
        await store.get_blob("a")


async def test_the_codec_hides_payloads_and_lets_plain_ones_in(monkeypatch):
    assert payload_codec() is None
    monkeypatch.setenv(KEY_VARIABLE, "k" * 32)
    codec, plain = payload_codec(), Payload(metadata={"encoding": b"json/plain"}, data=b'"private"')
    [sealed] = await codec.encode([plain])
    assert b"private" not in sealed.SerializeToString()
    assert await codec.decode([sealed, plain]) == [plain, plain]
    monkeypatch.setenv(KEY_VARIABLE, "x" * 32)
    with pytest.raises(WrongKey):
        await payload_codec().decode([sealed])
