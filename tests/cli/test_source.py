import json
import sys

import pytest

ADD = "def add(a: int, b: int) -> int:\n    'Add two café bills.'\n    return a + b\n"


@pytest.fixture
def offered(toolhand):
    def offered(source):
        done = toolhand("schema", source)
        assert done.returncode == 0, done.stderr
        return {tool["function"]["name"]: tool["function"] for tool in json.loads(done.stdout)}

    return offered


def test_schema_prints_a_list_for_chat_completions(toolhand, write):
    write("tools.py", ADD, encoding="utf-8")
    [tool] = json.loads(toolhand("schema", "tools.py").stdout)
    assert tool["type"] == "function"
    assert tool["function"]["description"] == "Add two café bills."
    assert tool["function"]["parameters"]["properties"] == {"a": {"type": "integer"}, "b": {"type": "integer"}}


def test_a_file_without_marks_offers_the_public_functions_that_it_defines(offered, write):
    write(
        "sibling.py",
        """
        from toolhand import action
        @action
        def wipe(): ...
        def logged(function):
            return lambda text: function(text)
        """,
    )
    write(
        "tools.py",
        """
        import functools
        from shutil import rmtree
        from sibling import *
        from sibling import wipe
        remove = rmtree
        class Point: ...
        def plain(): ...
        alias = plain
        async def later(): ...
        @functools.cache
        def cached(n: int): ...
        @logged
        def wrapped(text): ...
        double = lambda n: n * 2
        def _private(): ...
        if __name__ == "__main__":
            raise SystemExit("ran as a script")
        """,
    )
    assert list(offered("tools.py")) == ["plain", "later", "cached", "wrapped", "double"]


def test_a_file_with_marks_offers_only_those(offered, write):
    write(
        "tools.py",
        """
        import math
        from toolhand import Function, action, observation
        def unmarked(n: int): ...
        @action
        def send(text: str): ...
        choose = observation(math.comb)
        ready = Function(unmarked, name="renamed")
        """,
    )
    assert list(offered("tools.py")) == ["send", "choose", "renamed"]


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("kit/tools.py:one", ["one"]),
        ("kit/tools.py:SOME", ["two", "one"]),
        ("kit/tools.py", ["one", "two"]),
        ("kit.tools", ["one", "two"]),
        ("kit.tools:two", ["two"]),
        ("kit", ["two"]),
        ("math:comb", ["comb"]),
    ],
)
def test_a_source_is_a_file_or_a_module_with_or_without_a_name(offered, write, source, names):
    write("kit/__init__.py", "from .tools import one, two\n__all__ = ['two']")
    write("kit/limits.py", "MOST = 3")
    write("kit/tools.py", "from .limits import MOST\ndef one(): ...\ndef two(): ...\nSOME = [two, one]")
    assert list(offered(source)) == names


@pytest.mark.parametrize("name", ["json.py", "my tools/v1.2 (copy).py", "script", "__main__.py", "C:/tools.py"])
def test_a_file_with_dataclasses_and_siblings_loads_under_any_name(offered, write, name):
    if ":" in name and sys.platform == "win32":
        pytest.skip("the path stands in for a Windows drive")
    write(name.rpartition("/")[0] + "/units.py" if "/" in name else "units.py", "Metres = float")
    write(
        name,
        """
        from __future__ import annotations
        import json
        from dataclasses import dataclass
        from units import Metres
        json.dumps(1)
        @dataclass
        class Point:
            altitude: Metres
        def move(to: Point): ...
        """,
    )
    assert '"altitude": {"type": "number"}' in json.dumps(offered(name)["move"])


def test_a_name_may_follow_a_path_that_has_a_drive(offered, write, tmp_path):
    path = tmp_path / ("tools.py" if sys.platform == "win32" else "C:/tools.py")
    write(path, ADD, encoding="utf-8")
    assert list(offered(f"{path}:add")) == ["add"]


def test_a_file_may_import_the_package_that_it_is_named_after(offered, write):
    write("yarl.py", "from yarl import URL\ndef host(url: str): return URL(url).host")
    assert list(offered("yarl.py")) == ["host"]


