"""Read a call's arguments, as a model or a program gives them, into a dict."""

from __future__ import annotations

import msgspec

from toolhand.errors import ArgumentError
from toolhand.messages import Json


def read_arguments(raw: object) -> Json:
    """Arguments from JSON text or a dict. Empty text means none."""
    if isinstance(raw, str | bytes):
        if not raw.strip():
            return {}
        try:
            raw = msgspec.json.decode(raw)
        except (ValueError, msgspec.DecodeError) as error:
            raise ArgumentError(f"The arguments are not valid JSON ({error}). Send one whole JSON object.") from None
        except RecursionError:
            raise ArgumentError("The arguments are nested too deeply. Send a flatter JSON object.") from None
    if not isinstance(raw, dict):
        kind = "null" if raw is None else type(raw).__name__
        raise ArgumentError(f"The arguments must be a JSON object of names and values, not {kind}.")
    return raw
