"""The text of one `Action:` or `Action Input:`, which knows where a label would be only a part of its value."""

from __future__ import annotations

import re

from toolhand.protocols.react.answers import unwrapped
from toolhand.protocols.react.nesting import Nesting

_OPENER = re.compile(r"[\[({]")


class Written:
    def __init__(self, kind: str, wrap: str) -> None:
        self.kind, self._wrap = kind, wrap
        self._pieces: list[str] = []
        self._after: list[str] = []  # what came after a value in brackets or quotes
        self._value: Nesting | None = None
        self._begun = False
        self._in_fence = False
        self._only_fence = False  # that fence opened before any text, so it holds all of the text
        self._sealed = False

    @property
    def text(self) -> str:
        """All of it, but for remarks on the lines after an object or a call."""
        text, after = "".join(self._pieces), "".join(self._after)
        line, _, more = after.partition("\n")
        remarks = self.kind == "action" or text.lstrip().startswith("{")
        return unwrapped(text + (line if remarks and more.lstrip()[:1] not in '{},"' else after), self._wrap)

    @property
    def in_string(self) -> bool:
        return bool(self._value and self._value.quote)

    @property
    def unclosed(self) -> bool:
        """A string or a fence is open, and may have swallowed the rest of the reply."""
        return self.in_string or (self._in_fence and not (self._value and self._value.closed))

    def holds(self, head: str) -> bool:
        """Whether a line that starts so is text, whatever label it has."""
        return self.unclosed or bool(self._value and self._value.depth > 0 and head[0] in " \t")

    def fence(self, line: str, has_language: bool, reply_fenced: bool) -> bool:
        """Take a line that is a fence. False if it is the reply's own, and not this text's."""
        if not self._in_fence and not has_language and reply_fenced:
            self._sealed = True
            return False
        self._in_fence = not self._in_fence
        if not self._begun and self._in_fence:
            self._only_fence = True
        elif self._only_fence:
            self._sealed = True
        elif self.kind == "input" and not (self._value and self._value.closed):
            self.feed(line)
        return True

    def feed(self, text: str) -> tuple[int, bool]:
        """How much of `text` was taken, and whether a value closed there."""
        if self._sealed:
            return len(text), False
        if self._value and self._value.closed:
            self._after.append(text)
            return len(text), False
        start = 0
        if self._value is None:
            if self.kind == "action":
                if opener := _OPENER.search(text):
                    self._value, start = Nesting(prose=opener[0] == "["), opener.start()
            elif not self._begun and text.lstrip().startswith("{" if self._in_fence else ("{", "[", '"')):
                self._value = Nesting()
            self._begun = self._begun or not text.isspace()
        taken = start + self._value.feed(text[start:]) if self._value else len(text)
        self._pieces.append(text[:taken])
        return taken, bool(self._value and self._value.closed)
