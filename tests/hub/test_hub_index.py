import json
import os
import socket
from pathlib import Path

import pytest


@pytest.fixture(params=["folder", "bare", "ordinary"])
def index(request, hub):
    if request.param != "folder":
        hub.git("init", *(["--bare"] if request.param == "bare" else []), "index")
    return "index"


@pytest.fixture(params=["folder", "git"])
def stocked(request, hub):
    """The address of what `hub.stock` has written, as it is or through git."""

    def address():
        if request.param == "folder":
            return "index"
        hub.git("init", "index")
        hub.git("-C", "index", "add", ".")
        hub.git("-C", "index", "commit", "-m", "Stock")
        return Path("index").absolute().as_uri()

    return address


def test_new_writes_what_the_mcp_registry_needs_and_never_overwrites(hub):
    hub.run("new", "Word_Count", "--owner", "octo-org")
    listing = json.loads(Path("word-count/server.json").read_text())
    assert listing["name"] == "io.github.octo-org/word-count"
    assert listing["packages"][0]["identifier"] == "word-count"
    assert "exists already" in hub.fails("new", "word-count")
    assert "mcp-name: io.github.octo-org/word-count " in Path("word-count/README.md").read_text()
    assert "<YOUR-GITHUB-NAME>" in hub.run("new", "unowned").stdout
    assert "io.github.<YOUR-GITHUB-NAME>/unowned" in Path("unowned/server.json").read_text()


@pytest.mark.parametrize("name", ["../up", "a/b", "", "Toolhand", "json", "class", "click", "web-search"])
def test_new_refuses_a_name_that_is_a_path_or_is_taken(hub, name):
    assert "name" in hub.fails("new", name)
    assert os.listdir() == ["gitconfig"]


def test_publishers_at_once_each_get_their_version_or_a_conflict(hub, index):
    rivals = [hub.project("same", version) for version in ("1.0", "1.0.0")]
    projects = [*rivals, hub.project("same", "0.9"), hub.project("other", "1.0")]
    running = [hub.start("publish", project, "--index", index) for project in projects]
    errors = "".join(process.communicate()[1] for process in running)
    codes = [process.returncode for process in running]
    assert sorted(codes[:2]) + codes[2:] == [0, 6, 0, 0], errors
    assert "never changes" in errors
    winner = codes.index(0)
    assert hub.listed(index) == ["other 1.0", f"same {['1.0', '1.0.0'][winner]}"]
    assert "published already" in hub.run("publish", rivals[winner], "--index", index).stdout
    if Path("index/HEAD").exists():
        assert "packages/same/0.9.0/entry.json" in hub.git("-C", "index", "ls-tree", "-r", "HEAD")
        return
    assert sorted(os.listdir("index/packages/same")) == ["0.9.0", "1.0.0"]
    assert set(os.listdir("index")) - {".git"} == {"packages", "toolhand-index.json"}
    assert not Path("index/.git").exists() or not hub.git("-C", "index", "status", "--porcelain")


def test_a_refused_push_gives_the_repositorys_reason(hub):
    hub.git("init", "--bare", "index")
    Path("index/hooks/pre-receive").write_text("#!/bin/sh\necho closed for the holidays\nexit 1\n")
    Path("index/hooks/pre-receive").chmod(0o755)
    assert "closed for the holidays" in hub.fails("publish", hub.project("demo", "1.0"), "--index", "index", code=1)
    assert hub.listed("index") == []


def test_a_server_that_hangs_or_is_gone_gives_an_error(hub, monkeypatch):
    monkeypatch.setenv("GIT_HTTP_LOW_SPEED_TIME", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}/index.git"
        assert "too slow" in hub.fails("search", "--index", address, code=1)
    assert f"{address} cannot be read" in hub.fails("search", "--index", address, code=1)


def test_a_package_that_does_not_build_or_load_is_not_published(hub):
    def refusal(project, code):
        return hub.fails("publish", project, "--index", "index", code=code)

    assert "no pyproject.toml" in refusal(".", 2)
    assert "entry point" in refusal(hub.project("demo", "1.0", tool=False), 2)
    project = hub.project("demo", "1.0", files={"demo.py": "import not_installed"})
    assert "not_installed" in refusal(project, 1)
    (project / "backend.py").write_text("raise SystemExit('out of glue')")
    assert "out of glue" in refusal(project, 1)
    (project / "pyproject.toml").write_text('[build-system]\nrequires = ["ToolHand>=0.1"]')
    assert "Take toolhand out" in refusal(project, 2)
    (project / "pyproject.toml").write_text("[build-system]", "utf-8-sig")
    assert "byte order mark" in refusal(project, 2)
    assert not Path("index").exists()


