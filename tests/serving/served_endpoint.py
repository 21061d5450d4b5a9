"""An ASGI app on a real uvicorn, in a thread."""

import threading
from contextlib import contextmanager

import uvicorn
from programs import until

from toolhand.serving.runner import listen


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
