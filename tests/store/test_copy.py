from perdure.core.encryption import KEY_VARIABLE
from perdure.store.copy import Copied, copy_sessions
from support.stored_log import StoredLog, texts


async def test_copying_encrypts_can_be_repeated_and_never_overwrites(opened, url, tmp_path, monkeypatch):
    await opened(plain := str(tmp_path / "plain.db"))
    monkeypatch.setenv(KEY_VARIABLE, "k" * 32)
    source, target = await opened(plain, allow_plain=True), await opened(url)
    logs = {id: StoredLog(source, id) for id in ("grows", "moved", "clash")}
    for id, log in logs.items():
        await log.say(id)
    await source.put_blobs({"a" * 32: b"not cited yet"})
    theirs = await StoredLog(target, "clash").say("another log")

    assert await copy_sessions(source, target) == Copied(["grows", "moved"], [], ["clash"])
    assert await target.session("grows") == await source.session("grows")
    assert await target.get_blob("a" * 32) == b"not cited yet"

    await logs["grows"].say("more")
    logs["moved"].store = target
    await logs["moved"].say("in its new home")
    assert await copy_sessions(source, target) == Copied(["grows"], ["moved"], ["clash"])
    assert await texts(target, (await target.session("grows")).head) == ["grows", "more"]
    assert (await target.session("moved")).head == logs["moved"].head
    assert (await target.session("clash")).head == theirs
