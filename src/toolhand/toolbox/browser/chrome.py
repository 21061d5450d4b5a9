"""Finds, starts and ends one Chrome, with its driver, its proxy and its temporary profile."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from selenium.common import WebDriverException
from selenium.webdriver import ChromeOptions, Remote
from selenium.webdriver.chromium.remote_connection import ChromiumRemoteConnection
from selenium.webdriver.common.proxy import Proxy as DriverProxy
from selenium.webdriver.common.proxy import ProxyType
from selenium.webdriver.common.selenium_manager import SeleniumManager
from selenium.webdriver.remote.client_config import ClientConfig
from selenium.webdriver.remote.file_detector import UselessFileDetector

from toolhand.errors import UsageError
from toolhand.toolbox.browser.addresses import Rule
from toolhand.toolbox.browser.proxy import Proxy

_BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_INSTALL = (
    "Install Chrome or Chromium and its driver (on Debian: apt install chromium chromium-driver), "
    "or set TOOLHAND_CHROME and TOOLHAND_CHROMEDRIVER to their paths."
)
_NOWHERE = "http://127.0.0.1:1/"  # Chrome refuses this port itself; for services that have no switch to stop them
_FLAGS = (
    "--proxy-bypass-list=<-loopback>",  # Chrome otherwise goes round a proxy for loopback and link-local addresses
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-sync",
    "--disable-auto-reload",
    "--disable-features=AutofillServerCommunication,HttpsUpgrades,MediaRouter,NetworkTimeServiceQuerying,"
    "OptimizationHints,Translate,PreconnectToSearch,AimEnabled",
    f"--gaia-url={_NOWHERE}",
    f"--gcm-checkin-url={_NOWHERE}",
    f"--component-updater=url-source={_NOWHERE}",
    "--window-size=1280,900",
)
_PREFERENCES = {
    "download_restrictions": 3,  # all
    "webrtc.ip_handling_policy": "disable_non_proxied_udp",
    "net.network_prediction_options": 2,  # never
    "credentials_enable_service": False,
    "profile.password_manager_leak_detection": False,
    "session.restore_on_startup": 4,  # the list below, in place of a search engine's page
    "session.startup_urls": ["about:blank"],
}


class Chrome:
    """`stop` may come from any thread. It also runs when this is collected, and at exit."""

    driver: Remote

    def __init__(self, rule: Rule, timeout: float) -> None:
        self._timeout = timeout
        self._binary, driver = _programs()
        self._folder = folder = tempfile.mkdtemp(prefix="toolhand-")
        self._secret = os.urandom(12).hex()  # so that no page can guess the driver's URL
        keeper = [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py")), folder]
        self._keeper = subprocess.Popen(
            [*keeper, driver, "--port=0", f"--url-base={self._secret}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "TMPDIR": folder, "CHROME_CONFIG_HOME": folder},
            start_new_session=True,  # out of reach of the terminal's Ctrl-C
        )
        self.proxy = Proxy(rule, timeout)
        self.stop = weakref.finalize(self, _stop, self._keeper, self.proxy, os.getpid())

    def start(self, headless: bool) -> None:
        assert self._keeper.stdout
        ports = (re.search(rb"successfully on port (\d+)", line) for line in self._keeper.stdout)
        if not (port := next(filter(None, ports), None)):
            raise UsageError(f"chromedriver did not start. {_INSTALL}")
        url = f"http://127.0.0.1:{int(port[1])}/{self._secret}"
        config = ClientConfig(
            url,
            proxy=DriverProxy({"proxyType": ProxyType.DIRECT}),
            timeout=int(self._timeout) + 15,  # the driver never returns from a click whose handler spins
            init_args_for_pool_manager={"init_args_for_pool_manager": {"retries": False}},
        )
        connection = ChromiumRemoteConnection(url, "goog", "chrome", client_config=config)
        try:
            # The usual file detector would upload a file whose path was typed.
            self.driver = Remote(connection, options=self._options(headless), file_detector=UselessFileDetector())
        except WebDriverException as error:
            hint = "" if headless else " With headless=False it also needs a display."
            raise UsageError(f"The browser did not start: {gist(error)}. {_INSTALL}{hint}") from None

    def _options(self, headless: bool) -> ChromeOptions:
        options = ChromeOptions()
        options.binary_location = self._binary
        options.page_load_strategy = "eager"
        options.unhandled_prompt_behavior = "ignore"
        options.timeouts = {"pageLoad": int(self._timeout * 1000), "script": int(self._timeout * 1000)}
        options.add_experimental_option("prefs", _PREFERENCES)
        flags = [*_FLAGS, f"--proxy-server=socks5://127.0.0.1:{self.proxy.port}"]
        flags.append(f"--user-data-dir={Path(self._folder, 'profile')}")
        if headless:
            flags.append("--headless")
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            flags.append("--no-sandbox")  # Chrome will not start as root with it
        options.arguments.extend(flags)
        return options


def gist(error: Exception) -> str:
    """Selenium's words, without its stack trace and links."""
    words = error.msg if isinstance(error, WebDriverException) else None
    words = re.split(r"\(Session info|; For documentation", words or type(error).__name__)[0]
    return " ".join(words.split()).removeprefix("unknown error: ")[:300].rstrip(".")


def _programs() -> tuple[str, str]:
    browser, driver = _find("TOOLHAND_CHROME", *_BROWSERS), _find("TOOLHAND_CHROMEDRIVER", "chromedriver")
    if browser and driver:
        return browser, driver
    arguments = ["--browser", "chrome", "--avoid-stats", "--avoid-browser-download"]
    try:
        found = SeleniumManager().binary_paths([*arguments, *(["--browser-path", browser] if browser else [])])
    except WebDriverException:
        found = {}
    browser, driver = browser or found.get("browser_path"), driver or found.get("driver_path")
    if not (browser and driver):
        raise UsageError(f"Found no {'chromedriver' if browser else 'Chrome or Chromium'}. {_INSTALL}")
    return browser, driver


def _find(setting: str, *names: str) -> str | None:
    if not (chosen := os.environ.get(setting)):
        return next(filter(None, map(shutil.which, names)), None)
    if not (path := shutil.which(chosen)):
        raise UsageError(f"{setting} is {chosen!r}, which is not a program. {_INSTALL}")
    return path


def _stop(keeper: subprocess.Popen[bytes], proxy: Proxy, owner: int) -> None:
    if os.getpid() != owner:  # the child of a fork
        return
    assert keeper.stdin
    assert keeper.stdout
    with suppress(OSError), keeper.stdin:
        keeper.stdin.write(b".")  # closing is not enough while a fork holds the pipe
    keeper.wait()
    keeper.stdout.close()
    proxy.stop()
