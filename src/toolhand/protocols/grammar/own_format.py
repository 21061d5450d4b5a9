"""Tool use in a model's own format, which is learnt by rendering sample calls with its chat template."""

from __future__ import annotations

import json
from collections.abc import Sequence

from msgspec import Struct

from toolhand.errors import UsageError
from toolhand.messages import Assistant, Call, Json
from toolhand.models.request import Brief, Spec
from toolhand.protocols.grammar.exchanges import Exchange
from toolhand.protocols.grammar.gbnf import Grammar, either, literal, spell
from toolhand.protocols.grammar.steps import Chat, Completion, Steps

_SAMPLE = Spec("sample_tool", "", {"type": "object", "properties": {"key": {"type": "string", "description": ""}}})
_ARGUMENTS = {"key": "value"}
_WORDS = "Sample words."


class OwnFormat(Struct, frozen=True):
    """Calls are written as: `opening` name `middle` JSON, then any more after `between`, then `closing`."""

    opening: str
    middle: str
    between: str | None  # None if a reply can hold only one call
    closing: str

    def reply(self, chat: Chat, brief: Brief, history: Sequence[Exchange]) -> Steps[Assistant]:
        prompt = chat.render(_turns(brief, history), [_offer(tool) for tool in brief.tools])
        spelt = tuple(t for t in chat.special if t in f"{self.opening}{self.middle}{self.between}{self.closing}")
        grammar = Grammar()
        calls = self.expression(grammar, brief.tools)
        if brief.output_schema is not None:
            root = f"{literal(self.opening)} {calls} | {grammar.value(brief.output_schema, brief.output_schema)}"
            written = yield Completion(prompt, grammar.text(root), spelt=spelt)
            if written.cut_off:
                return Assistant(finish="length")
            if written.text.startswith(tuple(self.opening + tool.name + self.middle for tool in brief.tools)):
                return Assistant(calls=self.parse(written.text.removeprefix(self.opening)))
            return Assistant(written.text)
        marker = next((token for token in spelt if self.opening.lstrip().startswith(token)), None)
        marker = marker or self.opening.strip().partition("\n")[0]
        written = yield Completion(prompt, shown=True, spelt=spelt, stop=marker)
        text = written.text
        if written.stopped and text.strip() and not marker.startswith(("<", *spelt)):
            # Plain JSON after prose is a quotation, and must not run.
            written = yield Completion(prompt + chat.plain(text), grammar.text(f"{literal(marker)} .*"), shown=True)
            text += written.text
        elif written.stopped:
            opened = prompt + chat.plain(text) + (self.opening.lstrip() if text else self.opening)
            written = yield Completion(opened, grammar.text(calls), spelt=spelt)
            if not written.cut_off:
                return Assistant(text, self.parse(written.text))
        return Assistant(text, finish="length" if written.cut_off else "stop")

    def expression(self, grammar: Grammar, tools: Sequence[Spec]) -> str:
        """What follows `opening`."""
        call = grammar.rule(
            either(f"{literal(t.name + self.middle)} {grammar.value(t.parameters, t.parameters)}" for t in tools)
        )
        more = "" if self.between is None else f"({literal(self.between)} {call})*"
        return f"{call} {more} {literal(self.closing)}"

    def parse(self, text: str) -> tuple[Call, ...]:
        """Read text that fits `expression`."""
        calls = []
        while True:
            name, _, text = text.partition(self.middle)
            arguments, end = json.JSONDecoder().raw_decode(text)
            calls.append(Call("", name, arguments))
            if text[end:] == self.closing:
                return tuple(calls)
            text = text[end + len(self.between or "") :]


def learn(chat: Chat) -> OwnFormat | None:
    """The template's format, if it shows tools and writes a call as a name followed by JSON arguments."""
    question, tools = {"role": "user", "content": "Hi"}, [_offer(_SAMPLE)]

    def rendered(reply: Json) -> str:
        return chat.render([question, reply], tools, reply=False)

    def parts(count: int) -> list[str]:
        calls = [(number, Call("", _SAMPLE.name, _ARGUMENTS)) for number in range(count)]
        text = rendered(_calling(calls))
        text = text[_shared(before, text) : len(text) - _shared(after[::-1], text[::-1])]
        return [part for piece in text.split(spell(_ARGUMENTS)) for part in piece.split(_SAMPLE.name)]

    try:
        if _SAMPLE.name not in chat.render([question], tools):
            return None
        before, after = rendered({"role": "assistant", "content": _WORDS}).split(_WORDS)
        opening, middle, closing = parts(1)
    except (UsageError, ValueError):
        return None
    try:
        _, _, between, _, _ = parts(2)
    except (UsageError, ValueError):
        between = None
    return OwnFormat(opening, middle, between, closing) if opening.strip() and middle else None


def _shared(first: str, second: str) -> int:
    """How many characters two texts begin with in common."""
    differences = (index for index, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differences, min(len(first), len(second)))


def _offer(tool: Spec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _id(number: int) -> str:
    return f"call{number:05}"  # some templates insist on nine letters and digits


def _calling(calls: Sequence[tuple[int, Call]]) -> Json:
    listed = [
        {"id": _id(number), "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for number, call in calls
    ]
    return {"role": "assistant", "content": "", "tool_calls": listed}


def _turns(brief: Brief, history: Sequence[Exchange]) -> list[Json]:
    turns: list[Json] = [{"role": "system", "content": brief.system}] if brief.system else []
    for exchange in history:
        turns.append({"role": "user", "content": exchange.prompt})
        for made in exchange.made:  # a turn for each, which every template accepts
            result = {"role": "tool", "tool_call_id": _id(made.number), "name": made.call.name, "content": made.content}
            turns += [_calling([(made.number, made.call)]), result]
        turns.append({"role": "assistant", "content": exchange.answer})
    return turns[:-1]
