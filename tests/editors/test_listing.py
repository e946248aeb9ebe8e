from perdure.client.acp.listing import PAGE, page_of
from perdure.core.events import SessionHeader
from perdure.core.wire import Status
from perdure.store.base import StoredSession


def stored(id, cwd, *, turn=1, origin=None, at=5):
    header, status = SessionHeader(id=id, created_at=0, origin=origin), Status(id=id, cwd=str(cwd), turn=turn)
    return StoredSession.model_construct(header=header, status=status, updated_at=at)


def test_the_history_has_each_session_of_the_folder_once_and_the_newest_first(tmp_path):
    (link := tmp_path / "link").symlink_to(folder := tmp_path / "real")
    wanted = [stored(f"s{number}", folder, at=number // 7) for number in range(PAGE + 5)]
    others = [stored("a", tmp_path), stored("b", folder, turn=0), stored("c", folder, origin="subagent")]
    first = page_of([*others, *wanted], str(link), None)
    second = page_of([*others, *wanted], str(link), first.next_cursor)
    listed = [*first.sessions, *second.sessions]
    assert (len(first.sessions), second.next_cursor) == (PAGE, None)
    assert sorted(one.session_id for one in listed) == sorted(one.header.id for one in wanted)
    assert listed[0].updated_at > listed[-1].updated_at and {one.cwd for one in listed} == {str(link)}
