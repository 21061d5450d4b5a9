"""`verbose=True`: a run's events as steps on stderr."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar

import toolhand.events as events
from toolhand.result import Result
from toolhand.terminal import count, duration, print_step, shorten, show_call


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


def _value(text: str) -> str:
    """A value of several lines starts on a line of its own, so that a table keeps its shape."""
    text = shorten(text.rstrip("\r\n"))
    return f"\n{text}" if "\n" in text else text


def _totals(result: Result) -> str:
    totals = f"{count(result.usage.requests, 'request')}, {count(len(result.sources), 'call')}"
    tokens = result.usage.input_tokens + result.usage.output_tokens
    return f"{totals}, {count(tokens, 'token')}" if tokens else totals
