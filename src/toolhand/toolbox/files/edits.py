"""Changes to a text that leave the rest of it as it was. No I/O.

Texts are compared folded: with every line end as a line feed, and every character decomposed.
"""

from __future__ import annotations

import difflib
import re
import unicodedata
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

Fit = Callable[[str], str]  # makes new text fit the file's encoding, or raises
_END = re.compile(r"\r\n|\r|\n")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def fold(text: str) -> str:
    return unicodedata.normalize("NFD", text).replace("\r\n", "\n").replace("\r", "\n")


def replace(text: str, old: str, new: str, fit: Fit) -> str:
    """`text` with its one `old` replaced."""
    if not old and text:
        raise ValueError("old_text is empty. Give the text to replace; to add text, repeat a line next to it in both.")
    folded, wanted = fold(text), fold(old)
    places = list(islice(_find(folded, wanted), 6))
    if not places and wanted.strip() and wanted.endswith("\n") and folded.endswith(wanted[:-1]):
        wanted, new = wanted[:-1], new.removesuffix("\n").removesuffix("\r")  # the file has no final line end
        places = [at for at in [len(folded) - len(wanted)] if _between_letters(folded, at)]
    if not places:
        raise ValueError(f"old_text is not in the file. {_hint(folded, wanted)}")
    if len(places) > 1:
        lines = ", ".join(dict.fromkeys(str(folded.count("\n", 0, at) + 1) for at in places[:5]))
        count = len(places) if len(places) < 6 else "more than 5"
        raise ValueError(f"old_text is in the file {count} times (line {lines}). Add nearby text to make it unique.")
    # What both texts start and end with is only context, and keeps its bytes.
    changed = fold(new)
    head = _shared(wanted, changed)
    while not (_between_letters(wanted, head) and _between_letters(changed, head)):
        head -= 1
    tail = _shared(wanted[head:][::-1], changed[head:][::-1])
    while not (_between_letters(wanted, len(wanted) - tail) and _between_letters(changed, len(changed) - tail)):
        tail = max(tail - 1, 0)
    start, stop = _unfolded(text, places[0] + head), _unfolded(text, places[0] + len(wanted) - tail)
    new = new[_unfolded(new, head) : _unfolded(new, len(changed) - tail)]
    end = near[0] if (near := _END.search(text, start)) else _usual_end(text)
    return _join([text[:start], _merge(text[start:stop], new, end, fit), text[stop:]])


def rewrite(text: str, new: str, fit: Fit) -> str:
    """`new` in the manner of `text`."""
    if text and text[-1] not in "\r\n" and re.search(r"[^\n]\n\Z", fold(new[-4:])):
        new = new.rstrip("\r\n")
    return _merge(text, new, _usual_end(text), fit)


def _merge(old: str, new: str, end: str | None, fit: Fit) -> str:
    """The lines of `new`: as `old` has them if it does, and otherwise ending in `end`."""
    before, after = _LINE.findall(old), _LINE.findall(new)
    old_keys, new_keys = list(map(fold, before)), list(map(fold, after))
    head = _shared(old_keys, new_keys)
    tail = _shared(old_keys[head:][::-1], new_keys[head:][::-1])
    gone, come = slice(head, len(before) - tail), slice(head, len(after) - tail)
    known: defaultdict[str, deque[str]] = defaultdict(deque)
    for key, line in zip(old_keys[gone], before[gone], strict=True):
        known[key].append(line)
    lines = [
        same.popleft() if (same := known.get(key)) else fit(_END.sub(end, line) if end else line)
        for key, line in zip(new_keys[come], after[come], strict=True)
    ]
    return _join([*before[:head], *lines, *before[gone.stop :]])


def _join(parts: list[str]) -> str:
    """A CR that comes to stand before an LF would make one line end of two, and lose an empty line."""
    joined: list[str] = []
    for part in filter(None, parts):
        joined.append("\r" + part if joined and joined[-1][-1] == "\r" and part[0] == "\n" else part)
    return "".join(joined)


def _usual_end(text: str) -> str | None:
    return next((end for end, _ in Counter(_END.findall(text)).most_common(1)), None)


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    """The length of their common start."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))


def _find(folded: str, wanted: str) -> Iterator[int]:
    at = -1
    while (at := folded.find(wanted, at + 1)) >= 0:
        if _between_letters(folded, at) and _between_letters(folded, at + len(wanted)):
            yield at


def _between_letters(folded: str, at: int) -> bool:
    """Whether a cut here leaves accents on their letters and Hangul syllables whole: `cafe` is not in `café`."""
    if not 0 < at < len(folded) or folded[at - 1] == "\n" or "\ufe00" <= folded[at] <= "\ufe0f":
        return True
    return unicodedata.category(folded[at])[0] != "M" and not "\u1160" <= folded[at] <= "\u11ff"


def _unfolded(text: str, at: int) -> int:
    """The place in `text` that is `at` in its folded form."""
    start = 0
    while True:
        stop = start + 4096 + text.startswith("\r\n", start + 4095)
        if stop >= len(text) or (size := len(fold(text[start:stop]))) > at:
            return start + bisect_right(range(start, min(stop, len(text)) + 1), at, key=_size(text, start)) - 1
        start, at = stop, at - size


def _size(text: str, start: int) -> Callable[[int], int]:
    return lambda stop: len(fold(text[start:stop]))


def _hint(folded: str, wanted: str) -> str:
    lines = folded.split("\n", 5000)[:5000]
    starts = [line.strip()[:200] for line in lines]
    present = set(lines)
    given = [line for line in wanted.split("\n") if line.strip()] or [""]
    odd = next((line for line in given if line not in present), given[0])
    for close in difflib.get_close_matches(odd.strip()[:200], list(dict.fromkeys(starts))[:2000], n=1):
        at = starts.index(close)
        line = unicodedata.normalize("NFC", lines[at][:200])
        return f"The nearest is line {at + 1}: {line!r}. Copy the text exactly, with its spaces."
    return "Use read_file, and copy the text exactly."
