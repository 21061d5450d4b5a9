"""Every error that toolhand raises. The class says whose fault it is."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from toolhand.result import Result

Kind = Literal[
    "auth",  # the key is missing or refused
    "quota",  # the account's credit or daily allowance is spent
    "rate_limit",
    "context",  # the request is larger than the model's window
    "request",  # any other refusal of the request
    "no_tools",  # the server or model has no function calling
    "bad_call",  # the server rejected a call that its own model wrote
    "server",
    "connection",
    "tls",  # the server's certificate is not trusted
    "timeout",
    "protocol",  # the reply is not in the format
    "too_large",
    "endless",  # the reply keeps the connection alive, but does not end
    "truncated",  # the answer hit the token limit
    "refusal",
]


class ToolhandError(Exception):
    """Base of all toolhand's errors. `result` holds the work so far when a run raised it."""

    result: Result | None = None


class UsageError(ToolhandError):
    """The program asked for something that cannot work."""


class ArgumentError(ToolhandError):
    """Arguments do not fit a tool's parameters. The tool did not run."""


class ModelError(ToolhandError):
    """The model or its server failed. `status` is the HTTP status, if there was one."""

    retry_after: float | None = None  # seconds, where the error's body names a wait

    def __init__(self, message: str, *, kind: Kind = "server", status: int | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.status = status


class LimitError(ToolhandError):
    """A run went past `max_calls`, `max_attempts` or `max_tokens`."""


class Conflict(ToolhandError):
    """Another run holds the conversation, or a pending call has been answered already."""


class StoreError(ToolhandError):
    """The store could not be read or written. No action has run without its record."""


def masked(text: str, secrets: Iterable[str], mask: str = "***") -> str:
    """`text` without these keys. The longest go first, since one may hold another."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, mask)
    return text


def missing_extra(extra: str, purpose: str) -> UsageError:
    """The error for a feature whose optional packages are not installed."""
    message = f'{purpose} needs the "{extra}" extra.'
    in_checkout = f'toolhand\'s checkout, run: pip install ".[{extra}]"'
    if line := _install_line(extra):
        return UsageError(f"{message} Run: {line}\nOr, in {in_checkout}")
    return UsageError(f"{message} In {in_checkout}")


def _install_line(extra: str) -> str | None:
    """It names the extra's own packages, since a registry's "toolhand" would be a stranger's."""
    import shlex
    from importlib import metadata, util
    from subprocess import list2cmdline

    try:
        needs = [each.partition(";") for each in metadata.requires("toolhand") or ()]
    except metadata.PackageNotFoundError:
        return None
    packages = [f'"{need}"' for need, _, when in needs if when.strip().replace('"', "'") == f"extra == '{extra}'"]
    python = list2cmdline([sys.executable]) if sys.platform == "win32" else shlex.quote(sys.executable)
    installer = f"{python} -m pip install" if util.find_spec("pip") else f"uv pip install --python {python}"
    return " ".join([installer, *packages]) if packages else None
