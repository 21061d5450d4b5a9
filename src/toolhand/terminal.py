"""Text for a person at a terminal: shortened, laid out as steps, and never obeyed. It knows nothing of runs."""

from __future__ import annotations

import os
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from typing import TextIO

from toolhand.messages import Json

# Controls other than tab and line ends; Unicode's line separators, direction overrides and isolates; lone surrogates.
_UNSAFE = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)"
_LONGEST_ARGUMENT = 120
_LONGEST_TEXT = 600
_MOST_LINES = 12
_LABEL_WIDTH = 8
_COLOURS = {
    "prompt": "blue",
    "call": "cyan",
    "result": "green",
    "answer": "magenta",
    **dict.fromkeys(("error", "failed"), "red"),
    **dict.fromkeys(("wait", "paused", "discard"), "yellow"),
}


def visible(text: str) -> str:
    """Spell out, as Python escapes, the characters that a terminal would obey. Tabs and line ends stay."""
    return re.sub(_UNSAFE, lambda match: match[0].encode("unicode_escape").decode(), text)


def show_call(name: str, arguments: Json) -> str:
    shown = (f"{key}={shorten(repr(value), _LONGEST_ARGUMENT)}" for key, value in arguments.items())
    return f"{name}({shorten(', '.join(shown))})"


def shorten(text: str, longest: int = _LONGEST_TEXT) -> str:
    kept = "\n".join(text[:longest].split("\n")[:_MOST_LINES])
    return text if kept == text else f"{kept}... ({count(len(text) - len(kept), 'more character')})"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 0.0001:
        return "<0.1 ms"
    return f"{seconds * 1000:.1f} ms" if seconds < 0.1 else f"{seconds:.2f} s"


def print_step(stream: TextIO | None, indent: str, label: str, text: str) -> None:
    """Every line after a step's first begins with a bar, so that no text can pass for a step."""
    if stream is None:  # pythonw
        return
    encoding = stream.encoding or "utf-8"
    lines = visible(text).encode(encoding, "backslashreplace").decode(encoding).splitlines() or [""]
    if stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        # Wrapped here, since the terminal would put the rest of a long line where the labels are.
        width = max(_columns(stream) - len(indent) - _LABEL_WIDTH, 10)
        wrapped = [piece for line in lines for piece in _wrap(line, width)]
        rows = [_styled(label, margin, line) for margin, line in _margins(indent, label, wrapped)]
    else:
        rows = [f"{margin}{line}".rstrip() for margin, line in _margins(indent, label, lines)]
    stream.write("\n".join(rows) + "\n")
    stream.flush()


def _columns(stream: TextIO) -> int:
    if (given := os.environ.get("COLUMNS", "")).isdecimal():
        return int(given)
    try:
        return os.get_terminal_size(stream.fileno()).columns or 80
    except (OSError, ValueError):
        return 80


def _wrap(line: str, width: int) -> list[str]:
    """textwrap counts characters, so one that takes two cells is padded, and a cell is spared for a break there."""
    padded = "".join(f"{each}\0" if unicodedata.east_asian_width(each) in "WF" else each for each in line)
    pieces = textwrap.wrap(padded, width - (padded != line), break_on_hyphens=False)
    return [piece.replace("\0", "") for piece in pieces] or [""]


def _styled(label: str, margin: str, line: str) -> str:
    from click import style

    if (colour := _COLOURS.get(label)) is None:
        return style(margin, dim=True) + (line if label == "says" else style(line, dim=True))
    if label in ("prompt", "answer"):
        line = style(line, bold=True)
    elif label != "result":
        line = style(line, fg=colour)
    return style(margin, fg=colour, bold=True) + line


def _margins(indent: str, label: str, lines: list[str]) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(lines):
        yield indent + ("| ".rjust(_LABEL_WIDTH) if number else label.ljust(_LABEL_WIDTH)), line
