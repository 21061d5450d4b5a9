"""The full front end: prompt_toolkit edits the line, and a thread paints each turn."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from time import thread_time
from typing import TextIO

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output import create_output
from rich.text import Text

from toolhand import events
from toolhand.cli.chat.plain import Plain
from toolhand.cli.chat.scene import Scene
from toolhand.cli.chat.screen import Screen, Tap, unechoed
from toolhand.cli.chat.session import COMMANDS
from toolhand.terminal import visible

_FRAME = 0.05  # seconds


class Terminal(Plain):
    """The run's thread only queues its events. So a tool may block it, and Ctrl-C cannot strike in mid-frame."""

    def __init__(self, stdout: TextIO, quiet: bool, history: bool) -> None:
        super().__init__(stdout, quiet)
        self._screen = Screen(stdout)
        self._news: deque[events.Event | bytes] = deque()
        self._tap = Tap(self._news.append)
        self._painter = ThreadPoolExecutor(1)
        keys = KeyBindings()
        keys.add("escape", "enter")(lambda press: press.current_buffer.insert_text("\n"))
        self._editor: PromptSession[str] = PromptSession(
            [("bold ansiblue", "> ")],
            history=_history() if history else InMemoryHistory(),
            completer=WordCompleter([form.split()[0] for form in COMMANDS], sentence=True),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            key_bindings=keys,
            enable_suspend=True,
            output=create_output(stdout),
        )

    def close(self) -> None:
        self._painter.shutdown()
        super().close()

    def read(self) -> str:
        self._screen.paint([Text()])
        return self._editor.prompt(handle_sigint=False)

    def say(self, text: str, colour: str | None = None) -> None:
        self._screen.paint(Text(line, colour or "") for line in visible(text).splitlines())

    def recall(self, steps: Iterable[tuple[str, str]]) -> None:
        scene = Scene(self._screen.console, self.quiet)
        for label, text in steps:
            if label == "answer":
                scene.answer(text)
                scene.end_answer()
            elif label == "call":
                scene.write("-", text, "cyan")
            else:
                scene.write("", "")
                scene.write(">", text, "bold")
        self._screen.paint(*scene.frame(last=True))

    @contextmanager
    def turn(self) -> Iterator[None]:
        over, painting = threading.Event(), None
        with unechoed():
            try:
                painting = self._painter.submit(self._paint, over)
                with self._tap.diverting():
                    yield
            finally:
                over.set()
                while painting and not painting.done():
                    with suppress(KeyboardInterrupt):  # the turn is over already
                        wait([painting])
        painting.result()

    def hear(self, event: events.Event) -> None:
        if not isinstance(event, events.TextDelta | events.Thought):
            self._tap.drain()
        self._news.append(event)

    def _paint(self, over: threading.Event) -> None:
        scene, last, cost = Scene(self._screen.console, self.quiet), False, 0.0
        while not last:
            last = over.wait(min(max(_FRAME, 9 * cost), 0.5))  # a local model needs the processor more
            began = thread_time()
            self._screen.measure()
            for _ in range(len(self._news)):
                scene.take(self._news.popleft())
            self._screen.paint(*scene.frame(last))
            cost = thread_time() - began


class _PrivateHistory(FileHistory):
    """A line that starts with a space is not kept, as in a shell. A full disk does not end the chat."""

    def secure(self) -> None:
        with open(os.open(self.filename, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "rb") as file:
            os.fchmod(file.fileno(), 0o600)

    def store_string(self, string: str) -> None:
        if not string.startswith(" "):
            with suppress(OSError, UnicodeError):
                self.secure()
                super().store_string(string)


def _history() -> History:
    try:
        folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "toolhand")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        history = _PrivateHistory(folder / "history")
        history.secure()
    except (OSError, RuntimeError):  # no home, or one that cannot be written
        return InMemoryHistory()
    return history
