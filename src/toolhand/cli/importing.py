"""Import a user's file or module, without letting its folder replace the modules that toolhand needs."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
import traceback
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType

from toolhand.errors import UsageError


def import_file(given: str) -> ModuleType:
    """A file in a package is imported as part of it, so that its relative imports work."""
    if not os.path.isfile(given):
        problem = "is not a file" if os.path.exists(given) else f"does not exist (the current folder is {Path.cwd()})"
        raise UsageError(f"{given} {problem}. Give the path of a Python file, such as tools.py.")
    path = Path(given).resolve()
    top, names = path, [] if path.name == "__init__.py" else [path.stem]
    for folder in path.parents:
        if not (folder / "__init__.py").is_file():
            break
        top, names = folder / "__init__.py", [folder.name, *names]
    by_name = path.suffix == ".py" and all(map(str.isidentifier, names))
    # A wikipedia.py that imports wikipedia means the installed one.
    clashes = path.stem.isidentifier() and _origin(path.stem) not in (None, path)
    with _importing(given, [folder, path.parent], before_installed=not clashes):
        if by_name and _origin(names[0]) == top:
            return importlib.import_module(".".join(names))
        loader = SourceFileLoader("toolhand_source", str(path))
        spec = spec_from_loader(loader.name, loader)
        assert spec is not None
        module = sys.modules[loader.name] = module_from_spec(spec)  # dataclasses and annotations look it up there
        loader.exec_module(module)
        return module


def import_module(name: str) -> ModuleType:
    with _importing(name, [Path.cwd()], before_installed=True):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
    raise UsageError(
        f"There is no module named {name}, installed or under {Path.cwd()}. "
        "SOURCE is file.py, file.py:name, a module or module:name."
    )


def _origin(name: str) -> Path | None:
    """The file that `import name` would give, for a top-level name."""
    if name in sys.modules:
        return Path(getattr(sys.modules[name], "__file__", None) or "built-in")
    spec = find_spec(name)
    return Path(spec.origin).resolve() if spec and spec.origin else None


@contextlib.contextmanager
def _importing(source: str, folders: list[Path], *, before_installed: bool) -> Iterator[None]:
    """Search `folders` after the standard library and, once the import is over, after installed packages too."""
    added = [entry for entry in dict.fromkeys(map(str, folders)) if entry not in sys.path]
    installed = (index for index, entry in enumerate(sys.path) if entry.endswith(("site-packages", "dist-packages")))
    position = next(installed, len(sys.path)) if before_installed else len(sys.path)
    sys.path[position:position] = added
    sys.argv = [source]  # a script that parses its arguments must not see toolhand's
    try:
        with users_code(f"{source} failed to import."):
            yield
    except SystemExit as error:
        raise UsageError(
            f"{source} exited while it was imported ({error!r}). "
            'Put the code that runs it as a script under `if __name__ == "__main__":`.'
        ) from error
    finally:
        sys.path[:] = [entry for entry in sys.path if entry not in added] + added


@contextlib.contextmanager
def users_code(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise UsageError(f"{failure}\n{_own_traceback(error)}") from error


def _own_traceback(error: Exception) -> str:
    """The traceback without the frames of toolhand and of the import system."""
    package = f"{Path(__file__).parents[1]}{os.sep}"
    hidden = (package, "<frozen importlib", importlib.__file__, contextlib.__file__)
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(hidden)]
    return "".join(report.format()).rstrip()
