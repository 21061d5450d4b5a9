"""Shows a conversation as requests and the programs that met them, ready for the next program."""

from __future__ import annotations

from collections.abc import Sequence

from toolhand.messages import Json
from toolhand.models.request import Brief
from toolhand.protocols.grammar.examples import EXAMPLES, INSTRUCTIONS
from toolhand.protocols.grammar.exchanges import Exchange, Made
from toolhand.protocols.grammar.program import write
from toolhand.protocols.grammar.signatures import signature


def opening() -> list[Json]:
    """The turns that begin every transcript."""
    return [{"role": "system", "content": INSTRUCTIONS}, *_turns([text for example in EXAMPLES for text in example])]


def transcript(brief: Brief, history: Sequence[Exchange]) -> list[Json]:
    """Chat turns that end with the user's."""
    if signature not in brief.memo:
        brief.memo[signature] = "Functions:\n" + "\n".join(map(signature, brief.tools))
    texts: list[str] = []
    lead = brief.memo[signature] + (f"\n\nBackground: {brief.system}" if brief.system else "")
    count = 0
    for exchange in history:
        texts.append(f"{lead}\n\nRequest: {exchange.prompt}")
        made = exchange.made
        count += len(made)
        if made:
            texts.append(_program(exchange))
            lead = "\n".join(map(_outcome, exchange.outcomes))
        elif exchange is not history[-1]:
            texts.append(f"r{count + 1} = None")
            lead = f"You replied: {exchange.answer}"
    if (now := history[-1]).rounds:
        ask = "Finish" if all(made.ok for made in now.rounds[-1]) else "Correct the call and finish"
        texts.append(f"{lead}\n\n{ask} the request: {now.prompt}")
    return opening() + _turns(texts)


def _turns(texts: Sequence[str]) -> list[Json]:
    return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]


def _program(exchange: Exchange) -> str:
    """Results appear by name, as the model wrote them. Their values here would teach it to guess results."""
    named: dict[str, int] = {}
    lines = []
    for calls in exchange.rounds:
        lines += [f"r{made.number} = {write(made.call.name, made.call.arguments, named)}" for made in calls]
        named |= {made.content: made.number for made in calls if made.ok}
    return "\n".join([*lines, f"print(r{exchange.made[-1].number})"])


def _outcome(made: Made) -> str:
    return f"r{made.number} is {made.content}" if made.ok else f"r{made.number} failed: {made.content}"
