"""What a chat does with each line: a message, a command, or an answer to a pending call. It draws nothing itself."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from toolhand.cli.approve import read_result
from toolhand.cli.chat.plain import Plain
from toolhand.cli.command import PAUSED, Interrupted, exit_code, explain
from toolhand.cli.options import make_agent
from toolhand.cli.running import endings, how_to_answer, spell, why_paused
from toolhand.drivers.streams import Stream
from toolhand.engine.journal import Spent
from toolhand.errors import ToolhandError, UsageError
from toolhand.messages import Assistant, Message, ToolResult, Usage, User
from toolhand.result import Pending, Result
from toolhand.terminal import count, shorten, show_call

COMMANDS = {
    "/tools": "List the tools",
    "/usage": "Count the requests and tokens",
    "/reset": "Begin a new conversation",
    "/resume": "Go on with a stopped, failed or paused turn",
    "/approve ID...": "Run pending calls",
    "/deny ID...": "Refuse pending calls",
    "/result ID JSON": "Record what a pending call did, without running it",
    "/help": "Show this",
    "/exit": "End the chat",
}
_KEYS = "Ctrl-C stops a turn, and Ctrl-D ends the chat."
_RECALLED_TURNS = 3


class Session:
    def __init__(self, front: Plain, source: str, conversation: str | None, options: dict[str, Any]) -> None:
        self._front, self._source, self._options = front, source, options
        self._agent = make_agent(source, on_event=front.hear, **options)
        self._chat = self._agent.conversation(conversation)
        self._tools = self._agent._plan.tools.functions
        self._code = 0  # for the first message that got no answer

    def run(self) -> int:
        """Chat until the input ends. Gives the exit code."""
        front, messages = self._front, self._chat.messages
        if front.attended:
            front.say(f"{self._agent.model.name}, with {count(len(self._tools), 'tool')}. /help lists the commands.")
        if front.attended or not front.quiet:
            front.recall(_last_turns(messages))
        step: Callable[[], None] = self._take_up
        while True:
            try:
                with endings(self._options["base_url"]):
                    now, step = step, self._next_line
                    now()
            except EOFError:
                return self._leave()
            except ToolhandError as error:
                if isinstance(error, Interrupted) and not front.attended:
                    raise  # nobody chose the lines that follow with this in mind
                step = partial(self._report, error)  # as a step, so that a second Ctrl-C does not end the chat

    def _report(self, error: ToolhandError) -> None:
        self._code = self._code or exit_code(error)
        if isinstance(error, Interrupted):
            self._front.say("Stopped. /resume goes on.", "yellow")
        else:
            self._front.say(f"Error: {explain(error)}", "red")

    def _take_up(self) -> None:
        journal = self._chat._journal
        if journal.state.open and not self._chat.pending:
            self._front.say("The last turn has not ended. /resume goes on with it.", "yellow")
        self._settle()

    def _next_line(self) -> None:
        try:
            line = self._front.read()
        except KeyboardInterrupt:
            if not self._front.attended:
                raise
            return
        if command := re.fullmatch(r"(/[a-z]+)(?:\s+(.*))?", line.strip(), re.DOTALL):
            self._obey(command[1], command[2] or "")
        elif line.strip():
            self._send(line[1:] if re.match(r"//[a-z]", line) else line)

    def _obey(self, name: str, rest: str) -> None:
        say = self._front.say
        match name, rest.split():
            case "/tools", []:
                say("\n".join(self._listing()) or "There are no tools.")
            case "/usage", []:
                say(self._usage())
            case "/reset", []:
                say(f"This is a new conversation. {self._way_back()}".strip())
                self._code = self._code or PAUSED * bool(self._chat.pending)
                self._chat = self._agent.conversation()
            case "/resume", []:
                self._resume()
            case "/approve" | "/deny", [_, *_] as ids:
                self._resume(**{name[1:]: ids})
            case "/result", [id, _, *_]:
                self._resume(results={id: read_result(rest.removeprefix(id).strip())})
            case "/help", []:
                say("\n".join([*(f"{form:17}{meaning}" for form, meaning in COMMANDS.items()), _KEYS]))
            case "/exit" | "/quit", []:
                raise EOFError
            case _:
                form = next((form for form in COMMANDS if form.split()[0] == name), None)
                fault = f"Write it as {form}." if form else f"There is no command {name}. /help lists them."
                raise UsageError(f"{fault} To send a message that starts so, write /{name}.")

    def _send(self, text: str) -> None:
        for pending in self._chat.pending:
            fate = "is not run" if pending.reason == "approval" else "is not run again"
            self._front.say(f"{pending.name} {fate}, since a new message came first.", "yellow")
            self._code = self._code or PAUSED
        self._play(lambda: (self._chat.stream if self._front.streams else self._chat.run)(text))
        self._settle()

    def _resume(self, **answers: Any) -> None:
        if not (answers or self._chat.pending or self._chat._journal.entries):
            raise UsageError("There is no turn to go on with. Send a message.")
        self._go_on(answers)
        self._settle()

    def _go_on(self, answers: dict[str, Any]) -> None:
        self._play(lambda: (self._chat.resume_stream if self._front.streams else self._chat.resume)(**answers))

    def _play(self, start: Callable[[], Result | Stream]) -> None:
        with self._front.turn():
            if isinstance(outcome := start(), Stream):
                with outcome:
                    for _ in outcome.events():
                        pass  # the front end has heard each

    def _settle(self) -> None:
        """Ask about each pending call. The run is paused meanwhile, so it holds no lock and Ctrl-C loses nothing."""
        while (waiting := self._chat.pending) and self._front.attended:
            self._go_on(self._consult(waiting[0]))
        if waiting:
            ways = "Answer with /approve ID, /deny ID or /result ID JSON. No other line is an answer."
            self._front.say("\n".join([*map(why_paused, waiting), ways]))

    def _consult(self, pending: Pending) -> dict[str, Any]:
        front = self._front
        front.say(spell(pending), "yellow")
        if pending.reason == "approval":
            approved = self._choose(f"Run {pending.name}? [y/N] ", ["yes", "no"], default="no") == "yes"
            return {"approve" if approved else "deny": pending.id}
        front.say("This call was started, and its process died. It may or may not have taken effect.", "yellow")
        choice = self._choose("[r]un it again, [s]kip it, or record that it was [d]one? ", ["run", "skip", "done"])
        if choice == "done":
            return {"results": {pending.id: read_result(front.ask("What did it return? [Done] ") or "Done")}}
        return {"approve" if choice == "run" else "deny": pending.id}

    def _choose(self, question: str, words: list[str], default: str = "") -> str:
        while True:
            answer = self._front.ask(question).lower() or default
            if word := next((word for word in words if answer in (word, word[0])), None):
                return word

    def _listing(self) -> Iterator[str]:
        actions = self._options["actions"]
        for name, tool in self._tools.items():
            rule = ", denied" if actions == "deny" else ", asks first" * (actions == "confirm" or tool.mark.confirm)
            kind = "observation" if tool.mark.reads else f"action{rule}"
            yield f"{name}({', '.join(tool.parameters.get('properties', ()))})  [{kind}]"
            if about := tool.description.strip().partition("\n")[0]:
                yield f"    {shorten(about, 200)}"

    def _usage(self) -> str:
        """From the journal, which also has what summaries, nested agents and earlier chats spent."""
        last = total = Usage()
        for entry in self._chat._journal.entries:
            if isinstance(entry, User) and not entry.correction:
                last = Usage()
            elif isinstance(entry, Assistant | Spent):
                last, total = last + entry.usage, total + entry.usage
        return "\n".join(
            f"{label:14}{count(usage.requests, 'request')}, {count(usage.input_tokens, 'token')} in "
            f"({usage.cached_tokens:,} cached), {usage.output_tokens:,} out"
            for label, usage in (("Last turn:", last), ("Conversation:", total))
        )

    def _way_back(self) -> str:
        kept = self._options["store"] and self._chat._journal.entries
        return f"To go on with the last one, add: --conversation {self._chat.id}" if kept else ""

    def _leave(self) -> int:
        front, waiting = self._front, self._chat.pending
        if waiting and self._options["store"]:
            front.say(how_to_answer(waiting, self._chat.id, self._source, self._options))
        elif self._way_back() and not front.quiet:
            front.say(f"To go on, add: --conversation {self._chat.id}")
        return 0 if front.attended else self._code or PAUSED * bool(waiting)


def _last_turns(messages: list[Message]) -> Iterator[tuple[str, str]]:
    starts = [at for at, message in enumerate(messages) if isinstance(message, User) and not message.correction]
    for message in messages[min(starts[-_RECALLED_TURNS:], default=0) :]:
        if isinstance(message, User) and not message.correction:
            yield "prompt", shorten(message.content)
        elif isinstance(message, Assistant):
            if message.content.strip():
                yield "answer", message.content
            yield from (("call", show_call(call.name, call.arguments)) for call in message.calls)
        elif isinstance(message, ToolResult) and message.status != "ok":  # or a denied refund would look done
            yield "call", f"{message.name}: {message.status.replace('_', ' ')}"
