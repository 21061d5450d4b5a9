"""What a dialect asks of an engine and of a chat template, and what it gets back."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import Any, Protocol, TypeVar

from msgspec import Struct

from toolhand.messages import Json


class Completion(Struct, frozen=True):
    """Continue `prompt`, within the GBNF `grammar` if there is one."""

    prompt: str
    grammar: str = ""
    shown: bool = False  # the text is the answer, and streams to the user
    peek: bool = False  # write nothing; only give the odds of the next token
    spelt: tuple[str, ...] = ()  # special tokens to give as text, which are otherwise left out
    stop: str = ""  # text that ends the completion, and is no part of it
    favoured: tuple[str, ...] = ()  # texts whose tokens are made somewhat likelier
    limit: int = 0  # tokens, if fewer than the reply has left
    keep: bool = False  # `prompt` opens many others and holds nothing of the user's, so its state may go to disk


class Written(Struct, frozen=True):
    """The text of a completion or, after a peek, the probability of each likely next token."""

    text: str
    cut_off: bool = False
    stopped: bool = False  # it met the `stop` text
    odds: dict[str, float] = {}
    looped: bool = False  # it was cut off because it kept repeating itself


class Chat(Protocol):
    """A model's chat template. Turns and tools are Chat Completions dicts."""

    special: list[str]

    def render(self, turns: Sequence[Json], tools: Sequence[Json] = (), *, reply: bool = True) -> str: ...

    def plain(self, value: Any) -> Any:
        """`value`, made so that none of its text is read as a special token."""


T = TypeVar("T")
Steps = Generator[Completion, Written, T]
