"""A model's markdown as a tree of plain values, whole or while it streams. No HTML is read or written."""

from __future__ import annotations

import re
from bisect import bisect_right
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from toolhand.messages import Json

Node = str | list[Any]  # text, or [tag, attributes, children]
MAX_MARKDOWN = 200_000  # characters, past which text is shown as it was written
MAX_TAIL = 2000  # characters that are parsed again when a piece arrives
MAX_DEPTH = 40  # of elements; emphasis has no limit of its own, and JSON encoders do


class Prose:
    """Blocks that are over are parsed and sent once. Only a bounded tail is done again, and only if somebody looks."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._read = 0  # how many of them have been parsed
        self._blocks: list[Node] = []
        self._versions: list[int] = []  # when each block was settled
        self._tail = ""
        self._unsettled: list[Node] = []
        self._whole = False

    def add(self, piece: str) -> None:
        self._pieces.append(piece)

    def finish(self, text: str | None = None) -> None:
        """It is parsed once more as a whole, which mends what was cut to keep the tail short."""
        self._pieces = ["".join(self._pieces) if text is None else text]
        self._read, self._blocks, self._versions, self._tail, self._whole = 0, [], [], "", True

    def since(self, seen: int, version: int) -> Json:
        """A reader who has seen version `seen` keeps `keep` settled blocks, and adds `blocks` and then `tail`."""
        if self._read < len(self._pieces):
            self._tail += "".join(self._pieces[self._read :])
            self._read = len(self._pieces)
            settled = self._settle()
            self._blocks += settled
            self._versions += [version] * len(settled)
        keep = bisect_right(self._versions, seen)
        return {"keep": keep, "blocks": self._blocks[keep:], "tail": self._unsettled}

    def _settle(self) -> list[Node]:
        text = re.sub(r"\r\n|\r(?!\Z)", "\n", self._tail)
        if len(text) > MAX_MARKDOWN:
            self._tail, self._unsettled = "", []
            return [["pre", {}, [text]]]
        tokens = _parser().parse(text)
        lines = text.split("\n")
        blocks = _tree(tokens, lines)
        tops = [token for token in tokens if token.level == 0 and token.map]
        if self._whole or len(text) > MAX_TAIL:
            self._tail, self._unsettled = _reopening(tops[-1], lines) if tops else "", []
            return blocks
        # A block is over once the next has a whole line: "2" may yet become "2. ", and go on with a list.
        starts = [token.map[0] for token in tops if token.map and token.map[0] < len(lines) - 1] or [0]
        over = len(starts) - 1
        self._tail, self._unsettled = "\n".join(lines[starts[-1] :]), blocks[over:]
        return blocks[:over]


def _reopening(last: Token, lines: list[str]) -> str:
    """What the rest of a block that was cut in two must start with, so that code stays code."""
    if last.type != "fence" or any(line.strip().startswith(last.markup) for line in lines[(last.map or [0])[0] + 1 :]):
        return ""
    return f"{last.markup[:20]}\n"


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt("js-default").disable("reference")  # a definition, such as a cited source, would vanish


def _tree(tokens: list[Token], lines: list[str]) -> list[Node]:
    stack: list[list[Node]] = [[]]
    for token in (rest := iter(tokens)):
        here = stack[-1]
        if token.type == "table_open" and token.map and _loses_cells(rows := lines[slice(*token.map)]):
            here.append(["pre", {}, ["\n".join(rows)]])
            next(each for each in rest if each.type == "table_close")
        elif token.nesting == 1 and len(stack) > MAX_DEPTH:
            stack.append(here)
        elif token.nesting == 1:
            stack.append([])
            here.append(_element(token, here, stack[-1]))
        elif token.nesting == -1:
            stack.pop()
        elif token.type == "inline":
            here += _tree(token.children or [], lines)
        elif token.type in ("fence", "code_block"):
            here.append(["pre", {}, [token.content]])
        elif token.type == "image":
            here.append(_link(str(token.attrs["src"]), [f"[image: {token.content}]" if token.content else "[image]"]))
        elif token.tag:
            here.append([token.tag, {}, [token.content]])
        else:
            here.append(token.content)
    return stack[0]


def _loses_cells(rows: list[str]) -> bool:
    """Markdown drops the cells that a row has beyond its header's, as when one holds a "|"."""
    head, *body = [len(re.split(r"(?<!\\)\|", row.strip(" >").strip("|"))) for row in rows]
    return max(body) > head


def _element(token: Token, before: list[Node], children: list[Node]) -> Node:
    if token.tag == "a":
        return _link(str(token.attrs["href"]), children)
    last = before[-1][-1:] if before else ""
    is_product = token.tag in ("em", "strong") and isinstance(last, str) and re.match(r"[0-9A-Za-z)]", last)
    if is_product or token.markup == "__":  # 2*3*4 is not 234, nor __init__ init
        return ["span", {}, [token.markup, ["span", {}, children], token.markup]]
    if token.tag == "li" and token.info:
        return ["li", {"value": int(token.info)}, children]  # the number may be an order's, and not a count
    align = str(token.attrs.get("style", "")).partition(":")[2]
    return ["span" if token.hidden else token.tag, {"align": align} if align else {}, children]


def _link(address: str, children: list[Node]) -> Node:
    if re.match(r"(?i)https?://", address):
        return ["a", {"href": address}, children]
    return ["span", {}, [["span", {}, children], f" ({address[:200]})"]]
