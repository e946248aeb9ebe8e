import asyncio
import inspect
import time


async def eventually(condition, what="a condition", timeout=120):
    """Poll a function, which may be async, until it returns something true, and return that."""
    deadline, pause = time.monotonic() + timeout, 0.01
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        await asyncio.sleep(pause)
        pause = min(pause * 1.3, 0.2)
