"""Keeps keys out of recordings, and out of the messages about them."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from typing import Any

from toolhand.errors import masked

HIDDEN = "[secret]"
_NAMES = re.compile(r"(?i)(?:^|_)(?:(?:api)?key|token|secret|password|passwd|credentials?)(?:_|$)")
_LOGIN = re.compile(r"://([^\s/:@]*:[^\s/]+@)")  # as in DATABASE_URL. With its ":" and "@" it is no word, however short
# Anything shorter is likely a word, such as the key "ollama" or the password "postgres", and hiding it breaks the run.
_SHORTEST, _SHORTEST_IN_ENVIRONMENT = 8, 12


class Secrets:
    """Those that are given, the values of environment variables that are named like one, and logins in any's URLs."""

    def __init__(self, given: Iterable[str] = ()) -> None:
        values = {value for value in given if len(value) >= _SHORTEST}
        named = (value.strip() for name, value in os.environ.items() if _NAMES.search(name))
        values |= {value for value in named if len(value) >= _SHORTEST_IN_ENVIRONMENT}
        values |= {login for value in os.environ.values() for login in _LOGIN.findall(value)}
        values |= {json.dumps(value, ensure_ascii=False)[1:-1] for value in values}  # as in a result that is JSON
        self._values = values

    def hide(self, value: Any) -> Any:
        """JSON values, with `HIDDEN` for each secret."""
        if isinstance(value, str):
            return masked(value, self._values, HIDDEN)
        if self._values and isinstance(value, dict):
            return {self.hide(key): self.hide(item) for key, item in value.items()}
        if self._values and isinstance(value, list | tuple):
            return [*map(self.hide, value)]
        return value


def fits(recorded: str, text: str) -> bool:
    """Whether the two differ only where a secret was hidden. A replay seldom has the same key, so any word will do."""
    return bool(re.fullmatch(r'[^\s"]*?'.join(map(re.escape, recorded.split(HIDDEN))), text))
