"""Markdown that arrives in pieces, as rows for a terminal. No text is obeyed, and a link shows its address.

Only the last block is ever drawn again, and a long one is cut, so a piece costs the same however long the answer is.
rich's own `Markdown` cannot be cut so, and it drops HTML, link definitions and the ends of wide cells.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node
from rich import box
from rich.console import Console
from rich.syntax import Syntax
from rich.table import Column, Table
from rich.text import Text

from toolhand.terminal import visible

_WINDOW = 4000  # characters of one block that may be drawn again
_LISTS = ("bullet_list", "ordered_list")
_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline", "code_inline": "cyan"}
_MARKERS = r"(?:\s*(?:>|(?:[-*+]|\d+[.)])(?=\s)))*"


class Answer:
    """One reply's text. `add` to it, print what `settle` gives once, and show `tail` below that for now."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._parser = MarkdownIt("commonmark", {"html": False, "maxNesting": _WINDOW}).disable(["reference", "image"])
        self._parser.enable(["table", "strikethrough"])
        self._pieces: list[str] = []
        self._text = self._held = ""
        self._reopening: list[str] = []  # lines that open again the blocks which a cut went through
        self._begun = False

    def add(self, piece: str) -> None:
        self._pieces.append(piece)

    def settle(self, width: int) -> list[Text]:
        """Take in the new pieces. Gives the rows that no later piece can change."""
        new, self._pieces = "".join([self._held, *self._pieces]), []
        self._held = "\r" if new.endswith("\r") else ""  # it may be half of a line end
        new = visible(new.removesuffix("\r")).replace("\r\n", "\n")
        self._text += new if self._begun else new.lstrip("\n")
        self._begun = self._begun or bool(self._text)
        rows: list[Text] = []
        while cut := self._cut():
            at, reopening, margin = cut
            rows += self._draw(self._text[:at], width)
            self._text, self._reopening = margin + self._text[at:], reopening
        return rows

    def tail(self, width: int) -> list[Text]:
        return self._draw(self._text, width)

    def _parse(self, text: str) -> tuple[list[str], Node | None]:
        """No tree for text that is nested too deeply to draw."""
        lines = [*self._reopening, *text.split("\n")]
        try:
            tokens = self._parser.parse("\n".join(lines))
            return lines, Node(tokens) if all(token.level < 40 for token in tokens) else None
        except RecursionError:
            return lines, None

    def _draw(self, text: str, width: int) -> list[Text]:
        lines, tree = self._parse(text)
        try:
            rows = list(_Drawing(self._console, lines, len(self._reopening)).blocks(tree, width)) if tree else None
        except RecursionError:
            rows = None
        return list(Text(text.rstrip("\n")).wrap(self._console, width)) if rows is None else rows

    def _cut(self) -> tuple[int, list[str], str] | None:
        """Where the settled text ends; and the lines, and the margin, that the rest then needs before it."""
        window, first = self._text[:_WINDOW], len(self._reopening)
        whole = window[: window.rfind("\n") + 1]
        lines, tree = self._parse(whole)
        if tree and tree.children:
            last = tree.children[-1]
            start = _span(last.children[-1] if last.type in _LISTS else last)[0]
            while start > first and not lines[start - 1].strip():
                start -= 1
            if start > first:
                return sum(len(line) + 1 for line in lines[first:start]), [], ""
        if len(self._text) <= _WINDOW:
            return None
        if whole.strip():
            return len(whole), _reopening(lines, tree), ""
        if whole:
            return len(whole), self._reopening, ""
        word = re.match(r".{1000,} (?=[^\W\d])", window)  # a letter starts no block
        margin = window[: len(window) - len(window.lstrip(" >"))][:40]
        return word.end() if word else _WINDOW, _reopening(*self._parse(window + "\n")), margin


def _span(node: Node) -> tuple[int, int]:
    return node.map or (0, 0)


def _reopening(lines: list[str], node: Node | None) -> list[str]:
    """The lines that open the list items, code or table in which `lines` end. Only a table's header is drawn again."""
    kept: dict[int, str] = {}
    while node and node.children and node.type != "table":
        node = node.children[-1]
        start, end = _span(node)
        if node.type == "list_item" and (markers := re.match(_MARKERS, lines[start])):
            kept[start] = f"{markers[0]} #"  # an empty item would end at a blank line
        elif node.type == "table":
            kept |= {start: lines[start], start + 1: lines[start + 1]}
        elif node.type == "fence" and node.content.count("\n") == end - start - 1:  # it is not closed
            kept[start] = lines[start]
    return [*kept.values()] if sum(map(len, kept.values())) < _WINDOW else []


