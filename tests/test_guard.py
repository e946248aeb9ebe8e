import asyncio
from contextlib import suppress
from contextvars import Context

from perdure.workflows.guard import invoke


def test_collecting_an_abandoned_hook_does_not_forbid_io_to_whoever_is_running(tmp_path):
    inner = invoke(asyncio.sleep, 0)
    outer = invoke(inner.send, None)
    with suppress(StopIteration):
        Context().run(outer.send, None)

    def bystander():
        inner.close()  # As the garbage collector does, in any thread and task.
        (tmp_path / "file").write_text("written")

    Context().run(bystander)
    assert (tmp_path / "file").read_text() == "written"
