from contextvars import Context

from perdure.workflows.guard import guarded


def test_collecting_an_abandoned_hook_does_not_forbid_io_to_whoever_is_running(tmp_path):
    def outer():
        with guarded(outer):
            next(inner)

    def nested():
        with guarded(nested):
            yield

    inner = nested()
    Context().run(outer)

    def bystander():
        inner.close()  # As the garbage collector does, in any thread and task.
        (tmp_path / "file").write_text("written")

    Context().run(bystander)
    assert (tmp_path / "file").read_text() == "written"
