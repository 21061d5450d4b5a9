"""Hand Python functions and classes to any language model as tools."""

TYPE_CHECKING = False

if TYPE_CHECKING:
    from toolhand.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """Nothing loads until a name is wanted, so that `toolhand --help` is quick."""
        if name[0] != "_" or name == "__all__":
            from importlib import import_module

            api = import_module("toolhand.api")
            globals().update({each: getattr(api, each) for each in ["__all__", *api.__all__]})
        if name not in globals():
            raise AttributeError(f"module 'toolhand' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*__getattr__("__all__"), *globals()})
