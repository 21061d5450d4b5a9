"""Share a terminal between the model's words on stdout and the steps on stderr."""

from __future__ import annotations

from typing import TextIO

from toolhand import events
from toolhand.messages import Usage
from toolhand.result import Result, Source
from toolhand.terminal import visible
from toolhand.verbose import Printer


class Display:
    """An `on_event` handler that writes streamed text as it comes, and ends its line before each step."""

    def __init__(self, stdout: TextIO, *, quiet: bool) -> None:
        self._stdout = stdout
        self._quiet = quiet
        self._printer = Printer(answer=False)
        self._mid_line = False
        self.has_written = False
        self._held = ""
        self._sources: list[Source] = []
        self._usage = Usage()

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.RunFailed(depth=0):
                return  # the command reports it
            case events.CallFinished(depth=0):
                self._sources.append(event.source)
            case events.ReplyReceived():
                self._usage += event.reply.usage
        if not isinstance(event, events.TextDelta | events.Thought):
            self.end_line()
        # Even a quiet run must say that text on the screen is void.
        if not self._quiet or isinstance(event, events.TextDiscarded):
            self._printer(event)
        if isinstance(event, events.TextDelta) and not event.depth:
            self.write(event.text)

    def so_far(self) -> Result:
        """What has been seen of the run, for an ending whose exception carries no result."""
        outputs = [source.output for source in self._sources if source.error is None]
        return Result("", outputs[-1] if outputs else None, self._sources, self._usage, "failed")

    def write(self, text: str) -> None:
        text = self._held + text
        self._held = "\r" if text.endswith("\r") else ""  # it may be half of a line end
        if text:
            self.has_written, self._mid_line = True, not text.endswith("\n")
            self._stdout.write(visible(text.removesuffix("\r")))
            self._stdout.flush()

    def end_line(self) -> None:
        if self._mid_line:
            self.write("\n")
