"""A model with no latency, on loopback. Usage: python quick_model.py PORT

A prompt with "steps=N" gets N replies that each call a tool, and then "done". A later one says "more=N".
Progress travels in the call's id, so the script survives compaction and the server parses no JSON. The
model's name picks the tool, and the model `stream` answers at a real one's pace. At /messages it speaks
Anthropic's protocol, and always calls `bash`.
GET /log returns the arrival time of each request since the last GET.
"""

import json
import re
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

SUMMARY_WANTED = b"about to be replaced with a summary"
SLOW_SECONDS, TOKENS_A_SECOND = 20, 50
arrivals: list[float] = []


def next_step(raw: bytes) -> tuple[int, int]:
    at = raw.rfind(b'"call_')
    if (again := raw.rfind(b"more=")) > at and (asked := re.match(rb"more=(\d+)", raw[again : again + 20])):
        return 1, int(asked[1])
    if seen := re.match(rb'"call_(\d+)_of_(\d+)', raw[at : at + 40]) if at >= 0 else None:
        return int(seen[1]) + 1, int(seen[2])
    asked = re.search(rb"steps=(\d+)", raw)
    return 1, int(asked[1]) if asked else 0


def calls_for(model: bytes, step: int) -> list[tuple[str, dict[str, Any]]]:
    match model.decode():
        case "read":
            return [("read", {"file_path": "page.txt"})]
        case "bash":
            return [("bash", {"command": f"cat page.txt # {step}"})]
        case "edit":
            return [("bash", {"command": f"cat page.txt; echo {step} > step.txt"})]
        case "mixed":
            return calls_for(b"read" if step % 10 else b"edit", step)
        case "sleep":
            return [("bash", {"command": "sleep 60", "timeout_ms": 70_000})]
        case "nap":
            return [("nap", {})] * 10
        case "change":
            return [("change", {"step": step})]
        case _:
            return [("fetch", {"step": step})]


def reply_to(raw: bytes) -> tuple[dict[str, Any], str]:
    if SUMMARY_WANTED in raw[-3000:]:
        return {"role": "assistant", "content": "Pages were fetched, and more remain."}, "stop"
    arrivals.append(time.time())
    step, total = next_step(raw)
    if step > total:
        return {"role": "assistant", "content": "done"}, "stop"
    model = re.search(rb'"model":\s*"(\w+)"', raw)
    calls = [
        {
            "index": index,
            "id": f"call_{step}_of_{total}" + (f"_{index}" if index else ""),
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        for index, (name, arguments) in enumerate(calls_for(model[1] if model else b"", step))
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}, "tool_calls"


def as_anthropic(raw: bytes) -> str:
    arrivals.append(time.time())
    step, total = next_step(json.dumps(json.loads(raw)["messages"]).encode())
    block: dict[str, Any] = {"type": "text", "text": ""}
    delta, stop = {"type": "text_delta", "text": "done"}, "end_turn"
    if step <= total:
        [(name, arguments)], stop = calls_for(b"bash", step), "tool_use"
        block = {"type": "tool_use", "id": f"call_{step}_of_{total}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    usage = {"input_tokens": len(raw) // 4, "output_tokens": 5}
    head = {"id": f"msg-{len(arrivals)}", "role": "assistant", "model": "mock", "content": [], "usage": usage}
    events = {
        "message_start": {"message": head | {"type": "message"}},
        "content_block_start": {"index": 0, "content_block": block},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": stop}, "usage": usage},
        "message_stop": {},
    }
    return "".join(f"event: {k}\ndata: {json.dumps({'type': k} | data)}\n\n" for k, data in events.items())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.endswith("/messages"):
            self.reply("text/event-stream", as_anthropic(raw))
            return
        message, finish = reply_to(raw)
        tokens = len(raw) // 4
        usage = {"prompt_tokens": tokens, "completion_tokens": 5, "total_tokens": tokens + 5}
        head = {"id": f"cmpl-{len(arrivals)}", "created": 1, "model": "mock", "usage": usage}
        if b'"model":"stream"' in raw[:100]:
            self.stream_slowly(head)
        elif re.search(rb'"stream":\s*true', raw):
            choice = {"index": 0, "delta": message, "finish_reason": finish}
            chunk = json.dumps(head | {"object": "chat.completion.chunk", "choices": [choice]})
            self.reply("text/event-stream", f"data: {chunk}\n\ndata: [DONE]\n\n")
        else:
            choice = {"index": 0, "message": message, "finish_reason": finish}
            self.reply(
                "application/json", json.dumps(head | {"object": "chat.completion", "choices": [choice]})
            )

    def stream_slowly(self, head: dict[str, Any]) -> None:
        def event(text: str, finish: str | None = None) -> bytes:
            choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish}
            return b"data: %b\n\n" % json.dumps({"id": head["id"], "choices": [choice]}).encode()

        events = [event(" ")] * (SLOW_SECONDS * TOKENS_A_SECOND) + [event("done", "stop")]
        self.begin("text/event-stream", sum(map(len, events)))
        began = time.monotonic()
        for number, data in enumerate(events):
            time.sleep(max(0, began + number / TOKENS_A_SECOND - time.monotonic()))
            self.wfile.write(data)

    def do_GET(self) -> None:
        if self.path != "/log":
            self.send_error(404)
            return
        body = json.dumps(arrivals)
        arrivals.clear()
        self.reply("application/json", body)

    def reply(self, kind: str, text: str) -> None:
        self.begin(kind, len(body := text.encode()))
        self.wfile.write(body)

    def begin(self, kind: str, length: int) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(length))
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


if __name__ == "__main__":
    Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
