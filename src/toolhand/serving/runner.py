"""Run an ASGI app on uvicorn until a signal ends it."""

from __future__ import annotations

import errno
import signal
import socket
import sys
import threading
from contextlib import ExitStack
from types import FrameType

from toolhand.errors import UsageError, missing_extra
from toolhand.serving.address import Address, ip_of, parse_address
from toolhand.serving.asgi import App
from toolhand.serving.guard import read_token

GRACE = 5  # seconds that requests under way get to finish


def run(app: App, address: Address | str, *, path: str = "", token: str | None = None) -> None:
    """Serve an app that has a `Guard` with the same `token`. It returns after SIGINT or SIGTERM."""
    try:
        import uvicorn
    except ImportError:
        raise missing_extra("web", "Serving over HTTP") from None

    class Server(uvicorn.Server):
        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            if self.should_exit:  # the next one ends a process whose tool hangs as it closes
                signal.signal(sig, signal.SIG_DFL)
            super().handle_exit(sig, frame)
            self.force_exit = False  # or a second Ctrl-C would skip the app's shutdown, and leave its tools open

    config = uvicorn.Config(
        app,
        interface="asgi3",
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,  # longer than clients keep theirs, so that none sends on one as it closes
        timeout_graceful_shutdown=GRACE,
    )
    server = Server(config)
    with listen(address, token) as listener, ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            # uvicorn raises it again, which would skip our callers' cleanup.
            for number in (signal.SIGINT, signal.SIGTERM):
                before = signal.signal(number, lambda *_: setattr(server, "should_exit", True))
                stack.callback(signal.signal, number, before)
        print(f"Serving at http://{Address(*listener.getsockname()[:2])}{path}", file=sys.stderr, flush=True)
        server.run([listener])


def listen(address: Address | str, token: str | None = None) -> socket.socket:
    """A listening socket. One that is not on loopback needs a token."""
    address = parse_address(address) if isinstance(address, str) else address
    try:
        found = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
        family, *_, place = min(found, key=lambda each: each[0] != socket.AF_INET)
        if not (read_token(token) or ((ip := ip_of(str(place[0]))) and ip.is_loopback)):
            raise UsageError(
                f"Other machines can reach {address}, so it needs a token. Set TOOLHAND_TOKEN to a long secret, "
                "or give only a port."
            )
        made = socket.create_server(place, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise UsageError(f"{address} is in use. Choose another port, or 0 for any free one.") from None
        raise UsageError(f"Cannot listen on {address}: {error}. Give an address of this machine.") from None
    # asyncio sets TCP_NODELAY only on sockets that name their protocol. Without it, each reply waits 40 ms.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, made.detach())
