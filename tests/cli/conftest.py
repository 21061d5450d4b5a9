import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def program():
    return os.path.join(os.path.dirname(sys.executable), "toolhand")


@pytest.fixture
def toolhand(program):
    """Run the installed command to its end."""
    return lambda *args: subprocess.run([program, *args], capture_output=True, text=True, stdin=subprocess.DEVNULL)


@pytest.fixture
def write(tmp_path):
    def write(name, code, **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(code), **options)

    return write
