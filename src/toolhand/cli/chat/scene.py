"""What a run looks like, as rows. Only a prompt or a call starts in the first column, so no text can pass for one."""

from __future__ import annotations

import codecs
from collections.abc import Iterable
from time import monotonic

from rich.console import Console
from rich.text import Text

from toolhand import events
from toolhand.cli.chat.markdown import Answer
from toolhand.terminal import duration, shorten, show_call, visible

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_RESULT_ROWS = 3
_LONGEST_PRINTED_LINE = 4000


class Scene:
    """`take` events and printed bytes. `frame` gives the rows that are new and final, and those that will change."""

    def __init__(self, console: Console, quiet: bool) -> None:
        self._console, self._quiet = console, quiet
        self._unicode = console.encoding.startswith("utf")
        self._rows: list[Text] = []
        self._answer: Answer | None = None
        self._tail: list[Text] | None = None  # None once it must be drawn again
        self._has_answered = False
        self._calls: dict[tuple[int, str], tuple[str, float, str]] = {}  # what, since when, and its latest report
        self._doing, self._since = "", monotonic()
        self._decoder = codecs.getincrementaldecoder(console.encoding)("backslashreplace")
        self._printed = ""  # a line that has not ended

    def take(self, event: events.Event | bytes) -> None:
        if isinstance(event, bytes):
            *lines, self._printed = (self._printed + self._decoder.decode(event)).split("\n")
            if len(self._printed) > _LONGEST_PRINTED_LINE:
                self._printed = _as_left(self._printed) if "\r" in self._printed else self._printed
            if len(self._printed) > _LONGEST_PRINTED_LINE:
                lines, self._printed = [*lines, self._printed], ""
            for line in lines:
                self.write(" ", _as_left(line), "dim")
            return
        if not (event.depth or isinstance(event, events.TextDelta | events.Thought | events.CallProgress)):
            self.end_answer()
        match event:
            case events.TextDelta(depth=0):
                self.answer(event.text)
            case events.RequestStarted():
                self._doing, self._since = f"asking {event.model}", monotonic()
            case events.Thought():
                self._doing = "thinking"
            case events.Waiting():
                self.write("!", f"Waiting {duration(event.seconds)}: {shorten(event.reason)}", "yellow")
            case events.TextDiscarded(depth=0):
                self.write("!", f"The text above is void: {shorten(event.reason)}", "yellow")
            case events.ViewCompacted() if not self._quiet:
                self.write("!", f"Compacted from about {event.before:,} tokens to {event.after:,}.", "dim")
            case events.CallStarted():
                self._calls[event.depth, event.id] = (show_call(event.name, event.arguments), monotonic(), "")
            case events.CallProgress() if call := self._calls.get((event.depth, event.id)):
                self._calls[event.depth, event.id] = (*call[:2], shorten(event.text))
            case events.CallFinished():
                self._calls.pop((event.depth, event.id), None)
                if not self._quiet:
                    self._finished(event)
            case events.RunFinished(depth=0, result=result) if result.status == "done" and not self._has_answered:
                self.answer(result.text)

    def answer(self, piece: str) -> None:
        self._answer = self._answer or Answer(self._console)
        self._answer.add(piece)
        self._tail, self._has_answered, self._doing = None, True, ""

    def end_answer(self) -> None:
        if answer := self._answer:
            self._answer, width = None, self._console.width - 2
            self._rows += _indented([*answer.settle(width), *answer.tail(width)])

    def write(self, mark: str, text: str, style: str = "") -> None:
        self._rows += self._marked(Text(mark, style), Text(visible(text), style))

    def frame(self, last: bool = False) -> tuple[list[Text], list[Text]]:
        changing: list[Text] = []
        if last:
            self.end_answer()
            if self._printed:
                self.take(b"\n")
        else:
            changing = [*self._unsettled(), *self._status()]
        rows, self._rows = self._rows, []
        return rows, changing

    def _unsettled(self) -> list[Text]:
        if not self._answer:
            return []
        if self._tail is None:
            self._rows += _indented(self._answer.settle(self._console.width - 2))
            self._tail = _indented(self._answer.tail(self._console.width - 2))
        return self._tail

    def _status(self) -> list[Text]:
        now = monotonic()
        spinner = _SPINNER if self._unicode else "|/-\\"
        mark = Text(spinner[int(now * 10) % len(spinner)], "cyan")
        rows = [self._row(Text(" "), _as_left(self._printed), "")] if self._printed else []
        for (depth, _), (call, since, report) in self._calls.items():
            rows.append(self._row(Text("  " * depth) + mark, call, f"  {now - since:.1f} s"))
            rows += [self._row(Text("  " * depth + " "), report, "")] if report else []
        if not self._calls:
            rows.append(self._row(mark, self._doing, f"  {now - self._since:.1f} s" if self._doing else ""))
        return rows

    def _row(self, mark: Text, text: str, end: str) -> Text:
        body = Text(" ".join(visible(text).split()))
        body.truncate(max(self._console.width - len(mark) - len(end) - 1, 1), overflow="ellipsis")
        return Text.assemble(mark, " ", body, (end, "dim"))

    def _finished(self, event: events.CallFinished) -> None:
        source, indent = event.source, "  " * event.depth
        good, bad = "✓✗" if self._unicode else "+x"
        mark = Text(indent + good, "green") if source.error is None else Text(indent + bad, "red")
        call = visible(show_call(shorten(source.name), source.arguments))
        time = f"  {duration(event.seconds)}" if event.seconds else ""  # else it never ran
        self._rows += self._marked(mark, Text.assemble((call, "cyan"), (time, "dim")))
        outcome = Text(visible(shorten((source.error or source.content).strip())), "red" if source.error else "dim")
        rows = self._marked(Text(indent + "   "), outcome) if outcome else []
        if len(rows) > _RESULT_ROWS + 1 and source.error is None:
            rows[_RESULT_ROWS:] = [Text(f"{indent}    ... ({len(source.content):,} characters in all)", "dim")]
        self._rows += rows

    def _marked(self, mark: Text, text: Text) -> list[Text]:
        rows = text.wrap(self._console, max(self._console.width - len(mark) - 1, 4))
        return [Text.assemble(" " * len(mark) if number else mark, " ", row) for number, row in enumerate(rows)]


def _indented(rows: Iterable[Text]) -> list[Text]:
    return [Text.assemble("  ", row) for row in rows]


def _as_left(line: str) -> str:
    """A progress bar goes back to the start of its line, and writes it again."""
    return line.rstrip("\r").rpartition("\r")[2]
