import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import programs
import pytest
import urllib3
from websites import need_browser

pytest.importorskip("starlette")
until = partial(programs.until, seconds=40)


class Served:
    """The real command, in a process of its own."""

    until = staticmethod(until)

    def __init__(self, command, folder):
        self.folder = folder
        self.process = subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True)
        line = self.process.stderr.readline()
        found = re.fullmatch(r"Serving at ((http://127\.0\.0\.1:\d+)/#token=(\S+))\n", line)
        assert found, line + self.end()
        self.address, self.origin, self.token = found.groups()

    def post(self, path, headers=None, /, **body):
        headers = {"Authorization": f"Bearer {self.token}"} if headers is None else headers
        return urllib3.request("POST", f"{self.origin}/api/{path}", json=body, headers=headers, retries=False)

    def items(self, kind, conversation="c"):
        items = self.post("changes", conversation=conversation).json()["items"]
        return [item for item in items if item["kind"] == kind]

    def reaches(self, status, conversation="c"):
        return until(lambda: (state := self.items("state", conversation)[0])["status"] == status and state)

    def calls(self):
        log = self.folder / "calls.log"
        return log.read_text().splitlines() if log.exists() else []

    def release(self):
        (self.folder / "go").touch()

    def end(self):
        self.process.terminate()
        return self.process.communicate(timeout=40)[1]


@pytest.fixture
def command(server):
    program = os.path.join(os.path.dirname(sys.executable), "toolhand")
    source = str(Path(__file__).with_name("shop_tools.py"))
    return [program, "web", source, "-m", "test-model", "--base-url", server.url]


@pytest.fixture
def web(command, tmp_path):
    started = []

    def start(*options):
        started.append(Served([*command, "--port", "0", *options], tmp_path))
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        if not each.process.stderr.closed:
            assert each.process.communicate()[1] == ""


class Page:
    until = staticmethod(until)

    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, address):
        self.driver.get(address)
        self.find("#tools a", shown=False)

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def find(self, selector, shown=True):
        script = "return [...document.querySelectorAll(arguments[0])].find(e => !arguments[1] || e.checkVisibility())"
        return until(lambda: self.run(script, selector, shown))

    def shows(self, selector, text):
        until(lambda: any(text in each for each in self.texts(selector)))

    def reaches(self, status):
        self.find(f"body[data-status={status}]")

    def say(self, text):
        self.find("#prompt").send_keys(text + "\n")

    def console(self):
        return [entry["message"] for entry in self.driver.get_log("browser")]


@pytest.fixture(scope="session")
def chromium():
    need_browser()
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    names = [os.environ.get("TOOLHAND_CHROME", "chromium"), "chromium-browser", "google-chrome"]
    options.binary_location = next(filter(None, map(shutil.which, names)))
    flags = ["--headless", "--no-sandbox", "--disable-dev-shm-usage", "--no-proxy-server", "--window-size=1300,900"]
    for flag in [*flags, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.ChromeService(shutil.which(os.environ.get("TOOLHAND_CHROMEDRIVER", "chromedriver")))
    with webdriver.Chrome(options, service) as driver:
        yield driver


@pytest.fixture
def page(chromium, web):
    """Every test that uses it also checks that the console stayed clean."""
    page = Page(chromium)
    page.console()
    yield page
    said = page.console()
    chromium.get("about:blank")
    assert said == []
