"""Splits a reply into thoughts, actions and an answer as it arrives. A plain reply is a stream of one piece.

The start of each line is held until it shows whether it has a label; the rest of the line goes straight to the part
that is open. So no text is read twice, and where the pieces split changes nothing.
"""

from __future__ import annotations

import re

from toolhand.events import Thought
from toolhand.protocols.react.actions import Menu
from toolhand.protocols.react.answers import Bracketed, Response, Trimmed, Wrapped
from toolhand.protocols.react.labels import FENCE, FINISH, WINDOW, Label, label, settled
from toolhand.protocols.react.written import Written

_THINK, _END_THINK = "<think>", "</think>"
_INPUT_AHEAD = re.compile(r"[^\n\"'({\[]*?(?=[*_`]{0,3}action[ _]?input[*_`]{0,3}:)", re.IGNORECASE)


class Parser:
    """`feed` and `close` give the thoughts and the pieces of the answer that are now certain."""

    def __init__(self, menu: Menu) -> None:
        self.steps: list[Written] = []  # actions and inputs, in order
        self.answer: Trimmed | None = None
        self.thoughts: list[str] = []  # pieces of those that led to the first action, or to the answer
        self._labelled = False
        self.ignored: int | None = None  # how much has come since the model began to invent
        self._menu = menu
        self._open: Trimmed | Written | None = None  # None until the first label
        self._raw: list[str] = []  # all that came before the first label
        self._prose: list[str] = []  # the same, without its fences
        self._head: str | None = ""  # the start of a line, while it is held
        self._inline = False  # that "line" starts in the middle of one, after a label or a value
        self._thinking: str | None = None  # inside <think>, what may be the start of its end
        self._thought_ahead = False  # the reply began with <think>
        self._fenced = False
        self._spoke = False  # a thought has been given
        self._gap = ""
        self._parts: list[str | Thought] = []

    def feed(self, text: str) -> list[str | Thought]:
        at = 0
        while at < len(text):
            if self.ignored is not None:
                self.ignored += len(text) - at
                break
            if self.answer:
                self._say(self.answer.feed(text[at:]))
                break
            if self._thinking is not None:
                at = self._think(text, at)
            elif self._head is None:
                end = text.find("\n", at) + 1 or len(text)
                at += self._text(text[at:end])
            else:
                room = min(at + WINDOW - len(self._head), len(text))
                end = text.find("\n", at, room) + 1 or room
                head, at = self._head + text[at:end], end
                self._head = head
                if head[-1] == "\n" or len(head) == WINDOW or settled(head):
                    self._line(head)
        parts, self._parts = self._parts, []
        return parts

    def close(self) -> list[str | Thought]:
        while self._head and self.ignored is None and not self.answer:
            self._line(self._head)
        if self._thinking:
            self._muse(self._thinking)
        if self.answer:
            self._say(self.answer.close())
        elif self._open is None:
            self._say("".join(self._raw).strip())
        else:
            self._end_part()
        return self.feed("")

    def _line(self, head: str) -> None:
        """Deal with the start of a line."""
        inline, self._inline, self._head = self._inline, False, None
        part = self._open
        written = part if isinstance(part, Written) else None
        if part is None and not (self._prose or self._thought_ahead) and head.lstrip().startswith(_THINK):
            self._thinking, self._thought_ahead, self._open, self._raw = "", True, Trimmed(), []
            rest = head.lstrip().removeprefix(_THINK)
        elif (fence := FENCE.match(head)) and not (written and written.in_string):
            if not (written and written.fence(head, bool(fence["language"]), self._fenced)):
                self._fenced = not self._fenced
            self._raw += [head] if part is None else []
            self._head, rest = "", ""
        elif written and written.holds(head):
            rest = head
        elif (found := self._label(head)) and (not inline or found.kind == "observation" or not written):
            rest = self._begin(found, head)
        else:
            rest = head
        self._parts = self.feed(rest)

    def _label(self, head: str) -> Label | None:
        found = label(head)
        if self._menu.ends("finish") and (not found or found.kind == "action"):
            finish = FINISH.match(head, found.end if found else 0)
            if finish and (found or not self._prose or self._labelled):
                return Label("finish", finish.end(), "")
        if found and found.kind == "reply" and self._prose and not self._labelled:
            return None  # as in a quiz, of which nothing may be lost
        return found

    def _begin(self, found: Label, head: str) -> str:
        """Open the part that a label names. Gives what is left of the line's start."""
        kind, rest = found.kind, head[found.end :]
        self._end_part()
        self._labelled = True
        last = self.steps[-1] if self.steps and kind != "thought" else None
        responding = last is not None and last.kind == "action" and self._menu.ends(last.text)
        if kind == "thought":
            self._open = Trimmed()
        elif kind == "observation":
            self.ignored = 0
        elif kind == "action" or (kind == "input" and not responding):
            self._open = Written(kind, found.wrap)
            self.steps.append(self._open)
            if kind == "action" and (name := _INPUT_AHEAD.match(rest)):
                self._open.feed(name[0])
                self._head = ""
                return rest[name.end() :]
            self._head, self._inline = "", True
        elif self._menu.acts(self.steps[:-1] if responding else self.steps):
            self.ignored = 0  # an answer given before the results is a guess
        elif kind == "finish":
            self.answer = Bracketed()
        else:
            self.answer = (Response if kind == "input" else Wrapped)(found.wrap, fenced=self._fenced)
        return rest

    def _end_part(self) -> None:
        if self._open is None:  # what came before the first label was no answer after all
            self._open = Trimmed()
            self._muse("".join(self._prose))
        self._open, self._gap = Trimmed(), "\n" * self._spoke

    def _text(self, text: str) -> int:
        """Give the open part some of one line. Says how much it took."""
        taken = len(text)
        if isinstance(self._open, Written):
            taken, closed = self._open.feed(text)
            if closed:
                self._head, self._inline = "", True
        elif self._open:
            self._muse(text)
        else:
            self._raw.append(text)
            self._prose += [text] if self._prose or text.strip() else []
        if text[taken - 1] == "\n":
            self._head = ""
        return taken

    def _think(self, text: str, at: int) -> int:
        held = self._thinking or ""
        thought, end, rest = (held + text[at:]).partition(_END_THINK)
        keep = len(thought) if end else max(0, len(thought) - len(_END_THINK))
        self._muse(thought[:keep])
        self._thinking = thought[keep:]
        if end:
            self._end_part()
            self._thinking, self._open, self._head = None, None, ""
        return len(text) - len(rest)

    def _muse(self, text: str) -> None:
        if isinstance(self._open, Trimmed) and (text := self._open.feed(text)):
            text, self._gap, self._spoke = self._gap + text, "", True
            self._parts.append(Thought(text))
            if self._thinking is None and not self.steps:
                self.thoughts.append(text)

    def _say(self, text: str) -> None:
        if text:
            self._parts.append(text)

    @property
    def unlabelled(self) -> bool:
        """The reply, after any <think> block, is only an answer."""
        return self._open is None
