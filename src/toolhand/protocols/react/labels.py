"""The labels that open a step's parts, with the markdown and numbers that models put around them."""

from __future__ import annotations

import re
from typing import NamedTuple

WINDOW = 160  # a label lies within this many characters of its line's start

_LEAD = r"[ \t]*+(?:(?:[-+•]|\*(?= )|\d{1,2}[.)])[ \t]*+)?(?P<heading>#{1,6}[ \t]*+)?(?P<mark>[*_`]{0,3}+)"
_NUMBER = r"(?:[ \t]*+#?\d{1,4})?[ \t]*+"
_LABEL = re.compile(
    rf"{_LEAD}(?:(?P<thought>thought)|(?P<input>action{_NUMBER}[_-]?input)|(?P<action>action)"
    rf"|(?P<observation>observation)|(?P<answer>final[ _]?answer)|(?P<reply>answer)){_NUMBER}"
    r"(?P<early>(?P=mark))?[ \t]*+(?:(?P<colon>[:\uff1a])(?(early)|(?P<late>(?P=mark))?)|(?=\r?\n))",
    re.IGNORECASE,
)
_KINDS = ("thought", "input", "action", "observation", "answer", "reply")
_PROSE = re.compile(r"[^a-z]*+(?!tho|act|obs|fin|ans)[a-z].{2}", re.IGNORECASE)
_NAMED = re.compile(
    r"(?:thought|action|input|observation|answer)[\s\d#*_`]{0,16}+[:\uff1a]|finish ?\[|</?think>"
    r"|[#*_`][ \t]?(?:thought|action|observation|(?:final.?)?answer)",
    re.IGNORECASE,
)
FINISH = re.compile(r"[ \t]*+[*_`]{0,3}finish ?\[", re.IGNORECASE)
FENCE = re.compile(r"[ \t]*+```(?P<language>[\w+-]*+)[ \t\r]*+(?:\n|\Z)")


class Label(NamedTuple):
    kind: str  # "reply" is a bare `Answer:`, which prose has too
    end: int
    wrap: str  # markdown that opened before the label, and closes only after its text


def label(head: str) -> Label | None:
    """The label with which a line starts."""
    found = _LABEL.match(head)
    if not found or not (found["colon"] or found["heading"] or found["mark"]):
        return None
    kind = next(kind for kind in _KINDS if found[kind])
    return Label(kind, found.end(), "" if found["early"] or found["late"] else found["mark"])


def settled(head: str) -> bool:
    """Whether the start of a line already shows what the line is, whatever may follow."""
    if found := label(head):
        if found.kind == "action":
            return bool(FINISH.match(head, found.end))
        return len(head) >= found.end + len(found.wrap)
    return bool(FINISH.match(head) or (_PROSE.match(head) and not head.lstrip().startswith(("`", "<"))))


def resembles_step(text: str) -> bool:
    """Whether a model could take any part of `text` for a label. This is wider than what `label` reads."""
    return bool(_NAMED.search(text))
