"""Drives one running Chrome: waits for pages and elements, and follows dialogs and tabs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic, sleep
from typing import Any

from selenium import common as errors
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.remote.webelement import WebElement
from urllib3.exceptions import HTTPError

from toolhand.toolbox.browser.addresses import Rule
from toolhand.toolbox.browser.chrome import Chrome, gist
from toolhand.toolbox.browser.reading import Reading

_COUNT_REQUESTS = """{
  const key = Symbol.for("toolhand.requests"), {fetch} = window, {send} = XMLHttpRequest.prototype;
  const end = () => window[key]--;
  window[key] = 0;
  window.fetch = (...given) => (window[key]++, fetch(...given).finally(end));
  XMLHttpRequest.prototype.send = function (...given) {
    send.apply(this, given);
    if (this.readyState !== this.DONE) window[key]++, this.addEventListener("loadend", end, {once: true});
  };
}"""
_FIELDS = "input, textarea, [contenteditable]"
_QUIET = 0.15  # seconds without a change after which a page counts as ready


class Session:
    """Numbers go up from `next_number` and are never used again, so an old one cannot mean a new element."""

    def __init__(self, rule: Rule, timeout: float, next_number: int) -> None:
        self._script = Path(__file__).with_name("page.js").read_text(encoding="utf-8")
        self.chrome, self.next_number = Chrome(rule, timeout), next_number
        self._timeout, self._patience = timeout, timeout / 6
        self._notes: list[str] = []
        self._tabs: list[str] = []  # the last is the current one

    def start(self, headless: bool) -> None:
        self.chrome.start(headless)
        self._driver = self.chrome.driver
        self._driver.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "deny"})
        self._follow_tabs()

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn Selenium's errors into short ones. A browser that no longer answers is stopped."""
        try:
            yield
        except (errors.WebDriverException, HTTPError) as error:
            if isinstance(error, HTTPError) or not self.responds():  # a driver that is stuck stays so
                self.chrome.stop()
                raise RuntimeError("The browser crashed or hung. Use open_url to start again.") from None
            if isinstance(error, errors.TimeoutException):
                raise TimeoutError(f"The page did not load in {self._timeout:g} s.") from None
            raise RuntimeError(f"The browser says: {gist(error)}.") from None

    def responds(self) -> bool:
        if not (self._tabs and self.chrome.stop.alive):
            return False
        try:
            self._driver.set_page_load_timeout(max(self._patience, 2))  # this also limits the wait for a hung page
            self._run("status")
            self._driver.set_page_load_timeout(self._timeout)
        except (errors.WebDriverException, HTTPError, RuntimeError):
            return False
        return True

    def open(self, url: str) -> None:
        before = self._run("status")["born"]
        try:
            self._driver.get(url)
        except errors.InvalidArgumentException:
            raise ValueError("That is not a valid URL.") from None
        except errors.WebDriverException as error:
            if "net::" in gist(error):
                raise self._failure(gist(error)) from None
            if not isinstance(error, errors.UnexpectedAlertPresentException):
                raise
        if self._settle()["born"] == before and not ("#" in url and "#" in self._driver.current_url):
            raise ValueError("That URL gives a download or nothing, not a page. Downloads are off.")

    def back(self) -> None:
        history = self._driver.execute_cdp_cmd("Page.getNavigationHistory", {})
        if any(each["url"].startswith("http") for each in history["entries"][: history["currentIndex"]]):
            self._driver.back()
        elif len(self._tabs) > 1:
            self._driver.close()
        else:
            raise LookupError("There is no earlier page.")
        self._settle()

    def click(self, selector: str, accept: bool) -> None:
        deadline = monotonic() + self._patience
        while True:
            try:
                with self._element(selector) as element:
                    element.click()
                    self._answer_dialog(accept)
                break
            except (errors.ElementClickInterceptedException, errors.ElementNotInteractableException):  # nothing was hit
                if monotonic() > deadline:
                    raise LookupError("That element is hidden, or covered by another. Close that first.") from None
                sleep(0.1)
        self._settle(accept)

    def type(self, selector: str, text: str, submit: bool) -> None:
        with self._element(selector, _FIELDS) as element:
            field = self._change("prepareField", element, text)
            if not field.get("done"):
                # As keys, a tab would leave the field and a line end would send the form.
                text = re.sub(r"[\r\n]+", " ", text.strip("\r\n")) if field.get("oneLine") else text
                self._driver.execute_cdp_cmd("Input.insertText", {"text": text})
            if submit:
                ActionChains(self._driver).send_keys(Keys.ENTER).perform()
        self._settle()

    def select(self, selector: str, option: str) -> None:
        with self._element(selector, "select") as element:
            self._change("choose", element, option)
        self._settle()

    def read(self) -> Reading:
        self._check(self._run("status"))
        page = self._run("read", self.next_number)
        self.next_number = max(self.next_number, page["next"])
        notes, self._notes = self._notes, []
        return Reading(page["title"], page["url"], page.get("status") or 0, page["text"], notes)

    def html(self) -> str:
        self._check(self._run("status"))
        return str(self._run("html"))

    def screenshot(self) -> bytes:
        self._check(self._run("status"))
        return self._driver.get_screenshot_as_png()

    def _run(self, name: str, *arguments: object, accept: bool = False) -> Any:
        """Call one of page.js's functions that is safe to repeat. A dialog or a closed tab may get in its way."""
        for _ in range(20):
            try:
                if (result := self._driver.execute_script(self._script, name, *arguments)) is not None:
                    return result
            except errors.UnexpectedAlertPresentException:
                self._answer_dialog(accept)
            except errors.NoSuchWindowException:
                self._follow_tabs()
        raise RuntimeError("The page keeps showing dialogs. Open another.")

    def _change(self, name: str, element: WebElement, text: str) -> Any:
        result = self._driver.execute_script(self._script, name, element, text) or {}
        if fault := result.get("fault"):
            raise ValueError(fault)
        return result

    def _answer_dialog(self, accept: bool) -> None:
        with suppress(errors.NoAlertPresentException, errors.NoSuchWindowException):
            dialog = self._driver.switch_to.alert
            words = dialog.text[:300]
            answer: Callable[[], None] = dialog.accept if accept else dialog.dismiss
            answer()
            outcome = "accepted" if accept else "dismissed; click_element with accept=true would press OK"
            self._notes = [*self._notes[-4:], f"A dialog said {words!r} ({outcome})."]

    def _follow_tabs(self) -> None:
        """Move to a tab that has just opened, or back from one that has closed."""
        handles = self._driver.window_handles
        tabs = [tab for tab in self._tabs if tab in handles] + [tab for tab in handles if tab not in self._tabs]
        if tabs and tabs[-1:] != self._tabs[-1:]:
            self._driver.switch_to.window(tabs[-1])
            if tabs[-1] not in self._tabs:
                with suppress(errors.UnexpectedAlertPresentException):
                    self._driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": _COUNT_REQUESTS})
        self._tabs = tabs

    def _settle(self, accept: bool = False) -> Any:
        """Wait until the page has loaded, has no request under way and has stopped changing. Some never do."""
        deadline, last = monotonic() + self._patience, None
        while True:
            self._follow_tabs()
            status = self._run("status", accept=accept)
            if (status == last and not status["busy"]) or (last and monotonic() > deadline):
                self._check(status)
                return status
            last = status
            sleep(_QUIET)

    def _check(self, status: Any) -> None:
        if status["scheme"] == "chrome-error:":
            raise self._failure(status.get("code") or "the page failed to load")
        if status["scheme"] not in ("http:", "https:", "blob:", "about:"):
            raise LookupError("No web page is open. Use open_url first.")

    def _failure(self, code: str) -> OSError:
        url = self._driver.current_url
        why = self.chrome.proxy.why_not(url) if "SOCKS" in code else None
        return ConnectionError(f"Could not open {url[:200]}: {why or code}.")

    @contextmanager
    def _element(self, selector: str, wanted: str = "") -> Iterator[WebElement]:
        """The one element that `selector` means, with the driver inside its frame."""
        frames = self._find(selector, wanted)
        try:
            for _ in range(frames):
                self._driver.switch_to.frame(self._target())
            yield self._target()
        finally:
            if frames:
                self._answer_dialog(False)
                self._driver.switch_to.default_content()

    def _target(self) -> WebElement:
        if not isinstance(element := self._run("target").get("element"), WebElement):
            raise LookupError("The page has just changed. Use read_page.")
        return element

    def _find(self, selector: str, wanted: str) -> int:
        if not selector.strip():
            raise ValueError("Give an element's number, its text or a CSS selector.")
        number = re.fullmatch(r"\s*(?:#?(\d{1,15})|\[(\d{1,15})(?: .*)?\])\s*", selector)
        deadline = monotonic() + self._patience
        while True:
            found = self._run("find", selector, number and int(number[1] or number[2]), wanted, self.next_number)
            if not (fault := found.get("fault")):
                return int(found["frames"])
            if fault == "stale":
                raise LookupError(f"The page has no element {selector[:80]} now. Use read_page for current numbers.")
            if fault == "many":
                self.next_number = max(self.next_number, found["next"])
                raise LookupError(f"{found['count']} elements match. Give one's number: {' '.join(found['choices'])}")
            if monotonic() > deadline:
                if fault == "disabled":
                    raise LookupError("That element is disabled.")
                raise LookupError(f"Nothing visible matches {selector[:200]!r}. Use a number from read_page.")
            sleep(0.1)
