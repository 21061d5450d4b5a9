"""Which tools all of a server's clients may have in common. It needs no extra."""

from toolhand.errors import UsageError
from toolhand.toolbox.files import Files
from toolhand.tools.toolset import Toolset


def check_stateless(tools: Toolset) -> None:
    for function in tools.functions.values():
        # Files remembers nothing of a client, and one object for all keeps their edits apart.
        if function.owner is not None and type(function.owner) is not Files:
            kind = type(function.owner).__name__
            raise UsageError(
                f"Every client would use the same {kind} object, and see what the others did with it. "
                f"Give the class, or a subclass whose __init__ needs no arguments, and each client gets its own. "
                f"To share this one, pass --shared (in Python, shared=True)."
            )
