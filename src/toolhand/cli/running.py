"""One run of a command: its steps, its questions, and its answer or how to go on."""

from __future__ import annotations

import json
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import click

from toolhand.cli.command import PAUSED, Interrupted
from toolhand.cli.display import Display
from toolhand.cli.options import flag, make_agent
from toolhand.cli.report import describe, write_json
from toolhand.conversation import Conversation
from toolhand.drivers.streams import Stream
from toolhand.errors import ModelError, ToolhandError
from toolhand.messages import Call
from toolhand.result import Pending, Result
from toolhand.terminal import visible


def run(
    stdout: TextIO,
    start: Callable[[Conversation, bool], Result | Stream],
    source: str,
    conversation: str | None,
    as_json: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """`start` gets the conversation, and whether to stream."""
    display = Display(stdout, quiet=quiet)
    approve = ask_person if can_ask() else None
    try:
        with endings(options["base_url"], display.so_far):
            chat = make_agent(source, on_event=display, approve=approve, **options).conversation(conversation)
            outcome = start(chat, stdout.isatty() and not as_json)
            for _ in outcome if isinstance(outcome, Stream) else ():
                pass  # the display has had each piece as an event
            result = outcome.result if isinstance(outcome, Stream) else outcome
            if as_json:
                write_json(stdout, describe(result))
            elif result.status == "done" and not display.has_written:
                display.write(result.text)
    finally:
        display.end_line()
    if result.status == "paused":
        click.echo(visible(how_to_answer(result.pending, str(result.conversation), source, options)), err=True)
        sys.exit(PAUSED)
    if options["store"] and conversation is None and not quiet:
        click.echo(f"To go on, add: --conversation {result.conversation}", err=True)


@contextmanager
def endings(base_url: str | None, so_far: Callable[[], Result | None] = lambda: None) -> Iterator[None]:
    """Make an error, in the command line's terms, of each way in which a run can be broken off."""
    try:
        yield
    except (KeyboardInterrupt, click.Abort):
        raise Interrupted(so_far()) from None
    except SystemExit as reason:  # its code, which may be 0, is not the command's
        stopped = ToolhandError(f"A tool ended the run by calling sys.exit({reason.code!r}). Have it return or raise.")
        stopped.result = so_far()
        raise stopped from None
    except ModelError as error:
        if base_url and error.kind == "auth":
            error.add_note("The key for --base-url is read from the environment variable TOOLHAND_API_KEY.")
        raise


def spell(call: Pending | Call) -> str:
    """The whole call, never shortened, since it is what a person agrees to."""
    arguments = json.dumps(call.arguments, ensure_ascii=False, indent=2 if len(str(call.arguments)) > 80 else None)
    return visible(f"{call.name} {arguments}")


def can_ask() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def ask_person(pending: Pending) -> bool:
    return click.confirm(f"{spell(pending)}\nRun it?", default=False, err=True)


def why_paused(pending: Pending) -> str:
    state = "needs approval" if pending.reason == "approval" else "started, and may or may not have taken effect"
    return f"Paused: {pending.id!r} {state}: {spell(pending)}"


def how_to_answer(waiting: list[Pending], conversation: str, source: str, options: dict[str, Any]) -> str:
    lines = [*map(why_paused, waiting)]
    if not options["store"]:
        return "\n".join([*lines, "Nothing was kept. To answer, ask again on a terminal, or with --store agent.db."])
    words = ["toolhand", "approve", source, conversation]
    for name, value in options.items():
        if value is not None:
            secret = name in ("store", "base_url") and "://" in value and any(sign in value for sign in "@?")
            words += [flag(name), "URL" if secret else str(value)]
    ids = [pending.id for pending in waiting]
    words += ["--"] * any(id.startswith("-") for id in ids) + ids
    ways = "To refuse one, give it as --deny ID. To record what it did, give --result ID JSON."
    return "\n".join([*lines, "To run them:", f"  {shlex.join(words)}", ways])