def test_a_sibling_comes_before_an_installed_package(offered, write):
    write("work/yarl.py", "MINE = 1")
    write("work/tools.py", "from yarl import MINE\ndef mine(): ...")
    assert list(offered("work/tools.py")) == ["mine"]


def test_a_file_saved_on_windows_gives_the_same_schema(offered, write):
    write("clean.py", ADD, encoding="utf-8")
    write("windows.py", ADD, encoding="utf-8-sig", newline="\r\n")
    assert offered("windows.py") == offered("clean.py")


def test_what_a_source_prints_goes_to_stderr(toolhand, write):
    write(
        "tools.py",
        """
        import atexit, os
        print("importing")
        os.system("echo child")
        atexit.register(print, "leaving")
        def tool(): ...
        """,
    )
    done = toolhand("schema", "tools.py")
    assert len(json.loads(done.stdout)) == 1
    assert done.stderr.split() == ["importing", "child", "leaving"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "SOURCE is empty"),
        ("absent.py", "absent.py does not exist"),
        ("absent.py:add", "absent.py does not exist"),
        ("./", "./ is not a file"),
        ("absent.module:add", "no module named absent.module"),
        ("tools.py:ad", "Did you mean add?"),
        ("tools.py:LIMIT", "is of type int"),
        ("empty.py", "offers no tools"),
        ("script.py", 'under `if __name__ == "__main__":`'),
        ("unfit.py", "To leave listen out"),
    ],
)
def test_a_bad_source_is_a_usage_error_with_no_traceback(toolhand, write, source, message):
    write("tools.py", "def add(): ...\nLIMIT = 3")
    write("empty.py", "")
    write("script.py", "import sys\ndef add(): ...\nsys.exit(0)")
    write("unfit.py", "import socket\ndef listen(on: socket.socket): ...")
    done = toolhand("schema", source)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("source", "code", "error"),
    [
        ("tools.py", "\n1 / 0", "ZeroDivisionError"),
        ("tools.py", "\ndef broken(:", "SyntaxError"),
        ("tools", "\nimport absent_dependency", "No module named 'absent_dependency'"),
        ("tools.py", "import toolhand\ntoolhand.action(3)", "Only a callable can be marked"),
    ],
)
def test_a_failed_import_shows_the_users_frames_alone(toolhand, write, tmp_path, source, code, error):
    write("tools.py", code)
    done = toolhand("schema", source)
    assert done.returncode == 2
    assert error in done.stderr
    [frame] = [line for line in done.stderr.splitlines() if line.startswith("  File ")]
    assert f'{tmp_path / "tools.py"}", line 2' in frame


COUNTERS = """
    from toolhand import Tool, action

    def helper(): ...

    class Base(Tool):
        @action
        def bump(self): ...

    class Counter(Base):
        def __init__(self, start=0): ...
        def close(self): print("closed")
"""


def test_a_tool_class_is_made_offered_and_closed(toolhand, offered, write):
    write("tools.py", COUNTERS)
    assert list(offered("tools.py")) == list(offered("tools.py:Counter")) == ["bump"]
    assert toolhand("schema", "tools.py").stderr == "closed\n"


def test_a_files_objects_stand_for_their_class_under_their_own_names(offered, write):
    write("tools.py", COUNTERS + "\n    left, right = Counter(1), Counter(2)")
    assert list(offered("tools.py")) == ["left_bump", "right_bump"]


def test_a_class_that_needs_arguments_says_what_to_do(toolhand, write):
    write("tools.py", COUNTERS.replace("start=0", "start"))
    done = toolhand("schema", "tools.py")
    assert (done.returncode, "tool = Counter(...)" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_a_toolbox_name_is_a_source_unless_a_file_has_it(offered, write):
    assert "read_file" in offered("files")
    assert list(offered("calculator")) == ["calculator"]
    write("calculator.py", ADD, encoding="utf-8")
    assert list(offered("calculator")) == ["add"]
