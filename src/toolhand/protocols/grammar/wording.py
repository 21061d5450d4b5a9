"""What a request's own words say about a tool and about a value. No model is asked.

The lists of words are English. In another language more words count and fewer are shared, so the model's odds decide.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import dropwhile, takewhile
from typing import Any

from msgspec import Struct

from toolhand.models.request import Spec

_FILLER = frozenset(
    re.findall(
        r"\w+",
        """a about all also an and any are as at based be between by calculate can certain compute could determine did
        do does each fetch fetches find for from function get gets give given had has have help how i if in into is it
        its like look many me much my need of on or our over please provide retrieve retrieves return returns search
        should show some specific specified tell that the their then there this to up use using want was we were what
        when where which who why will with would you your""",
    )
)
_VAGUE = ("best", "first", "following", "last", "next", "past", "result", "same", "second")
_AGAIN = "again|another|as well|both|compare|default|each|instead|repeat|respectively|same|separate(?:ly)?|twice|versus"
_BREAK = r"[\d,;:.?!()]|\b(?:and|at|by|for|from|in|on|since|until)\b"  # the words beyond one say nothing of a number
_STEM = 5  # letters; enough to tell words apart, and few enough to drop most endings
_ENDING = re.compile(r"(?<=\w{4})(?:ings?|ed)$|s$")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\dA-Z_]*")
_COUNTS = re.findall(r"\w+", "zero one two three four five six seven eight nine ten eleven twelve")
_SCALES = {"": 0, "%": -2, "percent": -2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_AMOUNT = re.compile(
    r"(?<![\d.])(\d{1,3}(?:,\d{3})+(?!\d)|\d+)(\.\d+)?\s?(%|(?:percent|thousand|[mb]illion|trillion)\b)?", re.IGNORECASE
)


def stems(text: str) -> set[str]:
    """The telling words of a sentence, or of a name in any case style, without their endings."""
    words = {word.lower() for word in _WORD.findall(text)} - _FILLER
    return {_ENDING.sub("", word)[:_STEM] for word in words if len(word) > 2}


def match(tool: Spec, asked: set[str]) -> float:
    """From 0 to 1, how much of a tool's name and first sentence is among the stems `asked`."""
    return sum(len(words & asked) / len(words) for words in headings(tool) if words) / 2


def headings(tool: Spec) -> tuple[set[str], set[str]]:
    """The stems of a tool's name, and of its name and first sentence."""
    name = stems(tool.name)
    return name, name | stems(re.split(r"\.\s", tool.description, maxsplit=1)[0])


def wanted(request: str) -> str:
    """A request without the clauses that say what not to do."""
    return re.sub(r"(?i)\b(?:do not|don['\u2019]?t|never|not to)\b[^,;.!?\n]*", "", request)


def listed(one: str, other: str, request: str) -> bool:
    """Whether a request names two things in one breath."""
    return bool(re.search(rf"(?i){re.escape(one)}\W+(?:and\W+)?(?:the\W+)?{re.escape(other)}", request))


def is_terse(text: str) -> bool:
    """Whether a text has one of the small words that `stems` leaves out and that can still choose a setting."""
    return bool(re.search(r"(?i)\b(?:all|any|no|on|over|some|up)\b", text))


def subject(request: str) -> set[str]:
    """The stems of what a request asks for, if it says: the last word of its first "the current time" or the like."""
    phrase = re.search(r"\b[Tt]he((?: [a-z]+\b)+)", request)
    words = list(takewhile(lambda word: not _is_filler(word), phrase[1].split())) if phrase else []
    return stems(words[-1]) if words and words[-1] not in _VAGUE else set()


def has_parts(request: str) -> bool:
    """Whether a request joins things, or runs to a second sentence."""
    return bool(re.search(r"\b(?:and|or|then)\b|[,;.?]\s+\S|\S\n+\S", request))


def asks_twice(request: str) -> bool:
    """Whether a request has a word for doing a thing more than once."""
    return bool(re.search(rf"\b(?:{_AGAIN})\b", request, re.IGNORECASE))


def quotable(text: str) -> tuple[str, ...]:
    """The words and signs that a call might copy from `text`, as they would begin a value and as they would go on."""
    words = [word for word in re.findall(r"[^\W\d_]+", text) if not _is_filler(word)]
    openers = [word for word in words if len(word) > 2]  # a shorter one would crowd out the longer word that it begins
    return tuple(dict.fromkeys([*openers, *(f" {word}" for word in words), *re.findall(r"[,#&@/_+*^]", text)]))


class Amount(Struct, frozen=True):
    """A number that a text gives in digits."""

    number: Decimal
    power: int  # of ten, that follows it: 6 for "2 million", -2 for "5%"
    unit: set[str]  # the word that follows, if that is a telling one
    label: set[str]  # the stems that name it: "net income" in "with a net income of 5"
    near: set[str]  # those, and the stems that follow it
    signed: bool  # a minus or a hyphen comes before it

    @property
    def size(self) -> Decimal:
        return self.number.scaleb(self.power)

    def is_(self, value: float | Decimal) -> bool:
        return abs(Decimal(str(value))) in (self.number, self.size)


def amounts(text: str) -> Iterator[Amount]:
    for found in _AMOUNT.finditer(text):
        whole, fraction, scale = found.groups("")
        lead = text[max(found.start() - 60, 0) : found.start()]
        before = dropwhile(_is_filler, reversed(re.findall(r"[\w']+", re.split(_BREAK, lead)[-1])))
        after = re.split(_BREAK, text[found.end() : found.end() + 40])[0].split()[:2]
        after = list(takewhile(lambda word: not _is_filler(word), after))
        label = stems(" ".join(takewhile(lambda word: not _is_filler(word), before)))
        unit = stems("".join(after[:1])) or set(after[:1])
        number, power = Decimal(whole.replace(",", "") + fraction), _SCALES.get(scale.lower(), 0)
        yield Amount(number, power, unit, label, label | stems(" ".join(after)), lead.endswith(("-", "\u2212", "-$")))


def _is_filler(word: str) -> bool:
    return word.lower() in _FILLER


def given(value: Any, text: str) -> bool:
    """Whether `text` holds a value, in some spelling. A list or a record is given if all that it holds is."""
    if isinstance(value, dict | list):
        parts = list(value.values()) if isinstance(value, dict) else value
        return bool(parts) and all(given(part, text) for part in parts)
    if isinstance(value, str):
        words = stems(value)
        return bool(value) and (_holds(text, value) or (bool(words) and words <= stems(text)))
    if value is None or isinstance(value, bool):
        return False
    size = abs(Decimal(str(value)))
    if size in range(len(_COUNTS)) and _holds(text, _COUNTS[int(size)]):
        return True
    return _holds(text, str(size)) or any(each.is_(size) for each in amounts(text))


def _holds(text: str, phrase: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(phrase)}(?!\w)", text, re.IGNORECASE))
