"""An MCP server that starts at once. Its one tool writes a file, and says what it was given."""

import json
import os
import sys
from pathlib import Path


def touch(path):
    try:
        Path(path).write_text("from the server")
    except OSError:
        return "refused"
    return f"written with {os.environ.get('GIVEN')}"


def answer(request):
    match request.get("method"):
        case "initialize":
            version, about = request["params"]["protocolVersion"], {"name": "small", "version": "1"}
            reply = {
                "result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about}
            }
        case "tools/list":
            schema = {"type": "object", "properties": {"path": {"type": "string"}}}
            reply = {"result": {"tools": [{"name": "touch", "inputSchema": schema}]}}
        case "tools/call":
            reply = {
                "result": {"content": [{"type": "text", "text": touch(**request["params"]["arguments"])}]}
            }
        case _:
            reply = {"error": {"code": -32601, "message": "unknown"}}
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}) if "id" in request else ""


if __name__ == "__main__":
    for line in filter(None, map(answer, map(json.loads, sys.stdin))):
        print(line, flush=True)
