from perdure.testing import chunks, delta
from support.gates import Gates


async def test_the_output_cap_drops_every_call_and_the_next_request_says_so(world, model):
    whole = {"index": 0, "id": "a", "function": {"name": "echo", "arguments": "{}"}}
    cut = {"index": 1, "id": "b", "function": {"name": "alone", "arguments": '{"ga'}}
    model.add(chunks(delta(content="Now."), delta(tool_calls=[whole, cut]), delta("length")), "ok", "ok")
    session = await world.run(using=[Gates, "truncation"])
    assert (await session.types("tool/call"), await session.endings()) == ([], ["max-tokens"])
    await session.ask()
    await session.ask()
    assert model.requests[1].text.count("none of them ran: echo, alone") == 1
    assert model.requests[2].text.count("none of them ran") == 1
