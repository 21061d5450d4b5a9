"""Decides, from a model's odds and the request's own words, whether to call a tool, which, and whether to go on.

A small model leans towards calling something, and towards the first tool listed, so its likeliest token is not the
best guide. The weaker the model, the more the words count. The weights were set on SmolLM2's 1.7B and 360M models.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

from toolhand.models.request import Spec
from toolhand.protocols.grammar.exchanges import Exchange
from toolhand.protocols.grammar.gbnf import resolve, spell
from toolhand.protocols.grammar.parameters import parameters
from toolhand.protocols.grammar.program import Line
from toolhand.protocols.grammar.signatures import signature
from toolhand.protocols.grammar.wording import asks_twice, given, has_parts, headings, match, stems, subject, wanted

Odds = Mapping[str, float]

_RARE = 0.02  # the least that a habit counts as, so that noise is not magnified; also what any tool starts from
_UNLISTED = 1e-4  # the odds of a token that is not among the likeliest
_CLOSE = 0.2  # tools that begin alike and match within this much of each other are left to the model
_CERTAIN, _SURE, _POSSIBLE = 0.9, 0.6, 0.1  # the odds of a further line
_CHANCE_MATCH, _FULL_MATCH = 0.25, 0.5  # below the first, shared words are no sign that a tool fits
_MANY_WORDS = 3  # so many of a request's words in a tool's signature are no chance either


class Weights(Struct, frozen=True):
    """How far the evidence moves a decision, in log odds."""

    choice: float  # for a tool over the others, if all its words are in the request
    fit: float  # for calling at all, if the tool's words are in the request
    invented: float  # against calling, if the conversation gave none of the arguments
    astray: float  # against calling, if neither the tool nor the arguments mention what is asked for
    both: float  # against calling, further, if the last two come together
    limit: float  # the doubt at which nothing is called
    retry: float  # the same for a call that is being corrected, which has been judged once already
    surest: float  # the least doubt that the model's odds alone can show


_ABLE = Weights(choice=1.5, fit=3.5, invented=2.5, astray=0.7, both=3.0, limit=-3.2, retry=-1.1, surest=-10.0)
_WEAK = Weights(choice=12.0, fit=6.0, invented=4.0, astray=1.0, both=0.0, limit=-1.0, retry=0.5, surest=-3.0)


class Choice(Struct, frozen=True):
    """The tools that a line may call, and the log odds that it should call none."""

    tools: list[Spec]
    doubt: float


class Judge:
    """Weighs the lines of one plan. `conversation` is all the text that could have given an argument."""

    def __init__(self, parameters: int, tools: Sequence[Spec], now: Exchange, conversation: str) -> None:
        self._weights = _ABLE if parameters >= 1e9 else _WEAK
        self._tools = {tool.name: tool for tool in tools}
        self._limit = self._weights.retry if now.rounds else self._weights.limit
        self._subject = subject(now.prompt)
        self._several, self._twice = has_parts(now.prompt), asks_twice(now.prompt)
        asked = stems(wanted(now.prompt))
        self._match = {tool.name: match(tool, asked) for tool in tools}
        self._shared = {tool.name: stems(signature(tool)) & asked for tool in tools}
        mentions = Counter(word for words in self._shared.values() for word in words)
        self._named = {  # the match, and a little for each word of the request that only this tool has
            name: share + min(sum(mentions[word] == 1 for word in self._shared[name]), 4) / 4
            for name, share in _levelled(self._match, tools, asked).items()
        }
        self._conversation = conversation

    def choose(self, odds: Odds, habit: Odds) -> Choice | None:
        """From the odds of a line's first token. None if no arguments could make a call worth making.

        `habit` is the odds for a request that says nothing. Half of that leaning is taken out, in log terms.
        """
        weight = {token: chance / math.sqrt(max(habit.get(token, 0), _RARE)) for token, chance in odds.items()}
        begun = {
            token: names
            for token in weight
            if token.strip() and (names := [name for name in self._tools if f" {name}(".startswith(token)])
        }

        def first_token(name: str) -> str:
            return max((token for token in begun if name in begun[token]), key=weight.__getitem__, default="")

        def score(name: str) -> float:
            chance = weight.get(first_token(name), 0) + _RARE
            return math.log(chance) + self._weights.choice * self._named[name]

        best = max(self._tools, key=score)
        rivals = begun.get(first_token(best), [best])
        tools = [self._tools[name] for name in rivals if self._named[name] >= self._named[best] - _CLOSE]
        calling = sum(weight[token] for token in begun)
        choice = Choice(tools, math.log(max(weight.get(" None", 0), _UNLISTED) / max(calling, _UNLISTED)))
        return choice if self._doubt(choice, best) < self._limit else None

    def accepts(self, line: Line, choice: Choice) -> bool:
        """Whether a plan's first line should run, now that its arguments are known."""
        tool, invented = self._tools[line.name], self._invented(line)
        astray = bool(self._subject - stems(f"{signature(tool)} {spell(line.arguments)}"))
        weights = self._weights
        against = weights.invented * invented + astray * (weights.astray + weights.both * invented)
        return self._doubt(choice, line.name) + against < self._limit

    def instead(self, line: Line) -> Spec | None:
        """The tool that the request names, if nothing in the request speaks for this line's tool or its arguments."""
        named = max(self._tools, key=self._match.__getitem__)
        is_baseless = not (self._match[line.name] or line.needs) and self._invented(line) == 1
        return self._tools[named] if is_baseless and self._match[named] >= _FULL_MATCH else None

    def going_on(self, odds: Odds) -> float:
        """The odds that the program's next line is another call, or 0 if they are too slight to look into."""
        return chance if (chance := odds.get("r", 0)) >= (_POSSIBLE if self._several else _SURE) else 0

    def adds(self, line: Line, earlier: Sequence[Line], going_on: float) -> bool:
        """Whether a further line does something that was asked for and that the `earlier` ones leave undone."""
        alike = [other for other in earlier if other.name == line.name]
        if line in earlier or any(_restates(line, other) for other in alike):
            return False
        used = {spell(value).casefold() for other in alike or earlier for value in other.arguments.values()}
        new = {key: value for key, value in line.arguments.items() if spell(value).casefold() not in used}
        fresh = [given(value, self._conversation) for value in new.values()]
        if going_on < _SURE:
            return bool(alike and fresh) and 2 * sum(fresh) >= len(fresh) and not line.needs
        if not alike:
            return self._is_next_step(line, earlier, any(fresh), going_on)
        settings = {each.name for each in [*parameters(self._tools[line.name]).values()][1:] if not each.required}
        if (new or line.needs) and (same := [other for other in alike if _differences(line, other) <= settings]):
            # Models try settings one after another, unasked.
            before = [value for key, value in same[0].arguments.items() if key in new and not self._twice]
            return any(fresh) and all(self._several and given(value, self._conversation) for value in before)
        if line.needs or any(fresh):
            return True
        # With nothing new from the request, the model either pairs its values anew or lists things that it implies.
        if not fresh:
            return going_on >= _CERTAIN
        return not given(list(alike[0].arguments.values()), self._conversation)

    def _is_next_step(self, line: Line, earlier: Sequence[Line], is_fresh: bool, going_on: float) -> bool:
        """Whether another tool is called for. Left alone, a model tries each in turn, and deletes what it has read."""
        own_words = self._shared[line.name].difference(*(self._shared[other.name] for other in earlier))
        if own_words and self._match[line.name]:
            return True
        if line.needs:
            return is_fresh or self._weights is _ABLE
        return is_fresh and going_on >= _CERTAIN

    def _invented(self, line: Line) -> float:
        """The share of a line's arguments that the conversation never gave."""
        schema = self._tools[line.name].parameters
        properties = resolve(schema, schema).get("properties") or {}
        values = [
            value
            for key, value in line.arguments.items()
            if not isinstance(value, bool) and value != resolve(properties.get(key), schema).get("default")
        ]
        return sum(not given(value, self._conversation) for value in values) / max(len(values), 1)

    def _doubt(self, choice: Choice, name: str) -> float:
        fit = (self._match[name] - _CHANCE_MATCH) / (_FULL_MATCH - _CHANCE_MATCH)
        fit = max(fit, len(self._shared[name]) >= _MANY_WORDS)
        return max(choice.doubt, self._weights.surest) - self._weights.fit * min(fit, 1)


def _levelled(matches: Mapping[str, float], tools: Sequence[Spec], asked: set[str]) -> dict[str, float]:
    """Each tool's match, made equal among those that match by the same words. Being brief is no reason to be chosen."""
    alike = defaultdict(list)
    for tool in tools:
        name, about = headings(tool)
        alike[frozenset(name & asked), frozenset(about & asked), name <= asked].append(tool)
    best = [(group, max(matches[tool.name] for tool in group)) for group in alike.values()]
    return {tool.name: share for group, share in best for tool in group}


def _differences(line: Line, other: Line) -> set[str]:
    these, those = line.arguments | line.needs, other.arguments | other.needs
    return {key for key in these | those if these.get(key) != those.get(key)}


def _restates(line: Line, earlier: Line) -> bool:
    """Whether it is the earlier call again, with only a part of its list of names, or with a result added."""

    def covered(value: object, before: object) -> bool:
        if isinstance(value, list) and isinstance(before, list):
            return all(isinstance(item, str) and item in before for item in value)
        return value == before

    return (
        line.arguments.keys() == earlier.arguments.keys()
        and line.needs.keys().isdisjoint(earlier.needs)
        and all(covered(value, earlier.arguments[key]) for key, value in line.arguments.items())
    )
