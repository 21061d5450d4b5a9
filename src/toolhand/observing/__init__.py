"""Logs, spans and a notebook's view of a run. A program that has asked for none pays two look-ups a run."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toolhand.drivers.audience import Audience
    from toolhand.drivers.plan import Plan
    from toolhand.stores.journal import Journal


def observe(audience: Audience, plan: Plan, journal: Journal) -> None:
    """Add the listeners that the program's set-up calls for. They go first, so that another's error hides nothing."""
    if "logging" in sys.modules:
        import logging  # which waits, if another thread is half way through importing it

        if logging.getLogger("toolhand").isEnabledFor(logging.INFO):
            from toolhand.observing.logs import log

            audience.listeners = (log, *audience.listeners)
    if "opentelemetry.trace" in sys.modules:
        import opentelemetry.trace as trace

        if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider):
            from toolhand.observing.spans import Spans

            audience.spans = Spans(plan, journal, audience)
            audience.listeners = (audience.spans.hear, *audience.listeners)
