"""toolhand as people get it: in a fresh environment, with its dependencies from pip's registry, and no checkout."""

import json
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from programs import need
from scripted import call

ROOT = Path(__file__).parents[1]
LOCKED = "--constraint", ROOT / "requirements.lock"
TOOLS = 'def multiply(a: int, b: int) -> int:\n    """Multiply two integers."""\n    return a * b\n'
pytestmark = pytest.mark.timeout(900)


def run(*command, code=0, input=""):
    done = subprocess.run(command, capture_output=True, text=True, input=input)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def environment(folder, *wanted):
    run(sys.executable, "-m", "venv", folder)
    if wanted:
        run(folder / "bin" / "pip", "install", "--no-compile", *LOCKED, *wanted)
    return folder / "bin"


@pytest.fixture(scope="module", autouse=True)
def _away_from_the_checkout(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
        monkeypatch.delenv("PYTHONPATH", raising=False)
        Path("tools.py").write_text(TOOLS)
        yield


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(environment(folder / "builder") / "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (made,) = folder.glob("*.whl")
    return made


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return environment(tmp_path_factory.mktemp("from wheel"), wheel)


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    if not (ROOT / ".git").exists():
        pytest.skip("this copy of the source has no .git")
    head = run(need("git"), "-C", ROOT, "rev-parse", "HEAD").stdout.strip()
    return environment(tmp_path_factory.mktemp("from-git"), f"git+{ROOT.as_uri()}@{head}")


@pytest.fixture(params=["from_wheel", "from_git"])
def installed(request):
    return request.getfixturevalue(request.param)


def test_ask_calls_a_function_and_answers(installed, server):
    server.script(call("multiply", a=2123, b=215123), "It is 456706129.")
    done = run(installed / "toolhand", "ask", "tools.py", "What is 2123 * 215123?", "-m", "m", "--base-url", server.url)
    assert done.stdout == "It is 456706129.\n"
    assert server.results() == ["456706129"]
    place = run(installed / "python", "-c", "import toolhand; print(toolhand.__file__)").stdout
    assert Path(place).is_relative_to(installed.parent)


def test_the_base_install_has_at_most_20_packages(installed):
    names = {each["name"] for each in json.loads(run(installed / "pip", "list", "--format=json").stdout)}
    assert "toolhand" in names
    assert len(names - {"pip", "setuptools"}) <= 20, sorted(names)


def test_the_wheel_has_every_file_of_the_package_and_no_other(wheel):
    source = ROOT / "src"
    files = [path for path in (source / "toolhand").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert shipped == {path.relative_to(source).as_posix() for path in files if not path.name.startswith(".")}
    assert {"toolhand/py.typed", "toolhand/toolbox/browser/page.js", "toolhand/web/static/index.html"} <= shipped


def test_help_needs_no_extra(from_wheel):
    commands = re.findall(r"^  (\w+) ", run(from_wheel / "toolhand", "--help").stdout.partition("Commands:")[2], re.M)
    assert {"ask", "chat", "web", "worker"} <= set(commands)
    for command in commands:
        assert f"toolhand {command}" in run(from_wheel / "toolhand", command, "--help").stdout


def test_chat_from_a_pipe_needs_no_extra(from_wheel, server):
    server.script(call("multiply", a=6, b=7), "It is 42.", "Goodbye.")
    done = run(from_wheel / "toolhand", "chat", "tools.py", "-m", "m", "--base-url", server.url, input="6 * 7?\nBye\n")
    assert done.stdout.split() == ["It", "is", "42.", "Goodbye."]
    assert server.results() == ["42"]


def test_verbose_runs_the_test_double_files_and_the_calculator_need_no_extra(from_wheel):
    program = """
from toolhand import Agent
from toolhand.testing import ScriptedModel, call
from toolhand.toolbox import Files, calculator

calls = call("calculator", expression="6 * 7"), call("write_file", path="n.txt", content="café")
model = ScriptedModel([*calls, call("read_file", path="n.txt"), "Done."])
result = Agent(model, [calculator, Files(".")], verbose=True).run("Go")
print(result.sources[0].output, result.output, result.text)
"""
    done = run(from_wheel / "python", "-c", program)
    assert done.stdout == "42 café Done.\n"
    assert all(name in done.stderr for name in ("calculator", "write_file", "read_file"))


NOT_CALLED = "-m m --base-url {url}"
COMMANDS = [
    ("local", "xllamacpp", "ask tools.py Hi -m local"),
    ("browser", "selenium", f"ask browser Hi {NOT_CALLED}"),
    ("mcp", "mcp", "serve tools.py"),
    ("mcp", "uvicorn", "serve tools.py --http 0"),
    ("mcp", "mcp", "schema {url}/mcp"),
    ("web", "starlette", f"web tools.py --port 0 {NOT_CALLED}"),
    ("web", "uvicorn", f"serve tools.py --openai 0 {NOT_CALLED}"),
    ("code", "pydantic-monty", f"ask tools.py Hi --protocol code {NOT_CALLED}"),
    ("postgres", "psycopg", f"ask tools.py Hi --store postgresql://{{host}}/shop {NOT_CALLED}"),
    ("temporal", "temporalio", f"worker tools.py --address {{host}} {NOT_CALLED}"),
]


def install_line(said):
    return shlex.split(re.search(r"Run: (.*)", said)[1])


@pytest.mark.parametrize(("extra", "package", "command"), COMMANDS)
def test_a_missing_extra_gives_its_install_line_and_no_traceback(from_wheel, server, extra, package, command):
    words = command.format(url=server.url, host=f"127.0.0.1:{server.server_port}").split()
    said = run(from_wheel / "toolhand", *words, code=2).stderr
    assert said.startswith("Error: ")
    assert f'needs the "{extra}" extra' in said
    assert "Traceback" not in said
    python, *line = install_line(said)
    assert Path(python).parent == from_wheel
    assert line[:3] == ["-m", "pip", "install"]
    assert any(each.startswith(package) for each in line[3:])
    assert not any("toolhand" in each for each in line)
    assert not server.connections


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_install_line_works_with_no_checkout(wheel, tmp_path, installer):
    programs = environment(tmp_path, wheel)
    if installer == "uv":
        need("uv")
        run(programs / "python", "-m", "pip", "uninstall", "--yes", "pip")
    use = programs / "python", "-c", "from toolhand.toolbox import Browser; Browser().close()"
    run(*install_line(run(*use, code=1).stderr))
    run(*use)
