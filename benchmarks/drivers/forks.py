"""Fork a session, and have all the forks work at once. Usage: python forks.py ID COUNT STEPS"""

import asyncio
import sys

from perdure import AgentClient


async def main(id: str, count: str, steps: str) -> None:
    async with await AgentClient.connect() as agents:
        forks = [await agents.fork(id) for _ in range(int(count))]
        outcomes = await asyncio.gather(*(agents.ask(fork, f"more={steps}") for fork in forks))
        assert {outcome.answer for outcome in outcomes} == {"done"}


asyncio.run(main(*sys.argv[1:]))
