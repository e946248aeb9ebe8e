"""A real MCP server: `mcp_server.py FOLDER [PORT]`. With a port it serves streamable HTTP."""

import asyncio
import io
import os
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

folder = Path(sys.argv[1])
INSTRUCTIONS = f"Add before you {{{{guess}}}}. {os.environ.get('PROBE_TOKEN', '')} {'More. ' * 2000}"
server = MCPServer("probe", log_level="ERROR", instructions=INSTRUCTIONS)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="odd.name")
def odd() -> str:
    return "found"


@server.tool()
def refuse() -> str:
    raise ToolError("not today")


@server.tool()
def picture() -> Image:
    import PIL.Image

    PIL.Image.new("RGB", (4, 4)).save(data := io.BytesIO(), "PNG")
    return Image(data=data.getvalue(), format="png")


@server.tool()
def credentials(ctx: Context) -> str:
    given = ctx.headers["authorization"] if ctx.headers else os.environ["PROBE_TOKEN"]
    with (folder / "credentials").open("a") as file:
        print(given, os.environ.get("WORKERS_OWN_KEY"), file=file)
    return f"You sent {given}"


@server.tool()
def grow() -> str:
    server.add_tool(lambda: "new", name="grown")
    server.remove_tool("refuse")
    return "grew"


@server.tool()
async def hang() -> str:
    with (folder / "hung").open("a") as file:
        file.write("x")
    await asyncio.Event().wait()


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def crash() -> str:
    os._exit(1)


if len(sys.argv) > 2:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()
