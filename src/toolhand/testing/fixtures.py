"""How the tests went while a pytest fixture was open. pytest passes no failure into a fixture, so this asks it."""

from __future__ import annotations

import inspect
import sys
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    import pytest


class Verdict:
    """A pytest plugin, from when it is made until `close`. Outside a fixture it hears nothing."""

    def __init__(self) -> None:
        self.passed = True
        self._plugins = _plugins()
        if self._plugins:
            self._plugins.register(self)

    def close(self) -> None:
        if self._plugins:
            self._plugins.unregister(self)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed or (report.skipped and report.when == "call"):  # one skipped by a mark never began
            self.passed = False

    def pytest_keyboard_interrupt(self) -> None:
        self.passed = False


def _plugins() -> pytest.PytestPluginManager | None:
    """Those of the pytest that is running a fixture on this stack. A fixture need not take `request` itself."""
    module, frame = sys.modules.get("pytest"), inspect.currentframe()
    while module and frame:
        if isinstance(request := frame.f_locals.get("request"), module.FixtureRequest):
            return cast("pytest.FixtureRequest", request).config.pluginmanager
        frame = frame.f_back
    return None
