"""The `loop-sync` row again, with the OpenTelemetry SDK recording its spans."""

from benchmarks.row import Row, Skip, Trial
from benchmarks.rows import calls


def traced(trial: Trial) -> None:
    try:
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
    except ImportError:
        raise Skip("needs opentelemetry-sdk") from None
    if not isinstance(trace.get_tracer_provider(), TracerProvider):
        trace.set_tracer_provider(TracerProvider())
    calls.sync(trial)


ROWS = [Row("traced", traced, (20, 200), "request", calls.script)]
