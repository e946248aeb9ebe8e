"""A scripted model behind real HTTP, for testing agents and plugins.

with ScriptedModel([call("read", path="a.txt"), say("Done.")]) as model:
    ...  # run an agent with base_url=model.base_url and any model name
    assert model.requests[1].messages[-1]["role"] == "tool"
"""

from .replies import Gate, Scripted, call, calls, chunks, delta, error, hang_up, hold, raw, say
from .requests import Request
from .server import ScriptedModel

__all__ = [
    "Gate",
    "Request",
    "Scripted",
    "ScriptedModel",
    "call",
    "calls",
    "chunks",
    "delta",
    "error",
    "hang_up",
    "hold",
    "raw",
    "say",
]
