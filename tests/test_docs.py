"""The manual is true: its blocks run, its links lead somewhere, and its reference has every public name."""

import inspect
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import tomllib
from importlib import import_module
from pathlib import Path
from typing import get_type_hints
from urllib.parse import unquote, urlsplit

import pytest
from manual import Reader, commands
from markdown_it import MarkdownIt
from programs import free_port, need
from scripted import Server
from websites import Site, need_browser

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "benchmarks/README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
LOCAL = r"""["']local["':]|(-m|--model|MODEL)[ =]local\b"""
TOOLS = '''
from toolhand import observation

@observation
def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b

@observation
def divide(a: float, b: float) -> float:
    """Divide a by b."""
    return a / b
'''
SHOP = '''
from toolhand import action

@action(confirm=True)
def refund(order: int) -> str:
    """Refund an order."""
    return "Refunded"
'''
SCENARIOS = '[[scenario]]\nprompt = "What is 6 divided by 3?"\ncalls = ["divide(a=6, b=3)"]\n'

# What a page names outside itself. A function sets up a stand-in, and returns the text to put in its place, if any.
# Text in place of a function is the reason why such a command is not run.
OUTSIDE = {
    r"^make test\b": "it is this suite",
    r"^make demo\b": "it installs into the checkout; its one command is also on the page",
    r"^make bench\b": "it installs into the checkout; test_benchmarks.py runs each row",
    r"^pip install ": "it would change this environment; test_install.py installs into others",
    r"\bexamples/": lambda reader: copy(reader, "examples"),
    r"\bfrom benchmarks\b": lambda reader: copy(reader, "benchmarks"),
    r"\btools\.py\b": lambda reader: write(reader, "tools.py", TOOLS),
    r"\bshop\.py\b": lambda reader: write(reader, "shop.py", SHOP),
    r"\bscenarios\.toml\b": lambda reader: write(reader, "scenarios.toml", SCENARIOS),
    r"\bprompts\.txt\b": lambda reader: write(reader, "prompts.txt", "What is 19 + 23?\n"),
    r"https://example\.com\b": lambda reader: website(reader),
    r"(?<=with )Browser\(\)": lambda reader: need_browser() or "Browser(allow_private=True)",  # to reach that website
    r"\b8000\b": lambda reader: str(free_port()),
    r"http://(127\.0\.0\.1|localhost):8080/v1": lambda reader: model_server(reader),
    r"temporal server start-dev": lambda reader: temporal_server(reader),
    r"toolhand (publish|install)\b": lambda reader: scratch_environment(reader),
}


def copy(reader, name):
    shutil.copytree(ROOT / name, Path(reader.env["PWD"], name))


def write(reader, name, text):
    Path(reader.env["PWD"], name).write_text(text)


def website(reader):
    return reader.enter_context(Site()).page("<h1>Example Domain</h1><p>This domain is for use in examples.</p>")


def model_server(reader):
    server = Server()
    reader.callback(server.stop)
    server.script('Action: add\nAction Input: {"a": 19, "b": 23}', "Final Answer: It is 42.")
    return server.url


def temporal_server(reader):
    need("temporal")
    port, settings = free_port(), Path(reader.env["PWD"], "temporal.toml")
    settings.touch()
    reader.env |= {"TEMPORAL_ADDRESS": f"127.0.0.1:{port}", "TEMPORAL_CONFIG_FILE": str(settings)}
    return f"temporal server start-dev --headless --ip 127.0.0.1 --port {port}"


def scratch_environment(reader):
    """It sees this environment's packages, and takes new ones itself. Its registry is a folder with a build tool."""
    need("git")
    folder = Path(reader.env["PWD"]).with_name("environment")
    python = folder / "bin" / "python"
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([python, "-m", "pip", "download", "--quiet", "--dest", folder / "wheels", "hatchling"], check=True)
    (site,) = folder.glob("lib/*/site-packages")
    (site / "outer.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    python.with_name("toolhand").write_text(f'#!/bin/sh\nexec "{python}" -P -m toolhand "$@"\n')
    python.with_name("toolhand").chmod(0o755)
    reader.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder / "wheels")}
    reader.env["PATH"] = f"{python.parent}{os.pathsep}{reader.env['PATH']}"


def parse(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text("utf-8"))


def blocks(page):
    return [token for token in parse(page) if token.type in ("fence", "code_block")]


def runnable(page):
    return "".join(block.content for block in blocks(page) if block.info in ("python", "sh"))


def cases():
    real = [pytest.mark.local, pytest.mark.timeout(1800)]  # the first may download the model
    for page in filter(runnable, PAGES):
        yield pytest.param(page, marks=real if re.search(LOCAL, runnable(page)) else pytest.mark.timeout(300))


