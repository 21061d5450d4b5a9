"""The JSON form of a Python type."""

from __future__ import annotations

from typing import Any

import msgspec

from toolhand.errors import ArgumentError
from toolhand.messages import Json


class Shape:
    """A type's JSON Schema, and the way from a JSON value to the type."""

    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation
        self.schema: Json = msgspec.json.schema(annotation)

    def convert(self, value: object) -> Any:
        try:
            return msgspec.convert(value, self._annotation, strict=False)
        except msgspec.ValidationError as error:
            raise ArgumentError(str(error)) from None
