"""Text that is passed on as it arrives. Each class holds back only what may turn out to be no part of it."""

from __future__ import annotations

import json
import re

from toolhand.protocols.react.labels import label

_SPACE = " \t\r\n"
_BRACKETS = re.compile(r"[][]")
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


class Enclosed(Trimmed):
    """An answer that may be in quotes or in its label's markdown. If so, only its end tells, and it waits for that."""

    def __init__(self, wrap: str, *, quotable: bool, fenced: bool) -> None:
        super().__init__(fenced=fenced)
        self._wrap, self._quotable = wrap, quotable
        self._waits: bool | None = None

    def feed(self, text: str) -> str:
        if (text := super().feed(text)) and self._waits is None:
            self._waits = bool(self._wrap) or (self._quotable and text[0] in "\"'")
        return "" if self._waits else text

    def close(self) -> str:
        if not self._waits:
            return super().close()
        text = unwrapped("".join(self._given) + super().close(), self._wrap)
        if self._quotable and (found := _QUOTED.match(text)):
            after = label(text[found.end() :].lstrip())
            self.whole = after is not None and after.kind == "observation"
            if self.whole or found.end() == len(text):
                return unquoted(found[0]) or ""
        return text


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
        return super().feed("" if label(line[1:]) else line.rpartition("]")[0])
