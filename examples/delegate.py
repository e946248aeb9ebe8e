"""Has an agent split a review among subagents, and shows what each spent.

Usage: python examples/delegate.py [FOLDER]
"""

import asyncio
import sys

from perdure import AgentClient, Options

TASK = "Start one subagent for each top-level folder to look for bugs. Then merge their findings."


async def main(folder: str) -> None:
    async with await AgentClient.connect() as agents:
        id = await agents.start(options=Options(cwd=folder, permission="read-only", max_tokens=2_000_000))
        # `until_idle` also waits for the children, and for the turns that their answers cause.
        outcome = await agents.ask(id, TASK, until_idle=True)
        print(outcome.answer)
        for session in await agents.sessions():
            if id in (session.header.id, session.header.parent_session):
                print(f"{session.header.id}  {session.status.usage.total_tokens:,}  {session.status.title}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else "."))
