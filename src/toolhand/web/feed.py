"""The items that a page shows, and which have changed since it last asked. It knows nothing of what they mean."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress
from typing import Any

from toolhand.messages import Json
from toolhand.web.prose import Prose


class Feed:
    """It keeps nothing for any reader: each says which version it has."""

    def __init__(self) -> None:
        self._news = asyncio.Event()
        self.clear()

    def clear(self) -> None:
        self._epoch, self._version = os.urandom(8).hex(), 0
        self._items: dict[int, tuple[int, Json]] = {}  # with their versions, the latest change last

    def add(self, kind: str, **fields: Any) -> Json:
        return self.update({"id": len(self._items), "kind": kind, **fields})

    def update(self, item: Json, **fields: Any) -> Json:
        item.update(fields)
        self._version += 1
        self._items.pop(item["id"], None)
        self._items[item["id"]] = self._version, item
        self._news.set()
        return item

    async def wait(self, epoch: str, seen: int, seconds: float) -> None:
        if (epoch, seen) == (self._epoch, self._version):
            self._news.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._news.wait()

    def changes(self, epoch: str, seen: int) -> Json:
        """A reader of another epoch gets everything, and must start afresh."""
        seen, items = seen if epoch == self._epoch else 0, []
        for version, item in reversed(self._items.values()):
            if version <= seen:
                break
            items.append({k: v.since(seen, version) if type(v) is Prose else v for k, v in item.items()})
        return {"epoch": self._epoch, "version": self._version, "items": sorted(items, key=lambda item: item["id"])}
