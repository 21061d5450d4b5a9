"""Checks of the counts and times that a program passes in."""

from __future__ import annotations

import math

from toolhand.errors import UsageError


def whole(name: str, value: int, least: int) -> int:
    if type(value) is not int or value < least:
        raise UsageError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return value


def check_limits(max_calls: int | None, max_attempts: int | None, max_tokens: int | None) -> None:
    """A run's own limits, of which any may be left out."""
    if max_calls is not None:
        whole("max_calls", max_calls, 0)
    if max_attempts is not None:
        whole("max_attempts", max_attempts, 1)
    if max_tokens is not None:
        whole("max_tokens", max_tokens, 1)


def is_seconds(value: object) -> bool:
    """Whether this is a finite number above 0."""
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < math.inf
