"""The browser's only way out: a SOCKS5 proxy (RFC 1928) that checks each address before it connects."""

from __future__ import annotations

import asyncio
import socket
import threading
from base64 import b64encode
from collections import deque
from contextlib import closing, suppress
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from toolhand.toolbox.browser.addresses import Rule, is_public

_GRANTED, _REFUSED = (bytes([5, code, 0, 1, 0, 0, 0, 0, 0, 0]) for code in (0, 2))


class Proxy:
    def __init__(self, rule: Rule, timeout: float) -> None:
        self._rule, self._timeout = rule, timeout
        self._failures: deque[tuple[str, int, str]] = deque(maxlen=200)
        listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = listener.getsockname()[1]
        self._loop, self._stopped = asyncio.new_event_loop(), asyncio.Event()
        threading.Thread(target=self._run, args=(listener,), name="toolhand-browser-proxy", daemon=True).start()

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopped.set)

    def why_not(self, url: str) -> str | None:
        """Why the last connection to the URL's host failed."""
        parts = urlsplit(url)
        place = (parts.hostname, parts.port or (443 if parts.scheme == "https" else 80))
        return next((why for host, port, why in reversed(self._failures.copy()) if (host, port) == place), None)

    def _run(self, listener: socket.socket) -> None:
        async def serve() -> None:
            with closing(await asyncio.start_server(self._serve, sock=listener)):
                await self._stopped.wait()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(serve())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Python 3.11 logs a handler that ends by being cancelled.
        with closing(writer), suppress(OSError, EOFError, UnicodeError, asyncio.CancelledError):
            await reader.readexactly((await reader.readexactly(2))[1])
            writer.write(b"\5\0")
            if await reader.readexactly(4) != b"\5\1\0\3":  # Chrome asks only to connect, and always by name
                return
            host = (await reader.readexactly((await reader.readexactly(1))[0])).decode().strip("[]")
            port = int.from_bytes(await reader.readexactly(2))
            try:
                far = await asyncio.to_thread(self._connect, host, port)
            except (OSError, ValueError) as error:
                self._failures.append((host, port, getattr(error, "strerror", None) or str(error)))
                writer.write(_REFUSED)
                return
            far_reader, far_writer = await asyncio.open_connection(sock=far)
            writer.write(_GRANTED)
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

    def _connect(self, host: str, port: int) -> socket.socket:
        *others, last = self._rule.resolve(host, port)
        for address in others:
            with suppress(OSError):
                return _open(host, address, port, min(self._timeout, 3))
        return _open(host, last, port, self._timeout)


def _open(host: str, address: str, port: int, timeout: float) -> socket.socket:
    """Connect to the checked address, through the environment's proxy if it has one for this host."""
    upstream = getproxies().get("http" if port == 80 else "https")
    if not upstream or not is_public(address) or proxy_bypass(host):
        return socket.create_connection((address, port), timeout)
    return tunnel(upstream, address, port, timeout)


def tunnel(upstream: str, address: str, port: int, timeout: float) -> socket.socket:
    """A connection through an HTTP proxy, which is given the address so that it looks up no name."""
    from http.client import HTTPConnection, HTTPException

    proxy = urlsplit(upstream if "://" in upstream else f"http://{upstream}")
    if proxy.scheme != "http" or not proxy.hostname:
        raise OSError("the environment's proxy is not an http:// one")
    login = b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
    with closing(HTTPConnection(proxy.hostname, proxy.port or 80, timeout)) as connection:
        headers = {"Proxy-Authorization": f"Basic {login}"} if proxy.username else {}
        connection.set_tunnel(f"[{address}]" if ":" in address else address, port, headers)
        try:
            connection.connect()
        except HTTPException:
            raise OSError("the environment's proxy does not speak HTTP") from None
        opened: socket.socket = connection.sock.dup()
        return opened


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
