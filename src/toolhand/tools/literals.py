"""Read JSON as models write it, with the habits of Python and JavaScript. Nothing is guessed, and nothing is closed.

The values are plain JSON ones, which encode and decode to themselves.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import Any

import msgspec

MAX_DEPTH = 100
CUT_OFF = "the text ends too early"

_WORDS = {"true": True, "True": True, "false": False, "False": False, "null": None, "None": None}
_CLOSERS = {"{": "}", "[": "]", "(": ")"}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "/": "/", "\\": "\\", '"': '"', "'": "'"}
_ESCAPE = r"(?s)\\(u[0-9a-fA-F]{4}|x[0-9a-f]{2}|U00(?:0[0-9a-f]|10)[0-9a-f]{4}|.)"
_STRING = r"(?s)" + "|".join(rf"{q}((?:\\.|(?!{q})[^\\])*+){q}" for q in ('"""', "'''", '"', "'"))
_GAP = r"(?:\s+|(?://|\#)[^\n]*+\n|/\*(?s:.*?)\*/)*+"
_NUMBER = r"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?"
# What may stand between and around whole values: a fence, a chat template's tokens, a byte order mark.
_PADDING = (
    r"(?:[\s\ufeff]+|```(?:(?i:json\w*|python|tool_\w+)|\w+(?=\r?\n))?|`|<[|\uff5c][^<>\s]{1,40}[|\uff5c]>"
    r"|</?(?:tool_call|function|s|eos|end_of_turn)>)*+"
)

compiled = functools.cache(re.compile)  # on first use, as most runs need no pattern


class Unreadable(ValueError):
    """Why a text has no one reading, and about where."""

    def __init__(self, reason: str, at: int = 0) -> None:
        super().__init__(reason)
        self.at = at


class TooDeep(Unreadable):
    def __init__(self) -> None:
        super().__init__(f"it is nested more than {MAX_DEPTH} levels deep")


def read_values(text: str) -> list[Any]:
    """The values that make up a text: one, unless objects stand end to end. Raises `Unreadable`."""
    try:
        value = msgspec.json.decode(text)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return Reader(text).values()
    if len(text) > 2 * MAX_DEPTH and text.count("{") + text.count("[") > MAX_DEPTH:
        check_depth(value)
    # The decoder keeps the last of two equal keys, and the lost pair takes a colon with it.
    colons = text.count(":")
    if colons < 2 or (type(value) is dict and colons == len(value)):
        return [value]
    escaped = text.count("\\u003a") + text.count("\\u003A")
    return [value] if colons + escaped == msgspec.json.encode(value).count(b":") else Reader(text).values()


def read_value(text: str) -> Any:
    """The one value that a text spells. Raises `Unreadable`."""
    first, *others = read_values(text)
    if not all(same(first, other) for other in others):
        raise Unreadable("it holds several values")
    return first


def check_depth(value: Any, room: int = MAX_DEPTH) -> None:
    if isinstance(value, dict | list | tuple):
        if not room:
            raise TooDeep
        for item in value.values() if isinstance(value, dict) else value:
            if type(item) is not str and type(item) is not int:
                check_depth(item, room - 1)


def same(one: Any, other: Any) -> bool:
    return fingerprint(one) == fingerprint(other)


def fingerprint(value: Any) -> bytes:
    """Equal for equal JSON values. Python's `==` takes true for 1."""
    return msgspec.json.encode(value, order="sorted")


def whole_characters(text: str, at: int = 0) -> str:
    """Join surrogate pairs, and refuse half of one."""
    try:
        return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise Unreadable("a string holds half of a surrogate pair", at) from None