def test_search_needs_every_word_ranks_names_first_and_runs_nothing(hub, stocked, monkeypatch):
    spy = {"almanac.py": f"open({str(hub.folder / 'ran')!r}, 'w')"}
    hub.stock("almanac", "1.0.0", files=spy, entry={"actions": [{"name": "get_tide", "description": "Any weather"}]})
    hub.stock("sky", "1.0.0", entry={"description": "Weather\nfake 9.9: \x1b[2J[red]maps"})
    hub.stock("weather", "1.0.0")
    index = stocked()
    assert hub.listed(index, "WEATHER") == ["weather 1.0.0", "sky 1.0.0", "almanac 1.0.0"]
    assert hub.listed(index, "weather tide") == ["almanac 1.0.0"]
    monkeypatch.setenv("TOOLHAND_INDEX", index)
    assert hub.run("search", "maps").stdout.splitlines()[0] == r"sky 1.0.0: Weather fake 9.9: \x1b[2J[red]maps"
    assert not Path("ran").exists()


def test_the_newest_version_is_chosen_in_pep_440s_order(hub):
    ordered = "1.0.0.dev1 1.0.0a1.dev1 1.0.0a1 1.0.0b2 1.0.0b10 1.0.0rc1 1.0.0 1.0.0.post0.dev1 1.0.0.post0 1.0.0.1"
    ordered = [*ordered.split(), "1.9.0", "1.10.0", "1!0.1.0", "1!0.2.0rc1"]
    for version in ordered:
        hub.stock("demo", version)
    hub.stock("early", "1.0.0a1")
    assert hub.listed("index") == ["demo 1!0.1.0", "early 1.0.0a1"]
    assert ", ".join(ordered) in hub.fails("install", "demo==7", "--index", "index")


def test_a_damaged_entry_is_named_by_search_and_refused_by_install(hub, stocked):
    hub.stock("good", "1.0.0")
    hub.stock("junk", "1.0.0")
    (hub.stock("junk", "2.0.0") / "entry.json").write_text("{")
    hub.stock("climber", "1.0.0", entry={"wheel": "../../good/1.0.0/good-1.0.0-py3-none-any.whl"})
    hub.stock("renamed", "1.0.0", entry={"name": "good"})
    Path("index/packages/linked").symlink_to("good")
    index = stocked()
    done = hub.run("search", "--index", index)
    assert done.stdout.splitlines()[::2] == ["good 1.0.0:"]
    reasons = {"climber": "plain file name", "junk": "damaged", "linked": "symbolic link", "renamed": "another package"}
    assert [line.split()[1] for line in done.stderr.splitlines()] == list(reasons)
    for name, reason in reasons.items():
        assert reason in hub.fails("install", name, "--index", index, code=1)
    assert "symbolic link" in hub.fails("publish", hub.project("linked", "2.0"), "--index", index, code=1)


def test_a_wheel_that_is_not_what_the_index_says_is_refused(hub):
    file, data = hub.wheel("other", "1.0.0")
    hub.stock("changed", "1.0.0", entry={"sha256": "0" * 64})
    hub.stock("swapped", "1.0.0", made=(file, data))
    hub.stock("labelled", "1.0.0", made=("labelled-1.0.0-py3-none-any.whl", data))
    hub.stock("torn", "1.0.0", made=("torn-1.0.0-py3-none-any.whl", data[:99]))
    hub.stock("escaping", "1.0.0", files={"../escaped.py": ""})
    hub.stock("fetching", "1.0.0", requires=["toolhand @ file:///nowhere.whl"])
    for name, code, reason in [
        ("changed", 1, "SHA-256"),
        ("swapped", 1, "it is other 1.0.0"),
        ("labelled", 2, "its metadata says other 1.0.0"),
        ("torn", 2, "not a usable wheel"),
        ("escaping", 2, "out of the package"),
        ("fetching", 2, "from a URL"),
        ("absent", 2, "no package named absent"),
        ("../changed", 2, "not a package's name"),
        ("changed==../1", 2, "not a version"),
        ("toolhand", 2, "toolhand's own"),
    ]:
        assert reason in hub.fails("install", name, "--index", "index", code=code)


def test_an_index_in_another_format_is_refused(hub):
    hub.stock("demo", "1.0.0")
    Path("index/toolhand-index.json").write_text('{"format": 2}')
    assert "format 2" in hub.fails("search", "--index", "index")
    Path("index/toolhand-index.json").unlink()
    assert "not a toolhand index" in hub.fails("publish", "--index", "index")


@pytest.mark.parametrize(
    ("address", "reason"),
    [
        ("", "TOOLHAND_INDEX"),
        ("missing", "no folder or repository"),
        ("--upload-pack=true", "option of git"),
        ("ssh://-v/index", "must be a path"),
        ("ext::true", "must be a path"),
        ("{scheme}user:sesame@{host}/index", "password"),
        ("{scheme}user:se/same@{host}/index", "password"),
        ("{scheme}{host}/same@{host}/index", "password"),
        ("{scheme}sesame@{host}/index", "password"),
        ("{scheme}{host}/index?token=sesame", "password"),
    ],
)
def test_a_bad_address_is_refused_without_showing_a_secret(hub, server, address, reason):
    address = address.format(scheme="http://", host=f"127.0.0.1:{server.server_port}")
    error = hub.fails("search", f"--index={address}")
    assert reason in error
    assert "same" not in error
    assert not server.connections
