"""Sends spans to a collector, by OTLP over HTTP. It needs the `otel` extra."""

import os
from collections.abc import Generator
from contextlib import contextmanager

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from ..activities.tracing import ROOT, Tracing


class _TurnIds(RandomIdGenerator):
    def generate_trace_id(self) -> int:
        return root.trace_id if (root := ROOT.get()) else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return root.span_id if (root := ROOT.get()) else super().generate_span_id()


@contextmanager
def export_spans() -> Generator[Tracing]:
    """The provider is also the global one, so that a plugin's own spans nest under its tool's."""
    resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME") or "perdure"})
    provider = TracerProvider(resource=resource, id_generator=_TurnIds(), shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)

    def samples(trace_id: int) -> bool:
        return provider.sampler.should_sample(None, trace_id, "invoke_agent").decision.is_sampled()

    try:
        yield Tracing(provider, samples=samples)
    finally:
        provider.shutdown()