class _Drawing:
    def __init__(self, console: Console, lines: list[str], reopened: int) -> None:
        self._console, self._lines, self._reopened = console, lines, reopened

    def blocks(self, parent: Node, width: int) -> Iterator[Text]:
        for node in parent.children:
            start = _span(node)[0]
            is_outermost = parent.is_root or start > _span(parent)[0]
            if is_outermost and start > self._reopened and not self._lines[start - 1].strip(" \t>"):
                yield Text()
            yield from self._block(node, width)

    def _block(self, node: Node, width: int) -> Iterator[Text]:
        match node.type:
            case "paragraph":
                yield from _inline(node).wrap(self._console, width)
            case "heading" if text := _inline(node):
                text.stylize("bold underline" if node.tag == "h1" else "bold")
                yield from text.wrap(self._console, width)
            case "fence" | "code_block" if node.content:
                code = _highlighter(node.info.strip().partition(" ")[0]).highlight(node.content)
                yield from code[: len(code.plain.removesuffix("\n"))].wrap(self._console, width)
            case "hr":
                yield Text("─" * width, "dim")
            case "table":
                yield from self._table(node, width)
            case "bullet_list" | "ordered_list":
                yield from self.blocks(node, width)
            case "blockquote":
                yield from self._inset(node, width, "│ ", "│ ")
            case "list_item":
                marker = f"{node.info}{node.markup} " if node.info else "• "
                margin = " " * len(marker)
                yield from self._inset(node, width, margin if _span(node)[0] < self._reopened else marker, margin)

    def _inset(self, node: Node, width: int, first: str, rest: str) -> Iterator[Text]:
        if width - len(first) < 10:
            yield from self.blocks(node, width)
            return
        rows = list(self.blocks(node, width - len(first))) or [Text()] * bool(first.strip())
        for number, row in enumerate(rows):
            yield Text.assemble((rest if number else first, "dim"), row)

    def _table(self, node: Node, width: int) -> Iterator[Text]:
        head, *body = [[_inline(cell) for cell in row.children] for part in node.children for row in part.children]
        start, end = _span(node)
        source = self._lines[start:end]
        cells = max(len(re.split(r"(?<!\\)\|", line.strip(" >").strip("|"))) for line in source)
        if cells > len(head) or len(head) * 6 > width:  # as a table it would lose text
            yield from Text("\n".join(source)).wrap(self._console, width)
            return
        columns = [Column(title, overflow="fold") for title in head]
        for column, cell in zip(columns, node.children[0].children[0].children, strict=True):
            column.justify = "right" if cell.attrs.get("style") == "text-align:right" else "left"
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in body:
            table.add_row(*row)
        for line in self._console.render_lines(table, self._console.options.update(width=width), pad=False):
            yield Text.assemble(*((segment.text, segment.style or "") for segment in line))


@lru_cache(32)
def _highlighter(language: str) -> Syntax:
    """It takes the terminal's own colours, which suit its background. To look a lexer up is slow."""
    return Syntax("", Syntax("", language).lexer or "text", theme="ansi_dark", word_wrap=True)


def _inline(parent: Node) -> Text:
    text = Text()
    for node in parent.children:
        if node.type in ("softbreak", "hardbreak"):
            text.append("\n")
            continue
        part = _inline(node) if node.children or node.is_nested else Text(visible(node.content))  # entities are decoded
        is_product = node.type in ("em", "strong") and re.fullmatch(r"[\w)]", text.plain[-1:], re.ASCII)
        if is_product or node.markup == "__":  # 2*3*4 and __init__ would lose their meaning
            part = Text.assemble(node.markup, part, node.markup)
        elif node.type in _STYLES:
            part.stylize(_STYLES[node.type])
        if node.type == "link" and node.markup != "autolink" and node.attrs["href"] != part.plain:
            part.append(visible(f" ({node.attrs['href']})"), "dim")
        text.append_text(part)
    return text
