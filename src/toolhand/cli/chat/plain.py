"""The front end that needs no extra: lines in, answers on stdout, and all else on stderr."""

from __future__ import annotations

import codecs
import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TextIO

from toolhand import events
from toolhand.cli.display import Display
from toolhand.errors import UsageError
from toolhand.terminal import print_step, visible


class Plain:
    """`attended` says whether a person sees each question and types its answer. If not, none may be asked."""

    def __init__(self, stdout: TextIO, quiet: bool) -> None:
        self._stdout, self.quiet = stdout, quiet
        self._display = Display(stdout, quiet=quiet)
        self._notes = stdout if os.isatty(0) and stdout.isatty() else sys.stderr
        self.attended = os.isatty(0) and self._notes.isatty()
        self.streams = stdout.isatty()
        with open(os.devnull, "rb") as nothing:
            self._input = open(os.dup(0) if sys.stdin else os.devnull, "rb")  # noqa: SIM115
            if not self.attended:  # else a tool, or its child, could take the next message for an answer of its own
                os.dup2(nothing.fileno(), 0)

    def close(self) -> None:
        self._input.close()

    def read(self) -> str:
        """The next message. It raises `EOFError` when there are no more."""
        return self._line("\n> " if self.attended else "")

    def ask(self, question: str) -> str:
        """What was typed before the question showed is no answer to it."""
        _drop_typed_keys()
        return self._line(visible(question)).strip()

    def say(self, text: str, colour: str | None = None) -> None:
        print(visible(text), file=self._notes, flush=True)

    def recall(self, steps: Iterable[tuple[str, str]]) -> None:
        """Show earlier turns, as steps labelled "prompt", "call" or "answer"."""
        for label, text in steps:
            print_step(self._notes, "", label, text)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Around a run, whose events go to `hear`."""
        self._display = Display(self._stdout, quiet=self.quiet)
        try:
            yield
        finally:
            self._display.end_line()

    def hear(self, event: events.Event) -> None:
        match event:
            case events.RunStarted(depth=0) if self.attended:
                pass  # it is on the screen already
            case events.RunFinished(result=result) if result.status == "paused":
                pass  # the session says so
            case events.RunFinished(depth=0, result=result) if not self._display.has_written:
                self._display(event)
                self._display.write(result.text)
            case _:
                self._display(event)

    @cached_property
    def _lines(self) -> TextIO:
        start = b"" if self.attended else self._input.peek(2)[:2]  # a terminal has no byte order mark to wait for
        if start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            return io.TextIOWrapper(self._input, "utf-16", "replace")
        return io.TextIOWrapper(self._input, self._notes.encoding if self.attended else "utf-8-sig", "surrogateescape")

    def _line(self, prompt: str) -> str:
        try:
            print(prompt, end="", file=self._notes, flush=True)
            if not (line := self._lines.readline()):
                raise EOFError
            line.encode()
        except (EOFError, KeyboardInterrupt):
            if self.attended:
                print(file=self._notes, flush=True)
            raise
        except UnicodeError:
            raise UsageError("A line of the input is not UTF-8, and was not sent. Convert it, as with iconv.") from None
        return line.removesuffix("\n")


def _drop_typed_keys() -> None:
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(0, termios.TCIFLUSH)
