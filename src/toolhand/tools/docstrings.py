"""Split a docstring into the tool's description and its parameters' (Google, NumPy and Sphinx styles)."""

from __future__ import annotations

import functools
import inspect
import re
from typing import Any, NamedTuple

_TITLES = r"(?:(?:Keyword|Other)[ ])?(?:Args|Arguments|Parameters|Params|Kwargs|Attributes)"
# Only the parameter sections are cut out and parsed. Notes, warnings and results matter to a model, and stay.
_SECTIONS = rf"""(?mix)
    ^(?P<indent>[ ]*){_TITLES}:[ ]*\n(?P<google>
        (?:\n*(?P=indent)[ ]+\S.*\n)+
      | (?:(?P=indent)[-*]?[ ]?\**\w+(?:[ ]\(.*\))?:[ ]+\S.*\n(?:(?P=indent)[ ]+\S.*\n)*)+  # entries with no indent
    )
  | ^{_TITLES}[ ]*\n-{{3,}}[ ]*\n(?P<numpy>(?:(?!.+\n-{{3,}}).*\n)+)
  | ^(?P<sphinx>:(?:param|parameter|arg|argument|key|keyword|type)[ ].*\n(?:\n*[ ]+\S.*\n)*)
"""


class Doc(NamedTuple):
    description: str
    parameters: dict[str, str]
    types: dict[str, str]


@functools.lru_cache(maxsize=512)
def read_docstring(text: str) -> Doc:
    """A section that cannot be parsed stays in the description, where the model still reads it."""
    parameters: dict[str, str] = {}
    types: dict[str, str] = {}

    def take(section: re.Match[str]) -> str:
        entries = _parse(section)
        for entry in entries:
            for name in entry.arg_name.split(","):
                name = name.strip("*\\` -")
                if entry.description:
                    parameters[name] = " ".join(entry.description.split())
                if entry.type_name:
                    types[name] = entry.type_name
        return "" if entries else section[0]

    text = inspect.cleandoc(text)
    if ":" in text or "---" in text:
        text = re.sub(r"\n{3,}", "\n\n", re.sub(_SECTIONS, take, text + "\n"))
    return Doc(text.strip(), parameters, types)


def _parse(section: re.Match[str]) -> list[Any]:
    from docstring_parser import ParseError, rest

    try:
        if section["google"]:
            return list(_google().parse("\nArgs:\n " + section["google"].replace("\n", "\n ")).params)
        if section["numpy"]:
            return list(_numpy().parse("\nParameters\n----------\n" + section["numpy"]).params)
        # The parser takes a type only if it is one word.
        field = re.sub(r"^:type\s+(\S+):\s*(.*)", r":param \2 \1:", section["sphinx"])
        return list(rest.parse(re.sub(r"^(:\w+)(?: [^\s:]+){2,} ([^\s:]+:)", r"\1 \2", field)).params)
    except ParseError:
        return []


@functools.cache
def _google() -> Any:
    from docstring_parser.google import GoogleParser

    return GoogleParser()


@functools.cache
def _numpy() -> Any:
    from docstring_parser.numpydoc import NumpydocParser

    return NumpydocParser()
