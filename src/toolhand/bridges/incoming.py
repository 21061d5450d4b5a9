"""What the frameworks' tools have in common once they are ours."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from toolhand.errors import UsageError
from toolhand.messages import Json
from toolhand.tools.function import Function
from toolhand.tools.marks import Mark


class ToolFailed(Exception):
    """A failure that a framework gave as a result. Raised, it stops the later calls of its turn."""


def adopted(
    name: str,
    description: str | None,
    parameters: Json,
    run: Callable[..., Any] | None,
    arun: Callable[..., Any] | None = None,
    *,
    confirm: bool = False,
    timeout: float | None = None,
) -> Function:
    """A function with a plain body, an async one or both. Each takes the arguments as keywords."""
    first, *twins = (
        Function(body, name=name, description=description or "", parameters=parameters) for body in (run, arun) if body
    )
    first.async_twin = twins[0] if twins else None
    first.mark = first.least_mark = Mark(confirm=confirm, timeout=timeout)
    return first


def needs_its_framework(name: str, framework: str, what: str) -> UsageError:
    return UsageError(
        f"The tool {name!r} needs {what}, which only a run of {framework} can give. "
        "Wrap its logic in a plain function; current_call().data carries a run's own state."
    )
