"""In clean environments, made by pip and by uv, which get toolhand from its wheel and all else from a folder."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from programs import need
from scripted import call

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.timeout(600)


def check(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def pip_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pip")
    check(sys.executable, "-m", "venv", folder)
    return folder / "bin" / "python"


def add_to_registry(registry, file, data):
    folder = registry / file.split("-")[0].replace("_", "-").lower()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / file).write_bytes(data)
    with (folder / "index.html").open("a") as page:
        page.write(f'<a href="{file}">{file}</a>')


def use_only(registry, monkeypatch):
    """No setting of whoever runs the tests leads pip or uv anywhere else."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    for name in "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_CACHE_HOME":
        monkeypatch.setenv(name, str(registry / ".home"))
    (registry / ".home" / "uv").mkdir(parents=True, exist_ok=True)
    (registry / ".home" / "uv" / "uv.toml").touch()  # or uv goes on to /etc
    for name in "PIP_INDEX_URL", "UV_DEFAULT_INDEX":
        monkeypatch.setenv(name, registry.as_uri())


@pytest.fixture(scope="module")
def wheels(pip_python, tmp_path_factory):
    """toolhand's wheel, and a registry of everything else. Only this step uses the network."""
    folder = tmp_path_factory.mktemp("wheels")
    wanted = "--constraint", ROOT / "requirements.lock", ROOT, "pytest", "hatchling"
    check(pip_python, "-m", "pip", "wheel", "--wheel-dir", folder, *wanted)
    (own,) = folder.glob("toolhand-*.whl")
    for file in set(folder.glob("*.whl")) - {own}:
        add_to_registry(folder / "registry", file.name, file.read_bytes())
    return own, folder / "registry"


@pytest.fixture(scope="module", params=["pip", "uv"])
def environment(request, pip_python, wheels, tmp_path_factory):
    own, registry = wheels
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_only(registry, monkeypatch)
        if request.param == "pip":
            check(pip_python, "-m", "pip", "install", "--no-compile", own, "pytest")
            return pip_python.parent
        folder = tmp_path_factory.mktemp("uv")
        check(need("uv"), "venv", "--python", sys.executable, folder)
        check("uv", "pip", "install", "--python", folder, own, "pytest")
    assert not list(folder.glob("lib/*/site-packages/pip"))
    return folder / "bin"


@pytest.fixture
def hub(hub, environment, wheels, monkeypatch):
    use_only(wheels[1], monkeypatch)
    hub.bin = environment
    return hub


def installed(hub, name):
    """The text of a distribution's RECORD, or "" if it is not there."""
    return "".join(path.read_text() for path in hub.bin.parent.glob(f"lib/*/site-packages/{name}-*.dist-info/RECORD"))


def test_a_new_package_is_tested_published_found_installed_and_asked(hub, server, monkeypatch):
    hub.run("new", "wordy")
    assert "1 passed" in check(hub.bin / "python", "-m", "pytest", cwd="wordy")
    hub.git("init", "--bare", "index.git")
    monkeypatch.setenv("TOOLHAND_INDEX", "index.git")
    assert hub.run("publish", "wordy").stdout == "Published wordy 0.1.0.\n"
    (entry,) = json.loads(hub.run("search", "count", "--json").stdout)
    assert entry["actions"][0]["parameters"]["required"] == ["text"]
    assert hub.run("install", "wordy").stdout.startswith("Installed wordy 0.1.0.")
    server.script(call("count_words", text="to be or not to be"), "Six.")
    assert hub.run("ask", "wordy", "How many?", "-m", "test-model", "--base-url", server.url).stdout == "Six.\n"
    assert server.results() == ["6"]


def test_a_version_replaces_the_installed_one_and_says_so(hub):
    hub.stock("stepper", "1.9.0", files={"stepper.py": "def old(): ..."})
    hub.stock("stepper", "1.10.0")
    assert "stepper 1.10.0." in hub.run("install", "Stepper", "--index", "index").stdout
    assert "1.9.0, in place of 1.10.0" in hub.run("install", "stepper==1.9", "--index", "index").stdout
    next(hub.bin.parent.glob("lib/*/site-packages/stepper.py")).unlink()
    hub.run("install", "stepper==1.9", "--index", "index")
    assert '"old"' in hub.run("schema", "stepper").stdout


def test_dependencies_are_added_but_never_replace_toolhand_or_anything_else(hub, wheels, monkeypatch):
    own = wheels[0].name.split("-")[1]
    for name, version, requires in [
        ("toolhand", own, []),
        ("toolhand", "99", []),
        ("click", "99", []),
        ("modest", "1", ["toolhand"]),
        ("greedy", "1", ["toolhand>=99"]),
    ]:
        add_to_registry(hub.folder / "registry", *hub.wheel(name, version, requires=requires, tool=False))
    use_only(hub.folder / "registry", monkeypatch)
    monkeypatch.setenv("PIP_FORCE_REINSTALL", "1")
    Path("uv.toml").write_text("[pip]\nupgrade = true\nreinstall = true\n")
    before = installed(hub, "toolhand"), installed(hub, "click")
    hub.stock("fitting", "1.0.0", requires=["modest", "toolhand"])
    hub.run("install", "fitting", "--index", "index")
    assert installed(hub, "modest")
    for name, requirement in ("direct", "toolhand>=99"), ("indirect", "greedy"), ("bumping", "click>=99"):
        hub.stock(name, "1.0.0", requires=[requirement])
        assert "held at their versions" in hub.fails("install", name, "--index", "index", code=1)
        assert not installed(hub, name)
    assert (installed(hub, "toolhand"), installed(hub, "click")) == before


def test_a_build_never_fetches_toolhand(hub, monkeypatch):
    for name, requires in ("toolhand", []), ("plugin", ["toolhand"]):
        add_to_registry(hub.folder / "registry", *hub.wheel(name, "1", requires=requires, tool=False))
    use_only(hub.folder / "registry", monkeypatch)
    settings = hub.project("demo", "1.0") / "pyproject.toml"
    settings.write_text(settings.read_text().replace("requires = []", 'requires = ["plugin"]'))
    assert "toolhand<0" in hub.fails("publish", settings.parent, "--index", "index", code=1)


def test_a_package_cannot_take_the_name_files_or_modules_of_another(hub):
    hub.stock("chardet", "99.0.0")
    hub.stock("writer", "1.0.0", files={"toolhand/agent.py": ""})
    hub.stock("hider", "1.0.0", files={"hider-1.0.0.data/purelib/click.py": ""})
    hub.stock("scripter", "1.0.0", files={"scripter-1.0.0.data/scripts/toolhand": ""})
    reasons = {"chardet": "unrelated chardet", "writer": "overwrite", "hider": "module click", "scripter": "overwrite"}
    for name, reason in reasons.items():
        assert reason in hub.fails("install", name, "--index", "index")
