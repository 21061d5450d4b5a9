"""Work on a list of messages that outlives an edit of the list's end, so that an edit costs only what it changed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any


class Rewindable(ABC):
    @abstractmethod
    def rewind(self, count: int) -> None:
        """Forget what depends on any message after the first `count`."""


def rewound(memo: dict[object, Any], count: int) -> dict[object, Any]:
    """The memo for a list that starts with `count` messages of this memo's list. All other work is dropped."""
    kept = {key: work for key, work in memo.items() if isinstance(work, Rewindable)}
    for work in kept.values():
        work.rewind(count)
    return kept
