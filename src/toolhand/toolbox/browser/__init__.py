"""A real Chrome or Chromium as a tool."""

from toolhand.toolbox.browser.tool import Browser

__all__ = ["Browser"]
