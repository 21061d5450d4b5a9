"""Follows the brackets and strings of a value as it arrives, to tell where it ends. It checks and decodes nothing."""

from __future__ import annotations

import re

_MARKS = re.compile(r"""[][{}()"',]""")
_IN_STRING = {'"': re.compile(r'["\\]'), "'": re.compile(r"['\\]")}


class Nesting:
    """With `prose`, as in `Search[it's :)]`, only square brackets count, unless JSON comes first in them."""

    def __init__(self, *, prose: bool = False) -> None:
        self.depth = 0
        self.quote = ""
        self.closed = False
        self.commas: list[int] = []  # where those of the outermost brackets were, each in the text it came in
        self._prose = prose
        self._escaped = False
        self._last = ""  # the last character outside strings that is not a space

    def feed(self, text: str) -> int:
        """How much of `text` belongs to the value."""
        at = 0
        while at < len(text) and not self.closed:
            at = self._string(text, at) if self.quote else self._structure(text, at)
        return at

    def _string(self, text: str, at: int) -> int:
        if self._escaped:
            self._escaped = False
            return at + 1
        if not (found := _IN_STRING[self.quote].search(text, at)):
            return len(text)
        if found[0] == "\\":
            self._escaped = True
        else:
            self.quote, self.closed = "", not self.depth
        return found.end()

    def _structure(self, text: str, at: int) -> int:
        found = _MARKS.search(text, at)
        last = self._last = text[at : found.start() if found else None].rstrip()[-1:] or self._last
        if not found:
            return len(text)
        mark = self._last = found[0]
        if last == "[" and mark in '{"':
            self._prose = False
        if self._prose and mark not in "[]":
            pass
        elif mark in "[{(":
            self.depth += 1
        elif mark in "]})":
            self.depth -= 1
            self.closed = self.depth <= 0
        elif mark == ",":
            if self.depth == 1:
                self.commas.append(found.start())
        elif last in f"[{{(,:={mark}":  # elsewhere it is an apostrophe, or an inch
            self.quote = mark
        return found.end()
