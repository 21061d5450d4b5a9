"""Code mode: the tools as Python functions, and a sandbox for the programs that call them."""

from toolhand.errors import missing_extra

try:
    from toolhand.protocols.code.sandbox import Failure, Sandbox, Wanted
except ModuleNotFoundError:
    raise missing_extra("code", 'protocol="code"') from None

from toolhand.protocols.code.library import Library

__all__ = ["Failure", "Library", "Sandbox", "Wanted"]
