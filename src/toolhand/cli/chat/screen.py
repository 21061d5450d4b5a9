"""A terminal shared in order: rows that stay, a few below them that change, and whatever else the process prints."""

from __future__ import annotations

import os
import select
import sys
import termios
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TextIO

from rich.console import Console
from rich.text import Text


class Screen:
    """Changing rows are written over in place, and only if they differ, so that nothing flickers."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.console = Console(file=stream, force_terminal=True, markup=False, emoji=False, highlight=False)
        self._live: list[str] = []
        self.measure()

    def measure(self) -> int:
        """The columns to use. The last is spared, since terminals differ on where a full row leaves the cursor."""
        columns, lines = os.get_terminal_size(self._stream.fileno())
        self.console.size = (max((columns or 80) - 1, 12), lines or 24)
        return self.console.width

    def paint(self, lasting: Iterable[Text], changing: Iterable[Text] = ()) -> None:
        """The cursor cannot go back above the screen, so only as many changing rows as fit are shown."""
        kept = [*map(self._encode, lasting)]
        live = [*map(self._encode, [*changing][-max(self.console.height - 1, 1) :])]
        old, rows, self._live = self._live, kept + live, live
        if rows == old:
            return
        # Wrapping is off for rows that are counted: a terminal may take a character to be wider than rich does.
        parts = ["\x1b[?25l\r", f"\x1b[{len(old)}A" if old else ""]
        for number, row in enumerate(rows):
            if number < len(old) and row == old[number]:
                parts.append("\n")
            else:
                parts.append(f"{row}\x1b[K\r\n" if number < len(kept) else f"\x1b[?7l{row}\x1b[K\x1b[?7h\r\n")
        self._stream.write("".join([*parts, "\x1b[J" * (len(rows) < len(old)), "\x1b[?25h"]))
        self._stream.flush()

    def _encode(self, row: Text) -> str:
        row.rstrip()
        with self.console.capture() as capture:
            self.console.print(row, end="", soft_wrap=True)
        return capture.get()


@contextmanager
def unechoed() -> Iterator[None]:
    """Keys that are typed meanwhile wait for the next prompt, and do not move the cursor."""
    before = termios.tcgetattr(0)
    try:
        termios.tcsetattr(0, termios.TCSANOW, [*before[:3], before[3] & ~termios.ECHO, *before[4:]])
        yield
    finally:
        termios.tcsetattr(0, termios.TCSANOW, before)


class Tap:
    """Hands on what tools and their children print, which on the terminal would be painted over.

    The pipe lasts as long as the process, since a child may keep it after the turn that started it.
    """

    def __init__(self, take: Callable[[bytes], object]) -> None:
        self._take, self._lock = take, threading.Lock()
        self._outlet, self._inlet = os.pipe()
        os.set_blocking(self._outlet, False)
        threading.Thread(target=self._follow, daemon=True).start()

    @contextmanager
    def diverting(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(self.drain)
            for descriptor in filter(os.isatty, (1, 2)):
                stack.callback(os.close, saved := os.dup(descriptor))
                stack.callback(os.dup2, saved, descriptor)
                os.dup2(self._inlet, descriptor)
            stack.callback(sys.stderr.flush)
            yield

    def drain(self) -> None:
        """Hand on what has been printed by now. One read empties a pipe."""
        with self._lock, suppress(BlockingIOError):
            self._take(os.read(self._outlet, 1 << 20))

    def _follow(self) -> None:
        while select.select([self._outlet], [], []):
            self.drain()
