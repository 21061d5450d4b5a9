"""Which requests may start an action. SDKs send a request again by themselves, after a timeout too.

A retry may act only if this process saw the attempt before it end with no action. So what is forgotten, or was seen by
another worker, errs on the safe side.
"""

from __future__ import annotations

import hashlib
from collections import OrderedDict
from time import monotonic

MAX_PERMITS = 10_000
LIFETIME = 120  # seconds; an SDK waits less than that before a retry


class Retries:
    def __init__(self) -> None:
        self._permits: OrderedDict[bytes, tuple[int, float]] = OrderedDict()

    def may_act(self, body: bytes, number: int) -> bool:
        """`number` is 0 for a first attempt. Any attempt uses up its body's permit."""
        permit = self._permits.pop(hashlib.sha256(body).digest(), None) if self._permits else None
        return number == 0 or (permit is not None and permit[0] == number and monotonic() < permit[1])

    def failed(self, body: bytes, number: int, *, harmless: bool) -> None:
        """An attempt that may have acted also voids a permit that another client's same request left."""
        key = hashlib.sha256(body).digest()
        self._permits.pop(key, None)
        if harmless:
            self._permits[key] = (number + 1, monotonic() + LIFETIME)
        if len(self._permits) > MAX_PERMITS:
            self._permits.popitem(last=False)


def attempt_number(headers: dict[bytes, bytes]) -> int:
    given = headers.get(b"x-stainless-retry-count", b"0")
    return int(given) if given.isdigit() and len(given) < 10 else 1