@pytest.fixture(scope="module")
def downloaded_model():
    subprocess.run([sys.executable, "-c", "import toolhand; toolhand.ask([], 'Hi', model='local')"], check=True)


@pytest.fixture
def reader(request, tmp_path):
    """Its proxy is a port that takes no connection, so HTTP reaches nothing but loopback."""
    if request.node.get_closest_marker("local"):
        request.getfixturevalue("downloaded_model")
    theirs = r"(?i)TEMPORAL_|GIT_|TOOLHAND_(STORE|INDEX|TOKEN)|\w+_proxy"
    env = {name: value for name, value in os.environ.items() if not re.match(theirs, name)}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    (tmp_path / "folder").mkdir()
    with socket.socket() as wall:
        wall.bind(("127.0.0.1", 0))
        env |= dict.fromkeys(["http_proxy", "https_proxy"], f"http://127.0.0.1:{wall.getsockname()[1]}")
        with Reader(tmp_path / "folder", {**env, "no_proxy": "127.0.0.1,localhost"}) as reader:
            yield reader


@pytest.mark.parametrize("page", list(cases()))
def test_a_pages_programs_and_commands_run(page, reader):
    exempt = [pattern for pattern, reason in OUTSIDE.items() if isinstance(reason, str)]
    named = [pattern for pattern in OUTSIDE if pattern not in exempt and re.search(pattern, runnable(page))]
    stand_ins = {pattern: text for pattern in named if (text := OUTSIDE[pattern](reader))}
    for block in blocks(page):
        code = block.content
        for pattern, text in stand_ins.items():
            code = re.sub(pattern, text, code)
        if block.info == "python":
            reader.run_python(code, ROOT / page, block.map[0] + 1)
        elif block.info == "sh":
            for line in commands(code):
                if not any(re.search(pattern, line) for pattern in exempt):
                    reader.run_command(line)
    reader.finish()


@pytest.mark.parametrize("page", PAGES)
def test_each_block_names_its_language_and_data_parses(page):
    for block in blocks(page):
        assert block.info in ("python", "sh", "json", "toml", "text"), f"{page}:{block.map[0] + 1}"
        if read := {"json": json.loads, "toml": tomllib.loads}.get(block.info):
            read(block.content)


def anchors(page):
    """As GitHub makes them."""
    tokens = parse(page)
    headings = [tokens[at + 1].children for at, token in enumerate(tokens) if token.type == "heading_open"]
    titles = ["".join(part.content for part in heading).lower() for heading in headings]
    slugs = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
    return {f"{slug}-{n}" if (n := slugs[:at].count(slug)) else slug for at, slug in enumerate(slugs)}


def links(page):
    for part in [part for token in parse(page) for part in [token, *(token.children or ())]]:
        yield from filter(None, map(part.attrGet, ["href", "src"]))
        if part.type.startswith("html"):
            yield from re.findall(r'(?:href|src|srcset)="([^"]+)"', part.content)


@pytest.mark.parametrize("page", [*PAGES, "CONTRIBUTING.md", "CHANGELOG.md"])
def test_relative_links_and_their_anchors_resolve(page):
    def resolves(link):
        target = (ROOT / page).parent / unquote(link.path) if link.path else ROOT / page
        return target.exists() and (not link.fragment or link.fragment in anchors(target))

    assert not [link.geturl() for link in map(urlsplit, links(page)) if not link.scheme and not resolves(link)]


def reference():
    """Each row of docs/api.md's two tables of names, as the names in each cell."""
    sections = (ROOT / "docs/api.md").read_text("utf-8").split("\n## ")[1:3]
    rows = [
        [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("|")][2:] for section in sections
    ]
    return [[[re.findall(r"`([\w.]+)`", cell) for cell in row] for row in table] for table in rows]


def has(owner, name):
    return hasattr(owner, name) or re.search(rf"\bself\.{name}\b", inspect.getsource(inspect.getmodule(owner)))


def test_the_reference_has_exactly_the_packages_public_names():
    toolhand, listed = import_module("toolhand"), set()
    for names, members in reference()[0]:
        listed |= {*names, *(set(members) & set(toolhand.__all__))}
        owner = getattr(toolhand, names[0])
        if names[0] == "current_call":
            owner = get_type_hints(owner)["return"]
        assert not [name for name in set(members) - listed if not has(owner, name)], names
    assert listed == set(toolhand.__all__)


def test_the_reference_has_exactly_each_listed_modules_public_names():
    assert reference()[1]
    for (module,), names in reference()[1]:
        module = import_module(module)
        assert set(names) == set(getattr(module, "__all__", names)), module
        assert not [name for name in names if not hasattr(module, name)]
