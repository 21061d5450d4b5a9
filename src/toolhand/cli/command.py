"""What every command promises: only its output on stdout, one message for a failure, and an exit code for its kind."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn, TextIO

import click

from toolhand.errors import Conflict, LimitError, ModelError, StoreError, ToolhandError, UsageError

if TYPE_CHECKING:
    from toolhand.result import Result

FORMATS = ["openai-chat", "openai-responses", "anthropic", "gemini"]
SOURCE_HELP = """\b
SOURCE is one of:
  tools.py          the file's marked functions and Tools or, if it has none, its public functions
  tools.py:name     one function or Tool, or a list of them
  package.module    a module, installed or under the current folder
  module:name       one function or Tool of it, or a list
  calculator        from the toolbox; also browser, files (this folder), websearch, wikipedia
  name              a tool that `toolhand install` or pip has installed
  https://host/mcp  the tools of an MCP server
  servers.json      the tools of the MCP servers in an mcpServers file"""


class Interrupted(ToolhandError):
    """Ctrl-C, with the work so far."""

    def __init__(self, result: Result | None = None) -> None:
        super().__init__("Interrupted.")
        self.result = result


PAUSED = 5
_EXIT_CODES = {UsageError: 2, ModelError: 3, LimitError: 4, Conflict: 6, StoreError: 7, Interrupted: 130}
EXIT_HELP = (
    "Exit codes: 0 answered, 2 usage error, 3 the model failed, 4 a limit was reached, 5 paused, "
    "6 answered or held by another, 7 the store failed, 130 interrupted."
)


class Command(click.Command):
    """A command whose callback finds the real stdout in `context.obj`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        as_json = "--json" in args
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            if not as_json:
                raise
            _fail(UsageError(error.format_message()), sys.stdout)

    def invoke(self, ctx: click.Context) -> Any:
        with _minding_the_disk(), _claim_stdout() as ctx.obj:
            try:
                return super().invoke(ctx)
            except (ToolhandError, KeyboardInterrupt) as error:
                failure = error if isinstance(error, ToolhandError) else Interrupted()
                _fail(failure, ctx.obj if ctx.params.get("as_json") else None)


@contextmanager
def _minding_the_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise click.ClickException(f"Could not write {error.filename or 'the output'}: {error.strerror}.") from None


def _claim_stdout() -> TextIO:
    """Send whatever else the process and its children print to stderr, until it exits."""
    stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return stdout


def _fail(error: ToolhandError, json_to: TextIO | None) -> NoReturn:
    from toolhand.cli.report import describe_failure, write_json
    from toolhand.terminal import visible

    message = explain(error)
    click.echo(visible(f"Error: {message}"), err=True)
    if json_to:
        write_json(json_to, describe_failure(error, message))
    sys.exit(exit_code(error))


def explain(error: ToolhandError) -> str:
    return "\n".join([str(error), *getattr(error, "__notes__", ())])


def exit_code(error: ToolhandError) -> int:
    return next((code for kind, code in _EXIT_CODES.items() if isinstance(error, kind)), 1)
