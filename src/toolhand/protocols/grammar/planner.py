"""Tool use for a model with no tool format of its own: it plans every call at once, as a short program.

Asked after each result whether to go on, a small model works through the other tools or repeats itself. Asked for a
whole program, it knows well where to end. So the plan is made once, its calls go out as the results that they need
come in, and then the model answers. Only a failure brings a new plan.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

import msgspec
from msgspec.structs import replace

from toolhand.messages import Assistant, Call, Native
from toolhand.models.request import Request, Spec
from toolhand.protocols.grammar import mending
from toolhand.protocols.grammar.answer import answer
from toolhand.protocols.grammar.exchanges import Exchange, Made
from toolhand.protocols.grammar.judgement import Judge, Odds
from toolhand.protocols.grammar.program import Line, call_grammar, certain, fill, parse, value_grammar, write
from toolhand.protocols.grammar.scales import rescaled
from toolhand.protocols.grammar.signatures import keyword, python_names
from toolhand.protocols.grammar.steps import Chat, Completion, Steps
from toolhand.protocols.grammar.transcript import opening, transcript
from toolhand.protocols.grammar.wording import quotable

_ORIGIN = "local-plan"
_MAX_RESULTS = 30  # how far back a call can name a result
_MAX_SKIPPED = 3  # parameters that the model is asked about again, for one call
_SHORT = 32  # tokens, for the value of each


class _CutOff(Exception):
    """The token limit fell inside a call."""


class Planner:
    """One reply. The lines of a plan that must wait for results travel in the reply's `native`.

    `parameters` is the size of the model.
    """

    def __init__(self, chat: Chat, parameters: int, request: Request, history: Sequence[Exchange]) -> None:
        self._chat = chat
        self._parameters = parameters
        self._request = request
        shown = python_names([tool.name for tool in request.brief.tools])
        self._real_names = {name: real for real, name in shown.items()}
        self._tools = {shown[tool.name]: replace(tool, name=shown[tool.name]) for tool in request.brief.tools}
        self._brief = replace(request.brief, tools=tuple(self._tools.values()))
        self._history = [exchange.renamed(shown) for exchange in history]
        self._now = self._history[-1]
        self._made = [made for exchange in self._history for made in exchange.made]

    def reply(self) -> Steps[Assistant]:
        try:
            lines = yield from self._lines()
            calls = yield from self._ready(lines)
        except _CutOff:
            return Assistant(finish="length")
        if not calls:
            return (yield from answer(self._chat, self._brief, self._history))
        return Assistant(calls=tuple(calls), native=Native(_ORIGIN, msgspec.to_builtins(lines[len(calls) :])))

    def _lines(self) -> Steps[list[Line]]:
        if not self._tools or self._now.correction:
            return []
        if not self._now.rounds or not all(made.ok for made in self._now.rounds[-1]):
            return (yield from self._plan())
        last = next(message for message in reversed(self._request.messages) if isinstance(message, Assistant))
        if last.native and last.native.origin == _ORIGIN:
            return msgspec.convert(last.native.payload, list[Line])
        return []

    def _plan(self) -> Steps[list[Line]]:
        yield Completion(self._chat.render(opening(), reply=False), peek=True, keep=True)
        habit = yield from self._habit()
        judge = Judge(self._parameters, self._brief.tools, self._now, self._conversation())
        lines = yield from self._program(judge, habit)
        if self._now.rounds:
            return lines  # mended now, a line could turn into a call that has already been made
        request, conversation = self._now.prompt, self._conversation()
        lines = mending.joined(lines, self._tools, request)
        mending.place_numbers(lines, self._tools, request, conversation)
        if len(lines) == 1:  # among several, what the request says could be meant for another
            yield from self._fill_out(lines[0])
        return [mending.grounded(line, self._tools[line.name], conversation) for line in lines]

    def _fill_out(self, line: Line) -> Steps[None]:
        """Ask the model for each parameter that it skipped and that the request speaks of."""
        tool, request = self._tools[line.name], self._now.prompt
        for parameter, schema in list(islice(mending.skipped(line, tool, request), _MAX_SKIPPED)):
            start = write(line.name, line.arguments)[:-1] + ", " * bool(line.arguments) + keyword(parameter.name)
            prompt = f"{self._prompt()}r{len(self._made) + 1} = {self._chat.plain(start)}"
            written = yield Completion(prompt, value_grammar(tool, schema), favoured=quotable(request), limit=_SHORT)
            value = None if written.cut_off else parse(f"{start}{written.text})").arguments.get(parameter.name)
            if mending.bears_out(parameter, value, line, request):
                line.arguments[parameter.name] = value

    def _program(self, judge: Judge, habit: Odds) -> Steps[list[Line]]:
        prompt = self._prompt()
        results = [made.number for exchange in self._history for made in exchange.outcomes if made.ok]
        lines: list[Line] = []
        written: list[Line] = []
        meant: dict[int, int] = {}  # a line's number in the program, and the number of the call that gives its result
        further = 1.0
        while further:
            number = len(self._made) + len(written) + 1
            prompt += f"r{number} ="
            odds = (yield Completion(prompt, peek=True)).odds
            choice = judge.choose(odds, {} if written or self._now.rounds else habit)
            if choice is None:
                break
            text, line = yield from self._write(prompt, choice.tools, results[-_MAX_RESULTS:])
            if not written and (tool := judge.instead(line)):
                text, line = yield from self._write(prompt, [tool], results[-_MAX_RESULTS:])
            line.needs = {key: [meant.get(call, call), *path] for key, (call, *path) in line.needs.items()}
            if not (judge.adds(line, written, further) if written else judge.accepts(line, choice)):
                break
            written.append(line)
            earlier = self._already_made(line)
            if earlier and earlier.status == "ok":
                meant[number] = earlier.number
            elif earlier and earlier.status != "skipped" and not lines:
                break  # the model has nothing new to try
            else:
                lines.append(line)
                meant[number] = len(self._made) + len(lines)
            results.append(number)
            prompt += self._chat.plain(text) + "\n"
            further = judge.going_on((yield Completion(prompt, peek=True)).odds)
        return lines

    def _habit(self) -> Steps[Odds]:
        """How the model would begin with these tools, if the request said nothing."""
        memo = self._brief.memo
        if self._chat not in memo:
            prompt = self._chat.render(transcript(self._brief, [Exchange("...")]))
            memo[self._chat] = (yield Completion(f"{prompt}r1 =", peek=True)).odds
        return dict(memo[self._chat])

    def _already_made(self, line: Line) -> Made | None:
        """The latest call of this exchange that `line` restates, as a plan made after a failure may."""
        arguments = fill(line, self._tools[line.name], [made.content for made in self._made])
        same = (made for made in self._now.made if (made.call.name, made.call.arguments) == (line.name, arguments))
        return max(same, key=lambda made: made.number, default=None)

    def _ready(self, lines: list[Line]) -> Steps[list[Call]]:
        """The calls for the first lines, as far as their results are in."""
        results = [made.content for made in self._made]
        calls: list[Call] = []
        for line in lines:
            tool = self._tools.get(line.name)
            if tool is None or any(number > len(results) for number, *_ in line.needs.values()):
                break
            arguments = fill(line, tool, results)
            if line.needs.keys() - arguments.keys():
                if calls:
                    break
                # The result is not simply the argument, so the model writes the call again with the result in view.
                _, again = yield from self._write(f"{self._prompt()}r{len(results) + 1} =", [tool], ())
                arguments = again.arguments | arguments
            order = [*(tool.parameters.get("properties") or ()), *arguments]
            calls.append(
                Call("", self._real_names[line.name], {key: arguments[key] for key in order if key in arguments})
            )
        return calls

    def _write(self, prompt: str, tools: Sequence[Spec], results: Sequence[int]) -> Steps[tuple[str, Line]]:
        """One call to one of `tools`, as written and as read. What is already certain is given, not generated."""
        known = certain(tools)
        grammar = call_grammar(tools, results)
        written = yield Completion(prompt + self._chat.plain(known), grammar, favoured=quotable(self._now.prompt))
        if written.cut_off:
            raise _CutOff
        line = parse(known + written.text)
        line.arguments = rescaled(line.arguments, self._tools[line.name], self._now.prompt)
        return known + written.text, line

    def _prompt(self) -> str:
        return self._chat.render(transcript(self._brief, self._history))

    def _conversation(self) -> str:
        return "\n".join([self._brief.system or "", *(message.content for message in self._request.messages)])
