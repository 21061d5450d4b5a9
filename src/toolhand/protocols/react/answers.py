"""Text that is passed on as it arrives. Each class holds back only what may turn out to be no part of it."""

from __future__ import annotations

import json
import re

from toolhand.protocols.react.labels import FENCE, WINDOW, label, settled

_SPACE = " \t\r\n"
_BRACKETS = re.compile(r"[][]")
_LINES = re.compile(r"[^\n]*+\n|[^\n]+")
_QUOTED = re.compile(r"""(?s)"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'""")


def unquoted(text: str) -> str | None:
    """What is between the quotes, if `text` is one quoted string."""
    if not _QUOTED.fullmatch(text):
        return None
    inner = text[1:-1]
    if text[0] == "'":
        text = '"' + re.sub(r'(?s)\\.|"', lambda m: {'"': '\\"', "\\'": "'"}.get(m[0], m[0]), inner) + '"'
    try:
        return str(json.loads(text, strict=False))
    except ValueError:  # its backslashes are no escapes, as in a path or a pattern
        return inner


def unwrapped(text: str, wrap: str) -> str:
    """`text` without the markdown that its label opened, which closes with its first line or its last."""
    text = text.strip()
    first, newline, rest = text.partition("\n")
    if wrap and first.rstrip().endswith(wrap):
        return (first.rstrip().removesuffix(wrap) + newline + rest).strip()
    return text.removesuffix(wrap).strip()


class Trimmed:
    """Text without the space around it and, if it is `fenced`, without the fence that closes the reply."""

    whole = False  # it was seen to end, so a token limit that came later took nothing from it
    broken = False  # it should have been seen to end, and was not

    def __init__(self, *, fenced: bool = False) -> None:
        self._tail = _SPACE + "`" * fenced
        self._held: list[str] = []
        self._given: list[str] = []

    def feed(self, text: str) -> str:
        if not (self._given or self._held):
            text = text.lstrip(_SPACE)
        if not (kept := text.rstrip(self._tail)):
            self._held += [text] if text else []
            return ""
        self._given.append("".join(self._held) + kept)
        self._held = [text[len(kept) :]]
        return self._given[-1]

    def close(self) -> str:
        rest = "".join(self._held).rstrip(_SPACE)
        if ("".join(self._given) + rest).count("```") % 2:
            rest = rest.removesuffix("```").rstrip(_SPACE)
        return rest


class Wrapped(Trimmed):
    """An answer. If its label left markdown open, only the end shows where that closes, so it waits for the end."""

    def __init__(self, wrap: str, *, fenced: bool) -> None:
        super().__init__(fenced=fenced)
        self._wrap, self._waits = wrap, bool(wrap)

    def feed(self, text: str) -> str:
        text = super().feed(text)
        return "" if self._waits else text

    def close(self) -> str:
        rest = super().close()
        return unwrapped("".join(self._given) + rest, self._wrap) if self._waits else rest


class Response(Wrapped):
    """The input of `Response To Human`. As any input, it may be in quotes, and ends at an invented Observation."""

    def __init__(self, wrap: str, *, fenced: bool) -> None:
        super().__init__(wrap, fenced=fenced)
        self._quoted: bool | None = None
        self._head: str | None = ""  # the start of a line, while it is held
        self._in_code = False

    def feed(self, text: str) -> str:
        if self._quoted is None:
            if not (text := text.lstrip(_SPACE)):
                return ""
            self._quoted = text[0] in "\"'"
            self._waits |= self._quoted
        return super().feed(text if self._quoted else "".join(map(self._line, _LINES.findall(text))))

    def _line(self, text: str, *, last: bool = False) -> str:
        if self._head is not None and not self.whole:
            text = self._head = self._head + text
            head = text[:WINDOW]
            if not (last or text.endswith("\n") or len(head) == WINDOW or settled(head)):
                return ""
            self._in_code ^= bool(FENCE.match(head))
            self.whole = not self._in_code and _observes(head)
        self._head = "" if text.endswith("\n") else None
        return "" if self.whole else text

    def close(self) -> str:
        text = super().feed(self._line("", last=True)) + super().close()
        if self._quoted and (found := _QUOTED.match(text)):
            self.whole = _observes(text[found.end() :].lstrip())
            if self.whole or found.end() == len(text):
                return unquoted(found[0]) or ""
        return text


def _observes(line: str) -> bool:
    found = label(line[:WINDOW])
    return found is not None and found.kind == "observation"


class Bracketed(Trimmed):
    """What follows `Finish[`, up to the last bracket on the line where that one closes."""

    def __init__(self) -> None:
        super().__init__()
        self._depth = 1
        self._rest: list[str] = []

    def feed(self, text: str) -> str:
        if not self._depth:
            self._rest.append(text)
            return ""
        for found in _BRACKETS.finditer(text):
            self._depth += 1 if found[0] == "[" else -1
            if not self._depth:
                self._rest.append(text[found.start() :])
                return super().feed(text[: found.start()])
        return super().feed(text)

    def close(self) -> str:
        line, newline, _ = "".join(self._rest).partition("\n")
        self.whole, self.broken = bool(newline), bool(self._depth)
        return super().feed("" if _observes(line[1:]) else line.rpartition("]")[0])
