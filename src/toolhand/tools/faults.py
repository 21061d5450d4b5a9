"""What is wrong with a value, worded so that a model can put it right."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from toolhand.errors import ArgumentError

Path = tuple[str | int, ...]

_FAULTS_PER_PARAMETER = 6
_FAULTS = 40
_CHOICES = 30


class Fault(NamedTuple):
    path: Path
    text: str
    unknown: bool = False  # the path names something that does not exist


class Misfit(Exception):
    """Carries faults up through a nested value. It becomes an `ArgumentError` at the top."""

    def __init__(self, faults: list[Fault]) -> None:
        self.faults = faults

    def under(self, step: str | int) -> list[Fault]:
        return [Fault((step, *path), text, unknown) for path, text, unknown in self.faults]

    def error(self) -> ArgumentError:
        counts: Counter[Path] = Counter()
        lines: list[str] = []
        for path, text, _ in self.faults:
            group = path[:1] if path and isinstance(path[0], str) else ()
            counts[group] += 1
            if counts[group] <= _FAULTS_PER_PARAMETER and len(lines) < _FAULTS:
                lines.append(f"{_spell(path)}: {text}" if path else text)
        if hidden := len(self.faults) - len(lines):
            lines.append(f"and {hidden} more")
        return ArgumentError("\n".join(lines))


def misfit(text: str) -> Misfit:
    return Misfit([Fault((), text)])


def mismatch(expected: str, value: object) -> Misfit:
    return misfit(f"expected {expected}, got {show(value)}")


def show(value: object) -> str:
    """A value in a few words, however large it is."""
    if isinstance(value, str):
        return msgspec.json.encode(clip(value)).decode()
    if isinstance(value, int) and value.bit_length() > 200:
        return "a very large integer"
    if isinstance(value, bool) or value is None:
        return msgspec.json.encode(value).decode()
    if isinstance(value, list | tuple):
        return f"an array of length {len(value)}"
    if isinstance(value, dict):
        return "an object"
    return repr(value) if isinstance(value, int | float) else f"a Python {type(value).__name__}"


def clip(text: str, length: int = 60) -> str:
    short = text if len(text) <= length else text[:length] + "..."
    return short.encode(errors="replace").decode()  # half a surrogate pair could not be sent


def listing(choices: Iterable[object]) -> str:
    choices = list(choices)
    rest = len(choices) - _CHOICES
    return ", ".join(map(show, choices[:_CHOICES])) + (f" and {rest} more" if rest > 0 else "")


def suggestion(word: object, choices: Iterable[object]) -> str:
    """A hint at the choice that is spelt most like the word, or nothing."""
    from difflib import get_close_matches

    spellings = {choice.lower(): choice for choice in choices if isinstance(choice, str)}
    near = get_close_matches(str(word)[:100].lower(), spellings, n=1) if isinstance(word, str) else []
    return f"; did you mean {show(spellings[near[0]])}?" if near else ""


def _spell(path: Path) -> str:
    steps = [f".{clip(step)}" if isinstance(step, str) and step.isidentifier() else f"[{show(step)}]" for step in path]
    if len(steps) > 12:
        steps[6:-6] = ["..."]
    return "".join(steps).removeprefix(".")
