"""Wheels written directly, so that only the tests of building wait for a build tool."""

import hashlib
import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from programs import need

CODE = 'def greet(name: str) -> str:\n    """Say hello."""\n    return name\n'
BACKEND = """\
import glob, shutil

def build_wheel(folder, config_settings=None, metadata_directory=None):
    (name,) = glob.glob("*.whl")
    shutil.copy(name, folder)
    return name
"""


class Hub:
    """The command of one environment, and ways to make its input."""

    def __init__(self, folder):
        self.folder = folder
        self.bin = Path(sys.executable).parent

    def start(self, *args):
        pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen([self.bin / "toolhand", *args], text=True, stdin=subprocess.DEVNULL, **pipes)

    def run(self, *args, code=0):
        process = self.start(*args)
        out, err = process.communicate()
        assert process.returncode == code, out + err
        return subprocess.CompletedProcess(args, code, out, err)

    def fails(self, *args, code=2):
        done = self.run(*args, code=code)
        assert done.stderr.startswith("Error: ")
        assert not done.stdout
        return done.stderr

    def listed(self, index, *words):
        done = self.run("search", "--json", "--index", index, *words)
        assert not done.stderr
        return [f"{entry['name']} {entry['version']}" for entry in json.loads(done.stdout)]

    def git(self, *args):
        command = [need("git"), "-c", "user.name=test", "-c", "user.email=test@example.com", *args]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def wheel(self, name, version, *, files=(), requires=(), tool=True):
        module = name.replace("-", "_")
        info = f"{module}-{version}.dist-info"
        needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
        contents = {
            f"{module}.py": CODE,
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/entry_points.txt": f"[toolhand.tools]\n{name} = {module}\n" if tool else "",
            **dict(files),
        }
        contents[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*contents, f"{info}/RECORD"])
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w") as archive:
            for path, text in contents.items():
                archive.writestr(zipfile.ZipInfo(path), text)
        return f"{module}-{version}-py3-none-any.whl", data.getvalue()

    def project(self, name, version, **options):
        file, data = self.wheel(name, version, **options)
        folder = self.folder / f"project-{hashlib.sha256(data).hexdigest()[:8]}"
        folder.mkdir()
        (folder / file).write_bytes(data)
        (folder / "backend.py").write_text(BACKEND)
        settings = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        (folder / "pyproject.toml").write_text(settings)
        return folder

    def stock(self, name, version, *, entry=(), made=None, **options):
        """Write a version into the folder `index`, in the documented format."""
        file, data = made or self.wheel(name, version, **options)
        folder = self.folder / "index" / "packages" / name / version
        folder.mkdir(parents=True)
        (self.folder / "index" / "toolhand-index.json").write_text('{"format": 1}')
        (folder / file).write_bytes(data)
        facts = {"name": name, "version": version, "description": "", "actions": [], "wheel": file}
        facts["sha256"] = hashlib.sha256(data).hexdigest()
        (folder / "entry.json").write_text(json.dumps({**facts, **dict(entry)}))
        return folder


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """In a new folder, with no index named, and a git that has no identity and guesses none."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith("GIT_") or name in ("TOOLHAND_INDEX", "EMAIL", "PYTHONPATH"):
            monkeypatch.delenv(name)
    (tmp_path / "gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return Hub(tmp_path)
