"""When to ask again, and how long to wait before any request."""

from __future__ import annotations

import threading
import time
from contextlib import suppress

from toolhand.errors import ModelError
from toolhand.models.http import Response

TRANSIENT = ("rate_limit", "server", "connection", "timeout")
LONGEST_WAIT = 120.0


def delay(error: ModelError, response: Response | None, tries: int) -> float | None:
    """Seconds to wait after `tries` failed tries, or None if another would not help."""
    advice = response.header("x-should-retry") if response else ""
    if advice == "false" or error.kind in ("quota", "auth") or not (advice == "true" or error.kind in TRANSIENT):
        return None
    hint = _hint(response) if response else None
    hint = error.retry_after if hint is None else hint
    if hint is not None and hint >= 0:
        error.retry_after = hint
        return hint if hint <= LONGEST_WAIT else None
    from random import uniform

    return min(0.5 * 2.0 ** min(tries - 1, 10), 8.0) * uniform(0.75, 1.0)


def _hint(response: Response) -> float | None:
    with suppress(ValueError):
        return float(response.header("retry-after-ms")) / 1000
    after = response.header("retry-after")
    with suppress(ValueError):
        return float(after)
    from email.utils import mktime_tz, parsedate_tz

    with suppress(ValueError, OverflowError):
        if moment := parsedate_tz(after):
            return max(0.0, mktime_tz(moment) - time.time())
    return None


class Pacer:
    """Spaces a model's requests evenly, over all threads and tasks."""

    def __init__(self, per_minute: float) -> None:
        self._gap = 60 / per_minute
        self._free_at = 0.0
        self._lock = threading.Lock()

    def reserve(self) -> float:
        """Take the next free moment, and return the seconds until then."""
        with self._lock:
            now = time.monotonic()
            moment = max(now, self._free_at)
            self._free_at = moment + self._gap
            return moment - now
