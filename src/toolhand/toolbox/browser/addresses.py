"""Which URLs and addresses the browser may reach. Nothing here connects to anything."""

from __future__ import annotations

import re
import socket
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from toolhand.errors import UsageError

_CARRY_IPV4 = [ip_network(each) for each in ("::/96", "::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96")]
# Not public, though some releases of `ipaddress` say so.
_PRIVATE = [ip_network(each) for each in ("192.0.0.0/24", "64:ff9b:1::/48", "fec0::/10")]


def web_url(text: str) -> str:
    """`text` as an http or https URL. Any other scheme is a `ValueError`."""
    text = text.strip()
    if re.match(r"https?://", text, re.IGNORECASE):
        return text
    if not (bare := re.match(r"([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?([/?#]|$)", text)):
        raise ValueError("Only http and https URLs can be opened, such as https://example.com/.")
    return f"{'http' if bare[2] not in (None, ':443') or bare[1] == 'localhost' else 'https'}://{text}"


def is_public(text: str) -> bool:
    """Whether an IP address is on the internet. One that carries an IPv4 address is judged by that."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        carries = any(address in each for each in _CARRY_IPV4)
        address = IPv4Address(int(address) & 0xFFFFFFFF) if carries else address.sixtofour or address
    return address.is_global and not address.is_multicast and not any(address in each for each in _PRIVATE)


class Rule:
    """Public addresses, and the private ones that the program allows."""

    def __init__(self, allow_private: bool | Collection[str]) -> None:
        if isinstance(allow_private, str) or not isinstance(allow_private, bool | Collection):
            raise UsageError(f'allow_private is True, False or a list like ["localhost:8000"], not {allow_private!r}.')
        self._all = allow_private is True
        self._hosts = set() if isinstance(allow_private, bool) else {_host_and_port(each) for each in allow_private}

    def resolve(self, host: str, port: int) -> list[str]:
        """The addresses of `host` that may be reached. Connect to these, since a second look-up may differ."""
        name = "localhost" if host.endswith(".localhost") else host  # as browsers do
        found = [str(each[4][0]) for each in socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)]
        allowed = [each for each in found if is_public(each) or self._allows(host, port) or self._allows(each, port)]
        if not allowed:
            raise PermissionError("it is a private address, which this Browser's allow_private does not allow")
        return allowed

    def _allows(self, host: str, port: int) -> bool:
        return self._all or (host, port) in self._hosts or (host, None) in self._hosts


def _host_and_port(entry: str) -> tuple[str, int | None]:
    try:
        if isinstance(entry, str) and re.fullmatch(r"([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?", entry):
            parts = urlsplit(f"//{entry}")
            return parts.hostname or "", parts.port
    except ValueError:
        pass
    raise UsageError(f'allow_private lists hosts like "intranet", "localhost:8000" or "[::1]", not {entry!r}.')
