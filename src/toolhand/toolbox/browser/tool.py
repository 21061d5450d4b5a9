"""`Browser`: what a model is offered, and when Chrome starts and ends."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from toolhand.bounds import is_seconds
from toolhand.errors import UsageError, missing_extra
from toolhand.messages import Image
from toolhand.toolbox.browser.addresses import Rule, web_url
from toolhand.tools.gate import gate_of
from toolhand.tools.marks import action, observation
from toolhand.tools.tool import Tool

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from toolhand.effects import Flow
    from toolhand.toolbox.browser.session import Session


class Browser(Tool):
    """A real Chrome or Chromium, started on first use.

    Args:
        headless: Show no window.
        allow_private: Reach private and loopback addresses: all of them, or those in a list of `host` and `host:port`.
        timeout: Seconds to wait for a page. An element is waited for a sixth as long.
    """

    def __init__(
        self, headless: bool = True, allow_private: bool | Collection[str] = False, *, timeout: float = 30
    ) -> None:
        if not find_spec("selenium"):
            raise missing_extra("browser", "Browser")
        if not is_seconds(timeout) or timeout > 3600:
            raise UsageError(f"timeout is a number of seconds above 0 and up to 3,600, not {timeout!r}.")
        self._headless, self._rule, self._timeout = headless, Rule(allow_private), timeout
        self._session: Session | None = None
        self._closing = False
        self._turn = threading.RLock()  # direct calls pass no gate

    @action
    def open_url(self, url: str) -> str:
        """Open a web page and return its text."""
        with self._page(url=url) as page:
            page.open(web_url(url))
            return page.read().start()

    @action
    def click_element(self, selector: str | int, accept: bool = False) -> str:
        """Click a link or button on the open page.

        Args:
            selector: Its number, its text or a CSS selector.
            accept: Press OK if the page asks to confirm.
        """
        with self._page() as page:
            page.click(str(selector), accept)
            return page.read().start()

    @action
    def type_text(self, selector: str | int, text: str, submit: bool = False) -> str:
        """Replace the text in a field.

        Args:
            selector: Its number, its label or a CSS selector.
            submit: Press Enter afterwards.
        """
        with self._page() as page:
            page.type(str(selector), text, submit)
            return page.read().start()

    @action
    def select_option(self, selector: str | int, option: str) -> str:
        """Choose an option in a drop-down list.

        Args:
            selector: The list's number, its label or a CSS selector.
        """
        with self._page() as page:
            page.select(str(selector), option)
            return page.read().start()

    @action
    def go_back(self) -> str:
        """Go back to the previous page."""
        with self._page() as page:
            page.back()
            return page.read().start()

    @observation
    def read_page(self, search: str = "", part: int = 1) -> str:
        """Read more of the open page. Links and controls look like [number text].

        Args:
            search: Show only the lines with these words.
            part: Which part of a long page.
        """
        with self._page() as page:
            return page.read().part(part, search)

    @observation
    def get_html(self) -> str:
        """Get the HTML source of the open page."""
        with self._page() as page:
            return page.html()

    @observation
    def take_screenshot(self) -> Image:
        """Take a picture of the open page."""
        with self._page() as page:
            return Image(page.screenshot())

    def _toolhand_close(self, loop: AbstractEventLoop | None) -> Flow[None]:
        # A `close` method would wait behind a call that hangs, and stopping Chrome is what ends that call.
        self._closing = True
        if session := self._session:
            session.chrome.stop()
        return super()._toolhand_close(loop)

    @contextmanager
    def _page(self, url: str | None = None) -> Iterator[Session]:
        """The running browser. With a `url` to open, one is started if need be."""
        with self._turn:
            self._check_open()
            if url is not None:
                web_url(url)
            try:
                if url is not None and not (self._session and self._session.responds()):
                    self._start()
                if not (self._session and self._session.chrome.stop.alive):
                    raise LookupError("No web page is open. Use open_url first.")
                with self._session.explaining():
                    yield self._session
            except Exception:
                self._check_open()
                raise

    def _start(self) -> None:
        from toolhand.toolbox.browser.session import Session

        if old := self._session:
            old.chrome.stop()
        self._session = session = Session(self._rule, self._timeout, old.next_number if old else 1)
        try:
            self._check_open()
            with session.explaining():
                session.start(self._headless)
        except BaseException:
            session.chrome.stop()
            raise

    def _check_open(self) -> None:
        gate_of(self).check_open()
        if self._closing:
            raise UsageError(f"This {type(self).__name__} has been closed. Make a new one.") from None
