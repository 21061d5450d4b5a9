"""Asks for the reply in words, as a plain chat in which each prompt comes with the results of its calls.

The prompt holds no examples and no way to call, so the user's system prompt sets the voice.
"""

from __future__ import annotations

from collections.abc import Sequence

from toolhand.messages import Assistant, Json
from toolhand.models.request import Brief
from toolhand.protocols.grammar.exchanges import Exchange, Made
from toolhand.protocols.grammar.gbnf import json_grammar
from toolhand.protocols.grammar.program import write
from toolhand.protocols.grammar.steps import Chat, Completion, Steps

_SYSTEM = "You are a helpful assistant. Keep your replies short."
# Last in the prompt, and in these words. Otherwise a small model does the work again itself, at length.
_ASK = "Tell me the result in a few words."


def answer(chat: Chat, brief: Brief, history: Sequence[Exchange]) -> Steps[Assistant]:
    system = brief.system or (_SYSTEM if brief.tools else None)
    turns: list[Json] = [{"role": "system", "content": system}] if system else []
    for exchange in history:
        turns += [{"role": "user", "content": _prompt(exchange)}, {"role": "assistant", "content": exchange.answer}]
    grammar = "" if brief.output_schema is None else json_grammar(brief.output_schema)
    written = yield Completion(chat.render(turns[:-1]), grammar, shown=True)
    if written.looped:
        return Assistant(finish="invalid", problem="It kept repeating itself. Answer in one short sentence.")
    return Assistant(written.text, finish="length" if written.cut_off else "stop")


def _prompt(exchange: Exchange) -> str:
    if not exchange.rounds:
        return exchange.prompt
    outcomes = "\n".join(map(_outcome, exchange.made))
    return f"{exchange.prompt}\n\n{outcomes}\n\n{_ASK}"


def _outcome(made: Made) -> str:
    call = write(made.call.name, made.call.arguments)
    if not made.ok:
        return f"{call} failed: {made.content}"
    return f"{call} succeeded" if made.content in ("", "null", "None") else f"{call} returned: {made.content}"
