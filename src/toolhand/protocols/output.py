"""`output_type`: ask for JSON in the system prompt, and check the answer.

Vendors' own structured modes are not used: many servers stop calling tools under them, or refuse the pair.
"""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

import msgspec

from toolhand.errors import ArgumentError
from toolhand.messages import User
from toolhand.tools.literals import Unreadable, read_value
from toolhand.tools.schema import Shape


class Output:
    """The type that a run's answer must have."""

    def __init__(self, annotation: Any) -> None:
        self._shape = Shape(annotation)
        self.schema = None if annotation is str else self._shape.schema  # any text is a `str` as it stands
        self.instruction = self.schema and (
            "Give your final answer as one JSON value that fits this JSON Schema, with no other text:\n"
            + msgspec.json.encode(self.schema).decode()
        )

    def read(self, text: str) -> Any:
        """The answer's value, or an `ArgumentError` in words for the model."""
        if self.schema is None:
            return text
        text = text.strip()
        if text.startswith("<think>") and "</think>" in text:
            text = text.partition("</think>")[2].lstrip()
        if fenced := re.fullmatch(r"(?si)```(?:json\w*|\w*\r?\n)?(.*)```", text):
            text = fenced[1].strip()
        try:
            return self._shape.convert(read_value(text))
        except Unreadable as error:
            problem = ArgumentError(f"It is not JSON ({error}).")
        except ArgumentError as error:
            problem = error
        with suppress(ArgumentError):
            return self._shape.convert(text)  # a bare word will do for a type that is a string in JSON
        raise problem


def correction(error: ArgumentError) -> User:
    """What the model is told of an answer that `Output.read` refused."""
    complaint = f"Your answer does not fit the schema. {error}\nAnswer again, with the JSON value alone."
    return User(complaint, correction=True)
