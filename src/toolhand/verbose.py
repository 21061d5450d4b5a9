"""Show a run's steps on stderr. Text from a tool or a model is shown, and never obeyed."""

from __future__ import annotations

import os
import re
import sys
import textwrap
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from typing import TextIO

import toolhand.events as events
from toolhand.messages import Json
from toolhand.result import Result

# Controls other than tab and line ends; Unicode's line separators, direction overrides and isolates; lone surrogates.
_UNSAFE = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)"
_LONGEST_ARGUMENT = 120
_LONGEST_TEXT = 600
_MOST_LINES = 12
_LABEL_WIDTH = 8
_COLOURS = {
    "prompt": "blue",
    "call": "cyan",
    "result": "green",
    "answer": "magenta",
    **dict.fromkeys(("error", "failed"), "red"),
    **dict.fromkeys(("wait", "paused", "discard"), "yellow"),
}


def visible(text: str) -> str:
    """Spell out, as Python escapes, the characters that a terminal would obey. Tabs and line ends stay."""
    return re.sub(_UNSAFE, lambda match: match[0].encode("unicode_escape").decode(), text)


class Printer:
    """Prints each event as a step. Threads and tasks may share one.

    With `answer=False` the model's own words are left out, for a caller that shows them itself.
    """

    def __init__(self, *, answer: bool = True) -> None:
        self._answer = answer
        self._lock = threading.Lock()
        self._mid_line = False
        # Events do not name their run, but runs that overlap each have their own thread or task.
        self._thoughts: ContextVar[list[str] | None] = ContextVar("thoughts", default=None)

    def __call__(self, event: events.Event) -> None:
        thoughts = self._thoughts.get()
        if isinstance(event, events.Thought):
            if not thoughts:
                self._thoughts.set(thoughts := [])
            thoughts.append(event.text)
            return
        steps = list(_steps(event, answer=self._answer or event.depth > 0))
        if thoughts:
            steps.insert(0, ("thought", shorten("".join(thoughts).strip())))
            thoughts.clear()
        # A closed or broken stderr must not end a run between an action and its record.
        with self._lock, suppress(OSError, ValueError):
            if steps and self._mid_line:
                self._mid_line = False
                print(file=sys.stderr)
            for label, text in steps:
                print_step(sys.stderr, "  " * event.depth, label, text)
            if self._answer and isinstance(event, events.TextDelta):
                # The caller is likely to be printing the pieces on the same screen.
                shared = all(stream and stream.isatty() for stream in (sys.stdout, sys.stderr))
                self._mid_line = shared and not event.text.endswith("\n")


def _steps(event: events.Event, *, answer: bool) -> Iterator[tuple[str, str]]:
    match event:
        case events.RunStarted():
            yield "prompt", shorten(event.prompt)
        case events.RequestStarted():
            yield "request", f"#{event.number} to {event.model}"
        case events.Waiting():
            yield "wait", f"{duration(event.seconds)}: {shorten(event.reason)}"
        case events.ViewCompacted():
            yield "compact", f"from about {event.before:,} tokens to {event.after:,}"
        case events.TextDiscarded():
            yield "discard", f"the text so far is void: {shorten(event.reason)}"
        case events.ReplyReceived(reply=reply):
            kind = count(len(reply.calls), "call") if reply.calls else "text"
            yield "reply", f"{kind} in {duration(event.seconds)}"
            if answer and reply.calls and reply.content.strip():
                yield "says", shorten(reply.content.strip())
        case events.CallStarted():
            yield "call", show_call(event.name, event.arguments)
        case events.CallProgress():
            yield "working", f"{event.name}: {shorten(event.text)}"
        case events.CallFinished(source=source) if source.error is None:
            yield "result", f"{source.name} in {duration(event.seconds)}: {_value(source.content)}"
        case events.CallFinished(source=source):
            yield "error", f"{shorten(source.name)} in {duration(event.seconds)}: {_value(source.error or '')}"
        case events.RunFinished(result=result) if result.status == "paused":
            for pending in result.pending:
                yield "paused", f"{pending.id}: {show_call(pending.name, pending.arguments)} ({pending.reason})"
        case events.RunFinished():
            if answer:
                yield "answer", event.result.text
            yield "done", f"in {duration(event.seconds)}: {_totals(event.result)}"
        case events.RunFailed(error=error):
            yield "failed", f"after {duration(event.seconds)}: {type(error).__name__}: {shorten(str(error))}"


