"""An ASGI app on a real uvicorn, in a thread."""

import threading
import time
from contextlib import contextmanager

import uvicorn

from toolhand.serving.runner import listen


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def serving(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, interface="asgi3", timeout_graceful_shutdown=5))
    with listen("0") as listener:
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        until(lambda: server.started)
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.should_exit = True
            thread.join()
