"""Pages on loopback, for the browser's tests."""

import os
import shutil
import threading
from http.server import ThreadingHTTPServer
from importlib.util import find_spec

import pytest
from scripted import Quiet


def need_browser():
    names = [os.environ.get("TOOLHAND_CHROME", "chromium"), "chromium-browser", "google-chrome"]
    driver = os.environ.get("TOOLHAND_CHROMEDRIVER", "chromedriver")
    if not (find_spec("selenium") and any(map(shutil.which, names)) and shutil.which(driver)):
        stop = pytest.fail if os.environ.get("TOOLHAND_TEST_ALL") == "1" else pytest.skip
        stop("needs selenium, and chromium and chromedriver on PATH")


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.pages, self.posts, self.connections = {}, [], 0
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def page(self, body, status=200, **headers):
        """Serve `body`, which is HTML or a function that gives it, and return its URL."""
        path = f"/{len(self.pages)}"
        self.pages[path] = (body, status, headers)
        return f"http://{self.host}{path}"

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(Quiet):
    def do_POST(self):
        self.server.posts.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.do_GET()

    def do_GET(self):
        body, status, headers = self.server.pages.get(self.path, ("Not here", 404, {}))
        body = body() if callable(body) else body
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body.encode())
