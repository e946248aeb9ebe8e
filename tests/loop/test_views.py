"""A worker's cache of folded logs, and the copy of each that the store keeps."""

from pathlib import Path

import pytest

from perdure.activities import stored_views, views
from perdure.activities.views import View, Views
from perdure.core import late_tools, surface
from perdure.core.encryption import WrongKey
from perdure.core.fold import Fold
from perdure.core.segments import Head
from perdure.testing import call
from support.gates import Gates
from support.waiting import eventually


@pytest.fixture
async def long_session(world, model, monkeypatch):
    monkeypatch.setattr(views, "STORE_EVERY_EVENTS", 20)
    model.add(*[call("echo", text=str(number)) for number in range(8)], "done")
    session = await world.run(using=[Gates, "todo"])
    await eventually(lambda: world.services.store.last_view(session.id), "a view to be stored")
    return await world.services.store.session(session.id)


async def cold(services, id, head, monkeypatch):
    """What a new worker makes of the session, and the first event that it had to read."""
    starts, read = [], services.store.read
    with monkeypatch.context() as patch:
        patch.setattr(
            services.store, "read", lambda head, start: starts.append(start) or read(head, start=start)
        )
        async with Views(services.store, services.registry).at(id, head) as view:
            return contents(view), min(starts, default=head.seq)


def contents(view):
    shown = [(each.event.to_data(), each.message.to_data()) for each in view.surface]
    return view.fold.snapshot(), view.header, view.late, view.request_seq, shown


async def test_a_new_worker_goes_on_from_the_stored_view_unless_that_does_not_fit(
    services, long_session, monkeypatch
):
    id, head, store = long_session.header.id, long_session.head, services.store
    restored, start = await cold(services, id, head, monkeypatch)
    assert start >= 20
    earlier = await store.seek(head, (await store.last_view(id))[0].seq - 1)
    assert (await cold(services, id, earlier, monkeypatch))[1] == 0
    monkeypatch.setattr(views, "code_of", lambda fold: "an upgrade")
    assert await cold(services, id, head, monkeypatch) == (restored, 0)

    await store.remove(id)
    await store.keep_view(id, head, b"late")
    assert await store.last_view(id) is None


async def test_a_stored_view_that_cannot_be_decrypted_is_passed_over(services, long_session, monkeypatch):
    async def damaged(session):
        raise WrongKey("it was altered")

    id, head = long_session.header.id, long_session.head
    restored, _ = await cold(services, id, head, monkeypatch)
    monkeypatch.setattr(services.store, "last_view", damaged)
    assert await cold(services, id, head, monkeypatch) == (restored, 0)


@pytest.mark.parametrize("module", [views, surface, late_tools])
def test_a_view_does_not_fit_once_any_code_that_folds_it_has_changed(services, module, monkeypatch):
    head, view, read = Head(digest="0", seq=0), View(Fold(services.registry)), Path.read_bytes
    data = view.pack()
    assert contents(View.restore(services.registry, head, data)) == contents(view)
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"#" * path.samefile(module.__file__))
    monkeypatch.setattr(stored_views, "shared_digest", stored_views.shared_digest.__wrapped__)
    with pytest.raises(ValueError, match="other code"):
        View.restore(services.registry, head, data)


async def test_a_view_that_is_stored_at_any_event_goes_on_as_the_log_does(world, model, services):
    model.add(call("load_tools", names=["schedule_list"]), call("schedule_list"), "done")
    session = await world.run(using=["on_demand", "schedule"])
    whole, resumed = View(Fold(services.registry)), View(Fold(services.registry))
    for event in await session.events():
        whole.apply(event)
        resumed.apply(event)
        resumed = View.restore(services.registry, Head(digest="0", seq=event.seq), resumed.pack())
        assert contents(resumed) == contents(whole)
    assert "schedule_list" in whole.late
    assert sum("Call them with use_tool" in shown.message.text for shown in whole.surface) == 1


async def test_sessions_at_work_stay_cached_past_the_size_at_which_resting_ones_go(
    services, long_session, monkeypatch
):
    cache, head = Views(services.store, services.registry), long_session.head

    async def visit(*names):
        for name in names:
            async with cache.at(name, head) as view:
                tokens = view.fold.session.surface_tokens
        return tokens

    tokens = await visit("a")
    monkeypatch.setattr(views, "MAX_TOKENS", tokens * 2)
    monkeypatch.setattr(views, "MAX_BUSY_TOKENS", tokens * 4)
    await visit(*"bcd")
    assert [*cache._slots] == [*"abcd"]
    await visit("e")
    assert len(cache._slots) == 4 and "e" in cache._slots
    monkeypatch.setattr(views, "REST_SECONDS", -1)
    await visit("f")
    assert [*cache._slots] == [*"ef"]
