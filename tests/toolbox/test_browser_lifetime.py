"""However a browser ends, it leaves no process and no profile."""

import gc
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from scripted import Say
from websites import Site, need_browser

from toolhand import UsageError
from toolhand.toolbox import Browser

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def processes(folder):
    """The command line of each process that names `folder`, by id."""
    found = {}
    for each in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.fsencode(folder) in (command := (each / "cmdline").read_bytes()):
                found[int(each.name)] = command
    return found


def leftovers(folder):
    return [*processes(folder), *folder.iterdir()]


@pytest.fixture
def folder(monkeypatch):
    """Where profiles go. Its path is short, since Chrome makes a socket in it."""
    need_browser()
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("TMPDIR", folder)
        monkeypatch.setattr(tempfile, "tempdir", folder)
        yield Path(folder)
        assert leftovers(Path(folder)) == []


@pytest.fixture
def site():
    with Site() as site:
        yield site


def test_loopback_is_refused_by_default_and_a_dropped_browser_ends(folder, site):
    browser = Browser()
    with pytest.raises(ConnectionError, match="private address"):
        browser.open_url(site.page("Secret"))
    assert site.connections == 0
    assert processes(folder)
    del browser
    gc.collect()
    assert leftovers(folder) == []


def test_a_crashed_browser_starts_again_and_close_ends_a_call_that_hangs(folder, site):
    asked, release = threading.Event(), threading.Event()
    browser = Browser(allow_private=True, timeout=600)
    browser.open_url(site.page("<button>One</button>"))
    [main] = [pid for pid, line in processes(folder).items() if b"--proxy-server" in line and b"--type=" not in line]
    os.kill(main, signal.SIGKILL)
    with pytest.raises(RuntimeError, match="crashed"):
        browser.read_page()
    assert "[2 button: Two]" in browser.open_url(site.page("<button>Two</button>"))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(browser.use, "open_url", url=site.page(lambda: asked.set() or (release.wait() and "")))
        assert asked.wait(30)
        browser.close()
        release.set()
        assert isinstance(call.exception(), UsageError)


PROGRAM = """
import sys, time
from toolhand.toolbox import Browser
browser = Browser(allow_private=True)
browser.open_url(sys.argv[1])
try:
    print(flush=True)
    time.sleep(100)
except KeyboardInterrupt:
    print(browser.read_page().split()[-1], flush=True)
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_browser_outlives_ctrl_c_but_not_its_program(folder, site, ending):
    command = [sys.executable, "-c", PROGRAM, site.page("Alive")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as program:
        assert program.stdout.readline() == b"\n"
        os.killpg(program.pid, ending)
        assert program.stdout.read() == (b"Alive\n" if ending == signal.SIGINT else b"")
    deadline = time.monotonic() + (10 if ending == signal.SIGKILL else 0)
    while leftovers(folder) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert leftovers(folder) == []


def test_the_example_drives_the_browser_with_the_openai_client(folder, site, server):
    url = site.page("<p>217 steps</p>")
    server.script(Say(calls=[("open_url", {"url": url}), ("get_html", {}), ("fly", {})]), "It has 217.")
    example = Path(__file__).parents[2] / "examples" / "browser_openai.py"
    settings = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "test", "OPENAI_MODEL": "test-model"}
    printed = subprocess.check_output([sys.executable, example, url, "How many?"], env=os.environ | settings, text=True)
    assert printed == "It has 217.\n"
    assert "<p>217 steps</p>" in server.results()[1]
    assert server.results()[2].startswith("Error:")
