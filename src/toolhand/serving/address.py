"""Where a server listens: `[HOST:]PORT`."""

from __future__ import annotations

import ipaddress
import re
from typing import NamedTuple

from toolhand.errors import UsageError

_ADDRESS = re.compile(r"(?:(?:\[([0-9a-f:.]+(?:%[\w.-]+)?)\]|([\w.-]{1,253})):)?([0-9]{1,5})", re.ASCII | re.IGNORECASE)


class Address(NamedTuple):
    """Port 0 is any free one."""

    host: str
    port: int

    @property
    def names(self) -> tuple[str, ...]:
        """What a `Guard` must be told to allow, for clients to come by this address."""
        return () if self.host == "localhost" or ip_of(self.host) else (self.host,)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(text: str) -> Address:
    """With no host, it is 127.0.0.1."""
    found = _ADDRESS.fullmatch(text)
    if not found or int(found[3]) > 65535 or (found[1] and not (":" in found[1] and ip_of(found[1]))):
        raise UsageError(
            f"{text!r:.80} is not an address. Give PORT or HOST:PORT, with a port up to 65535: "
            "8000, 0.0.0.0:8000 or [::1]:8000."
        )
    return Address(found[1] or (found[2] or "127.0.0.1").lower(), int(found[3]))


def ip_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """None for a name. An IPv4 address in IPv6's form is given as IPv4."""
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(ip, "ipv4_mapped", None) or ip