class Reader:
    """A position in a text, and one pass on from there."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self._python = False  # a single quote has been seen
        self._escaped = False  # a backslash has been read as an escape
        self._verbatim = False  # a backslash has been read as itself

    def take(self, pattern: str) -> re.Match[str] | None:
        if found := compiled(pattern).match(self.text, self.at):
            self.at = found.end()
        return found

    def values(self) -> list[Any]:
        self.take(_PADDING)
        values = [self.value()]
        while type(values[0]) is dict and self.take(_PADDING + "[,;]?" + _PADDING + r"(?=\{)"):
            values.append(self.value())
        if type(values[0]) is dict:
            self.take(r"[\s}\]]*+[,;]?")
        self.take(_PADDING)
        if self.at < len(self.text):
            raise Unreadable("more text follows the value", self.at)
        return values

    def value(self, room: int = MAX_DEPTH) -> Any:
        start = self._next()
        if start in _CLOSERS:
            if not room:
                raise TooDeep
            return self._object(room - 1) if start == "{" else self._array(start, room - 1)
        if start in "\"'":
            return self._string()
        if number := self.take(_NUMBER):
            try:
                return msgspec.json.decode(number[0])
            except (ValueError, msgspec.DecodeError):
                raise Unreadable("a number is too large", number.start()) from None
        if word := self.take(r"(?:[tT]rue|[fF]alse|null|None)\b"):
            return _WORDS[word[0]]
        endless = self.text.startswith(("NaN", "nan", "Infinity", "-Infinity", "inf", "-inf"), self.at)
        raise Unreadable("JSON has no NaN or Infinity" if endless else "a value is expected", self.at)

    def keywords(self) -> dict[str, Any]:
        """The `(name=value, ...)` of a call in Python."""
        return self._object(MAX_DEPTH - 1, ")", "=")

    def _next(self) -> str:
        """The first character that means something."""
        start = self.at
        self.take(_GAP)
        if self.at == len(self.text):
            raise Unreadable(CUT_OFF, self.at)
        if self.at - start > 2 and any(dots in self.text[start : self.at] for dots in ("...", "\u2026")):
            raise Unreadable("a comment stands for something left out", start)
        return self.text[self.at]

    def _items(self, closer: str) -> Iterator[None]:
        self.at += 1
        while self._next() != closer:
            yield
            if self._next() == ",":
                self.at += 1
            elif self.text[self.at] != closer:
                raise Unreadable(f"',' or '{closer}' is expected, or a quote in a string lacks its backslash", self.at)
        self.at += 1

    def _array(self, opener: str, room: int) -> Any:
        start = self.at
        items = [self.value(room) for _ in self._items(_CLOSERS[opener])]
        bracketed = opener == "(" and len(items) == 1 and not self.text[start : self.at - 1].rstrip().endswith(",")
        return items[0] if bracketed else items

    def _object(self, room: int, closer: str = "}", sign: str = ":") -> dict[str, Any]:
        pairs: dict[str, Any] = {}
        for _ in self._items(closer):
            start = self.at
            if self.text[start] in "\"'":
                key = self._string()
            elif bare := self.take(r"\w+"):
                key = bare[0]
            else:
                raise Unreadable("a name in quotes is expected", start)
            if self._next() != sign:
                raise Unreadable(f"'{sign}' is expected", self.at)
            self.at += 1
            value = self.value(room)
            if key in pairs and not same(pairs[key], value):
                raise Unreadable(f"{key[:60]!r} is given twice, with different values", start)
            pairs[key] = value
        return pairs

    def _string(self) -> str:
        start = self.at
        self._python = self._python or self.text[start] == "'"
        found = self.take(_STRING)
        if not found:
            raise Unreadable(CUT_OFF, len(self.text))
        body = found[found.lastindex or 0]
        return whole_characters(self._unescape(body, start) if "\\" in body else body, start)

    def _unescape(self, body: str, start: int) -> str:
        r"""`C:\Users\Ada` and `\d+` mean themselves, but not beside `\n`, which might then mean either."""
        parts = compiled(_ESCAPE).split(body)
        codes = parts[1::2]
        meant = [self._escape(code) for code in codes]
        self._escaped = self._escaped or any(meant)
        self._verbatim = self._verbatim or not all(meant)
        # With only `\_` or `\$`, the backslash may as well be a needless escape.
        if self._verbatim and (self._escaped or not any(code[0].isalpha() for code in codes)):
            raise Unreadable(r"a backslash starts no valid escape; write each real backslash as \\", start)
        parts[1::2] = meant
        return body if self._verbatim else "".join(parts)

    def _escape(self, code: str) -> str:
        if len(code) == 1:
            return _ESCAPES.get(code, "")
        return chr(int(code[1:], 16)) if code[0] == "u" or self._python else ""
