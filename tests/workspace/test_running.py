import asyncio
import json
from dataclasses import replace

import pytest
from temporalio.exceptions import ApplicationError

from perdure.activities.tools import locate_workspace, run_effect
from perdure.activities.workspace.context import ToolContext, dynamic_tools
from perdure.core.activity_types import Effect, Locate, Located, RunEffect
from perdure.core.blobs import keep
from perdure.core.config import Settings
from perdure.core.errors import SetupError, StoreUnavailable, ToolError
from perdure.core.events import SessionHeader
from perdure.core.extension import implements, tool
from perdure.core.options import Options
from support.toolbox import environment
from support.waiting import eventually


@tool(read_only=True)
async def misbehave(how: str):
    match how:
        case "raise":
            raise KeyError("gone")
        case "exit":
            raise SystemExit(2)
        case "cancel itself":
            raise asyncio.CancelledError
        case "hang":
            await asyncio.Event().wait()
        case "store":
            raise StoreUnavailable("locked")
    return object()


async def test_whatever_goes_wrong_in_a_tool_is_a_result_unless_the_store_is_away(tools):
    await tools.open("local", misbehave)
    expected = {"raise": "UNKNOWN", "exit": "UNKNOWN", "cancel itself": "ABORTED", "": "INVALID_TOOL_OUTPUT"}
    assert {how: (await tools("misbehave", how=how)).error.code for how in expected} == expected
    assert (await tools("misbehave")).error.code == "INVALID_ARGS"
    assert (await tools("absent")).error.code == "UNKNOWN_TOOL"
    slow = await tools.attempt("misbehave", tools.request(how="hang").replace(timeout_ms=20))
    assert slow.error.code == "TOOL_TIMEOUT"
    with pytest.raises(StoreUnavailable):
        await tools("misbehave", how="store")
    del tools.services.registry.plugins["misbehave"]
    assert "plugin 'misbehave', which this worker does not have" in (await tools("misbehave", how="")).text


async def test_a_cancel_waits_for_a_tool_in_a_thread(tools):
    attempt = tools.attempt("post", tools.request(line="x"))
    await eventually(lambda: tools.text("posted"))
    assert (await attempt.cancel()).text == "gave up"


async def test_large_arguments_and_results_travel_as_blobs(tools):
    @dynamic_tools
    async def echo(ctx, name, arguments):
        return {name: arguments["text"]}

    await tools.open("local", "spill", echo)
    store, text, blobs = tools.services.store, "é" * 2_000_000, {}
    blob = keep(json.dumps({"text": text}).encode(), blobs)
    await store.put_blobs(blobs)
    output = await tools.attempt("late", tools.request().replace(plugin="echo", blob=blob, nested=True))
    assert len(output.to_json()) < 10_000
    for stored in (output.value_blob, output.content[0].blob):
        assert json.loads(await store.get_blob(stored.digest)) == {"late": text}


async def test_an_effect_has_the_workspace_and_fails_for_good(tools):
    @implements(Effect("resolve", Located, Located))
    async def resolve(ctx: ToolContext, request):
        if not request.cwd:
            raise ToolError("no path", code="EMPTY")
        return Located(cwd=str(await ctx.workspace.resolve(request.cwd)))

    await tools.open("local", resolve)

    async def run(cwd):
        request = RunEffect(request={"cwd": cwd}, plugin="resolve", head=tools.head)
        return await environment(tools.session).run(run_effect, tools.services, "resolve", request)

    assert await run("a/../b") == Located(cwd=f"{tools.cwd}/b")
    with pytest.raises(ApplicationError, match="no path") as raised:
        await run("")
    assert raised.value.type == "EMPTY" and raised.value.non_retryable


async def test_a_session_works_only_in_a_folder_under_the_workers_roots(tools):
    services = replace(tools.services, settings=Settings(workspace_roots=(tools.cwd,)))
    tools.put("inside/file", "")
    (tools.cwd / "out").symlink_to("..")

    async def locate(name):
        request = Locate(
            header=SessionHeader(id="s", created_at=0), options=Options(cwd=f"{tools.cwd}/{name}")
        )
        return await environment("s").run(locate_workspace, services, request)

    assert await locate("out/work/inside") == Located(cwd=f"{tools.cwd}/inside")
    for name, cause in {
        "out": "workspace_roots",
        "none": "No such file",
        "inside/file": "not a folder",
    }.items():
        with pytest.raises(SetupError, match=cause):
            await locate(name)
