import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console
from scripted import pieces

from toolhand.cli.chat.markdown import Answer

PARTS = [
    "- ",
    "1. ",
    "> ",
    "# ",
    "```",
    "  ",
    "\n",
    "\n\n",
    "\r\n",
    "word ",
    "*",
    "`",
    "|",
    "|-|",
    "[",
    "](",
    ")",
    "---",
]
TRICKS = ["\x1b", "\r", "\x9b", "\ud800", "&#27;", "&#13;", "&#x202e;", "<http://a/%1b>", "東", "\t"]


def drawn(text, size=None, width=40):
    """The rows in the end, and the most that were ever drawn again at once."""
    answer, rows, tail, most = Answer(Console()), [], [], 0
    for piece in pieces(text, size or len(text) or 1):
        answer.add(piece)
        rows += answer.settle(width)
        tail = answer.tail(width)
        most = max(most, len(tail))
    return [row.plain.rstrip() for row in rows + tail], most


@pytest.mark.parametrize("size", [1, None])
@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("# Title\n\nSome **bold**\nand `code`", ["Title", "", "Some bold", "and code"]),
        ("9. a\n10. b\n    - c\n\n> d", ["9. a", "10. b", "    • c", "", "│ d"]),
        ("```py\nif a:\n\n    b\n```\nEnd", ["if a:", "", "    b", "End"]),
        ("|a|b|\n|-|-:|\n|1|22|", ["a    b", "──────", "1   22"]),
        ("|a|\n|-|\n|1|2|", ["|a|", "|-|", "|1|2|"]),
        ("121*3*2 + 2**3**4, __init__", ["121*3*2 + 2**3**4, __init__"]),
        ("<div>\nList<int>\n\n[1]: http://a", ["<div>", "List<int>", "", "[1]: http://a"]),
        ("[http://a](http://b) ![c](d.png)", ["http://a (http://b) !c (d.png)"]),
    ],
)
def test_markdown_is_drawn_and_loses_no_text(text, rows, size):
    assert drawn(text, size)[0] == rows


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(PARTS + TRICKS), max_size=25).map("".join), st.integers(1, 7))
def test_any_text_fits_the_width_has_no_controls_and_keeps_its_words_however_it_is_split(text, size):
    rows, whole = drawn(text, size)[0], drawn(text)[0]
    assert "".join(rows).count("word") == "".join(whole).count("word")
    assert all(len(row) + row.count("東") <= 40 for row in rows)
    assert not {unicodedata.category(each) for each in "".join(rows)} & {"Cc", "Cs", "Cf"}


@pytest.mark.parametrize(
    ("start", "each", "row"),
    [
        ("", "n{} is a paragraph\n\n", "n{} is a paragraph"),
        ("", "- n{} is an item\n", "• n{} is an item"),
        ("- top\n", "  - n{} is an item\n", "  • n{} is an item"),
        ("", "> n{} is a quoted line\n", "│ n{} is a quoted line"),
        ("```\n", "# n{} is *a* comment\n", "# n{} is *a* comment"),
        ("1. top\n   - next\n     ```\n", "     # n{} is *a* comment\n\n", "     # n{} is *a* comment"),
        ("|name|b|\n|-|-|\n", "|n{}|some more words|\n", "n{}   some more words"),
        ("", "n{} is in one long line ", None),
    ],
)
def test_a_long_block_is_whole_and_only_its_end_is_drawn_again(start, each, row):
    numbers = range(1000, 1800)
    rows, most = drawn(start + "".join(map(each.format, numbers)), 997)
    assert re.findall(r"n(\d+)", " ".join(rows)) == [*map(str, numbers)]
    assert not row or [line for line in rows if re.search(r"n\d", line)] == [*map(row.format, numbers)]
    assert most < 300


@pytest.mark.parametrize("opening", ["> ", "- ", "[", "*a "])
def test_deep_nesting_loses_no_text(opening):
    assert "".join(drawn(opening * 1500 + "end" + " a*" * 300)[0]).count("end") == 1
