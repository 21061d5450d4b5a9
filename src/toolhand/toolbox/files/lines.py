"""Pages and matches from a stream of text, in bounded memory however long its lines are."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from typing import TextIO

PAGE = 20_000  # characters
_EXCERPT = 200


def page(file: TextIO, start: int, end: int | None, column: int) -> str:
    """Lines `start` to `end`, from `column` of the first. What does not fit gives way to a note on how to go on."""
    parts: list[str] = []
    room, number = PAGE, 0
    for number, offset, piece in _pieces(file):
        if number < start:
            continue
        if end is not None and number > end:
            break
        skip = max(column - 1 - offset, 0) if number == start else 0
        if len(piece := piece[skip:]) <= room:
            parts.append(piece)
            room -= len(piece)
            continue
        rest = "" if end is None else f", end_line={end}"
        if number > start and not offset:
            note = f"Lines {start} to {number - 1}. For more, call read_file with start_line={number}{rest}."
            return f"{''.join(parts)}[{note}]"
        rest += f", start_column={offset + skip + room + 1}"
        note = f"Line {number} is cut. For more, call read_file with start_line={number}{rest}."
        return f"{''.join(parts)}{piece[:room]}\n[{note}]"
    if start > max(number, 1):
        raise ValueError(f"start_line is {start}, but the file ends at line {number}.")
    if column > 1 and not any(parts):
        raise ValueError(f"start_column is {column}, but line {start} is shorter than that.")
    return "".join(parts)


def matches(file: TextIO, text: str) -> Iterator[tuple[int, str] | None]:
    """The number and an excerpt of each line that has `text`, and None now and then, so that the caller can stop."""
    wanted, found, window = _key(text), 0, ""
    for number, offset, piece in _pieces(file):
        window = (window[-3 * len(wanted) :] if offset else "") + piece
        if number != found and wanted in _key(window):
            found, line = number, unicodedata.normalize("NFC", window).rstrip("\r\n")
            at = max(line.lower().find(wanted) - _EXCERPT // 4, 0) if len(line) > _EXCERPT else 0
            yield number, "…" * bool(at or offset) + line[at : at + _EXCERPT] + "…" * (len(line) > at + _EXCERPT)
        elif offset or number % 1000 == 0:
            yield None


def _key(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold())


def _pieces(file: TextIO) -> Iterator[tuple[int, int, str]]:
    """Each line's number and text. A long line comes in pieces, each with its offset."""
    number, offset, following = 1, 0, file.readline(PAGE)
    while piece := following:
        following = file.readline(PAGE)
        if piece[-1] == "\r" and following == "\n":  # the limit fell inside a CRLF
            piece, following = piece + following, file.readline(PAGE)
        yield number, offset, piece
        number, offset = (number + 1, 0) if piece[-1] in "\r\n" else (number, offset + len(piece))
