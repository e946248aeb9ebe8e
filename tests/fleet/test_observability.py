import json
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from perdure.activities.tracing import Tracing
from perdure.core.errors import SetupError
from perdure.core.events import SessionHeader
from perdure.host.local.server import free_port
from perdure.host.observability import runtime
from perdure.testing import call, error, say
from support.world import World, unique


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(
                self.rfile.read(int(self.headers["Content-Length"]))
            )
            server.spans += [
                s for r in request.resource_spans for scope in r.scope_spans for s in scope.spans
            ]
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.spans = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


async def test_a_worker_reports_a_turn_in_log_lines_metrics_and_one_trace(
    temporal, services, model, tmp_path, home, workers, collector
):
    model.add(call("read", file_path="PRIVATE"), say("PRIVATE", usage=(120, 7)), error(400))
    async with World(temporal, services, unique("queue"), model, tmp_path / "work") as world:
        env = world.env | {
            "PERDURE_STORE": str(home / "store.db"),
            "PERDURE_CONFIG": str(home / "config.toml"),
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
        }
        process = workers.start("worker", env, "--metrics", str(port := free_port()))
        session = await world.run("PRIVATE", using=["local", "files"])
        await session.ask()
        async with httpx.AsyncClient(trust_env=False) as http:
            metrics = (await http.get(f"http://127.0.0.1:{port}/metrics")).text.splitlines()
        with pytest.raises(SetupError, match="cannot serve metrics"):
            runtime(str(port))
        process.kill(signal.SIGTERM)

    def metric(name, *labels):
        found = [line for line in metrics if line.startswith(name + "{") and all(x in line for x in labels)]
        return sum(float(line.split()[-1]) for line in found)

    replies, [read] = workers.lines(process, "model replied"), workers.lines(process, "tool returned")
    assert [(line["session"], line["turn"], line["step"], line["outcome"]) for line in replies] == [
        (session.id, 1, 1, "tool-calls"),
        (session.id, 1, 2, "stop"),
        (session.id, 2, 1, "INVALID_REQUEST"),
    ]
    assert (read["session"], read["turn"], read["step"], read["tool"]) == (session.id, 1, 1, "read")
    assert [line["reason"] for line in workers.lines(process, "turn ended")] == ["completed", "error"]

    assert metric("perdure_model_requests_total", 'model="scripted"') == 3
    assert (
        metric("perdure_tokens_total", 'type="input"')
        == sum(x.get("input_tokens", 0) for x in replies)
        >= 120
    )
    assert metric("perdure_tool_calls_total", 'tool="read"', f'outcome="{read["outcome"]}"') == 1
    assert metric("perdure_model_request_seconds_bucket", 'le="600"') == 3
    assert metric("perdure_turns_total", 'reason="completed"') == 1
    assert metric("temporal_workflow_task_queue_poll_succeed_total") > 0

    spans = sorted(collector.spans, key=lambda span: span.start_time_unix_nano)
    root, failed = [span for span in spans if span.name.startswith("invoke_agent")]
    children = [
        span for span in spans if (span.trace_id, span.parent_span_id) == (root.trace_id, root.span_id)
    ]
    assert [span.name for span in children] == ["chat scripted", "execute_tool read", "chat scripted"]
    assert root.start_time_unix_nano < children[0].start_time_unix_nano < root.end_time_unix_nano
    assert (
        attributes(children[2]).items()
        >= {
            "gen_ai.conversation.id": session.id,
            "gen_ai.request.model": "scripted",
            "gen_ai.usage.input_tokens": 120,
            "gen_ai.usage.output_tokens": 7,
        }.items()
    )
    assert failed.trace_id != root.trace_id and attributes(failed)["error.type"] == "INVALID_REQUEST"
    assert "PRIVATE" not in f"{spans}{metrics}{process.log.read_text()}"


def test_with_tracing_off_no_exporter_is_imported_and_a_librarys_warning_is_a_json_line():
    program = """import sys, warnings, perdure.worker as w
w.configure_logging()
warnings.warn("careful")
with w.exported_traces() as tracing:
    print(tracing, [name for name in sys.modules if name.startswith("opentelemetry.sdk")])"""
    done = subprocess.run([sys.executable, "-c", program], env={}, capture_output=True, text=True)
    assert done.stdout == "None []\n", done.stderr
    assert "careful" in json.loads(done.stderr)["event"]


def test_the_span_of_work_that_raised_has_the_code_and_not_the_text():
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    with (
        pytest.raises(SetupError),
        Tracing(provider).tool(SessionHeader(id="s", created_at=0), 1, 1, "a", "b"),
    ):
        raise SetupError("PRIVATE")
    [span] = spans.get_finished_spans()
    assert span.attributes["error.type"] == SetupError.code and "PRIVATE" not in span.to_json()
