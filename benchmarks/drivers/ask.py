"""Send a session a message and wait for the answer. Prints when it was sent. Usage: python ask.py ID"""

import asyncio
import sys
import time

from perdure import AgentClient


async def main() -> None:
    async with await AgentClient.connect() as agents:
        print(time.time())
        await agents.ask(sys.argv[1], "Are you there?")


asyncio.run(main())