def show_call(name: str, arguments: Json) -> str:
    shown = (f"{key}={shorten(repr(value), _LONGEST_ARGUMENT)}" for key, value in arguments.items())
    return f"{name}({shorten(', '.join(shown))})"


def _value(text: str) -> str:
    """A value of several lines starts on a line of its own, so that a table keeps its shape."""
    text = shorten(text.rstrip("\r\n"))
    return f"\n{text}" if "\n" in text else text


def shorten(text: str, longest: int = _LONGEST_TEXT) -> str:
    kept = "\n".join(text[:longest].split("\n")[:_MOST_LINES])
    return text if kept == text else f"{kept}... ({count(len(text) - len(kept), 'more character')})"


def _totals(result: Result) -> str:
    totals = f"{count(result.usage.requests, 'request')}, {count(len(result.sources), 'call')}"
    tokens = result.usage.input_tokens + result.usage.output_tokens
    return f"{totals}, {count(tokens, 'token')}" if tokens else totals


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 0.0001:
        return "<0.1 ms"
    return f"{seconds * 1000:.1f} ms" if seconds < 0.1 else f"{seconds:.2f} s"


def print_step(stream: TextIO | None, indent: str, label: str, text: str) -> None:
    """Every line after a step's first begins with a bar, so that no text can pass for a step."""
    if stream is None:  # pythonw
        return
    encoding = stream.encoding or "utf-8"
    lines = visible(text).encode(encoding, "backslashreplace").decode(encoding).splitlines() or [""]
    if stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        # Wrapped here, since the terminal would put the rest of a long line where the labels are.
        width = max(_columns(stream) - len(indent) - _LABEL_WIDTH, 10)
        wrapped = [piece for line in lines for piece in _wrap(line, width)]
        rows = [_styled(label, margin, line) for margin, line in _margins(indent, label, wrapped)]
    else:
        rows = [f"{margin}{line}".rstrip() for margin, line in _margins(indent, label, lines)]
    stream.write("\n".join(rows) + "\n")
    stream.flush()


def _columns(stream: TextIO) -> int:
    if (given := os.environ.get("COLUMNS", "")).isdecimal():
        return int(given)
    try:
        return os.get_terminal_size(stream.fileno()).columns or 80
    except (OSError, ValueError):
        return 80


def _wrap(line: str, width: int) -> list[str]:
    """textwrap counts characters, so one that takes two cells is padded, and a cell is spared for a break there."""
    padded = "".join(f"{each}\0" if unicodedata.east_asian_width(each) in "WF" else each for each in line)
    pieces = textwrap.wrap(padded, width - (padded != line), break_on_hyphens=False)
    return [piece.replace("\0", "") for piece in pieces] or [""]


def _styled(label: str, margin: str, line: str) -> str:
    from click import style

    if (colour := _COLOURS.get(label)) is None:
        return style(margin, dim=True) + (line if label == "says" else style(line, dim=True))
    if label in ("prompt", "answer"):
        line = style(line, bold=True)
    elif label != "result":
        line = style(line, fg=colour)
    return style(margin, fg=colour, bold=True) + line


def _margins(indent: str, label: str, lines: list[str]) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(lines):
        yield indent + ("| ".rjust(_LABEL_WIDTH) if number else label.ljust(_LABEL_WIDTH)), line
