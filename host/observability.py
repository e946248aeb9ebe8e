"""Sets up a worker process's logs, metrics and traces. All three are chosen by the environment."""

import logging
import os
import sys
from collections.abc import Generator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import structlog
from structlog.typing import EventDict
from temporalio import workflow
from temporalio.runtime import LogForwardingConfig, LoggingConfig, PrometheusConfig, Runtime, TelemetryConfig

from ..activities.telemetry import BUCKETS, MODEL_SECONDS, TOOL_SECONDS
from ..core.errors import SetupError
from ..core.records import one_line

if TYPE_CHECKING:
    from ..activities.tracing import Tracing

_LEVELS = ("debug", "info", "warning", "error")
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


def configure_logging() -> None:
    """Lines for a person on a terminal, and JSON lines anywhere else."""
    level = os.environ.get("PERDURE_LOG_LEVEL", "").strip().lower() or "info"
    if level not in _LEVELS:
        raise SetupError(f"PERDURE_LOG_LEVEL must be one of {', '.join(_LEVELS)}, not {level!r}")
    shared: list[Any] = [
        structlog.contextvars.merge_contextvars,
        _add_session,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    plain = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    as_json = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    render: list[Any] = [plain] if sys.stderr.isatty() else as_json
    structlog.configure(
        processors=[*shared, *render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=shared,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render],
        )
    )
    # Libraries log every HTTP request at `info`, with its URL.
    logging.basicConfig(level=logging.ERROR if level == "error" else logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)  # Or the SDK's warnings would break the JSON lines.


def _add_session(_logger: object, _method: str, line: EventDict) -> EventDict:
    if workflow.in_workflow():
        line.setdefault("session", workflow.info().workflow_id)
    return line


def runtime(metrics: str | None) -> Runtime:
    """The SDK's runtime, logging as the rest does. With an address, it serves Prometheus metrics there."""
    forwarded = LoggingConfig(
        LoggingConfig.default.filter, LogForwardingConfig(logging.getLogger("temporalio.core"))
    )
    prometheus = None
    if metrics:
        prometheus = PrometheusConfig(
            f"127.0.0.1:{metrics}" if metrics.isdecimal() else metrics,
            counters_total_suffix=True,
            histogram_bucket_overrides={MODEL_SECONDS: BUCKETS, TOOL_SECONDS: BUCKETS},
        )
    try:
        return Runtime(telemetry=TelemetryConfig(logging=forwarded, metrics=prometheus))
    except (RuntimeError, ValueError) as error:
        cause = one_line(str(error).partition("Stack backtrace")[0], 200)
        raise SetupError(
            f"cannot serve metrics at {metrics!r}, which must be a free PORT or IP:PORT: {cause}"
        ) from None


@contextmanager
def exported_traces() -> Generator["Tracing | None"]:
    """None, with nothing imported, unless OpenTelemetry's own variables name a collector."""
    disabled = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    if disabled or not any(os.environ.get(name, "").strip() for name in _ENDPOINTS):
        yield None
        return
    try:
        from .exporting import export_spans
    except ImportError:
        structlog.get_logger("perdure").warning("no spans are sent to the collector: install 'perdure[otel]'")
        yield None
        return
    with export_spans() as tracing:
        yield tracing
