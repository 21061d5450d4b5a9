"""Decides, from a model's odds and the request's own words, whether to call a tool and which.

A small model leans towards calling something, and towards the first tool listed, so its likeliest token is not the
best guide. The thresholds were set on SmolLM2-1.7B.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence

from toolhand.models.request import Spec
from toolhand.protocols.grammar.gbnf import spell
from toolhand.protocols.grammar.program import Line

DECLINE = 0.27  # with this much weight on None, nothing is called
DOUBT = 0.12  # with this much, a call must be `supported`
_GO_ON = 0.6  # the weight that a further line needs
_RARE = 0.02  # the least that a habit counts as, so that noise is not magnified
_NAMED = 2.0  # how much likelier a tool is if the request has a word of its name


def weigh(
    odds: Mapping[str, float], habit: Mapping[str, float], tools: Sequence[Spec], request: str
) -> tuple[float, list[Spec]]:
    """From the odds of a line's first token: the share against calling, and the tools that the best token begins.

    `habit` is the odds for a request that says nothing. Half of that leaning is taken out, in log terms.
    """
    asked = _words(request)
    against = calling = best = 0.0
    chosen = list(tools)
    for token, chance in odds.items():
        weight = chance / math.sqrt(max(habit.get(token, 0), _RARE))
        if token == " None":
            against += weight
        elif token.strip() and (begun := [tool for tool in tools if f" {tool.name}(".startswith(token)]):
            calling += weight
            weight *= _NAMED if any(_words(tool.name) & asked for tool in begun) else 1
            if weight > best:
                best, chosen = weight, begun
    return (against / (against + calling) if calling else 1.0), chosen


def goes_on(odds: Mapping[str, float]) -> bool:
    """Whether the program's next line is another call."""
    return odds.get("r", 0) >= _GO_ON


def supported(line: Line, request: str, conversation: str) -> bool:
    """Whether the request names the tool, or the call has arguments and the conversation gave them all."""
    if _words(line.name) & _words(request):
        return True
    values = [value for value in line.arguments.values() if not isinstance(value, bool)]
    texts = [value if isinstance(value, str) else spell(value) for value in values]
    given = all(text and re.search(rf"(?<!\w){re.escape(text)}(?!\w)", conversation, re.IGNORECASE) for text in texts)
    return given and bool(values or line.needs)


def _words(text: str) -> set[str]:
    """The words of a sentence or of a name in any case style, without plural endings and the shortest ones."""
    return {word.lower().removesuffix("s") for word in re.findall(r"[^\W\d_][^\W\dA-Z_]{3,}", text)}
