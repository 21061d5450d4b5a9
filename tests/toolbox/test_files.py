"""Files stays in its root, bounds what it returns, and writes all or nothing."""

import os
import re
import resource

import pytest

from toolhand import Image, UsageError
from toolhand.toolbox import Files


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root/sub").mkdir(parents=True)
    (tmp_path / "root/sub/notes.txt").write_text("one\ntwo\nthree\n")
    return tmp_path / "root"


@pytest.fixture
def files(root):
    with Files(root) as files:
        yield files


def test_it_offers_five_tools_that_take_a_models_arguments(files, root):
    assert len(files.json_schema()) == 5
    assert files.use("read_file", path=str(root / "sub/notes.txt"), start_line="2", end_line=2) == "two\n"
    assert files.use("list_files") == "sub/"
    assert files.use("list_files", pattern="**/*.txt") == "sub/notes.txt"


def test_a_missing_root_and_a_closed_object_are_usage_errors(files, root):
    with pytest.raises(UsageError, match="folder that exists"):
        Files(root / "none")
    files.close()
    with pytest.raises(UsageError, match="closed"):
        files.read_file("sub/notes.txt")


def test_errors_name_the_way_out_and_not_the_root(files, root):
    for path, words in [("note.txt", "Nearest: 'sub/notes.txt'"), ("sub", "folder"), ("sub/notes.txt/x", "is a file")]:
        with pytest.raises(OSError, match=words) as caught:
            files.read_file(path)
        assert str(root) not in str(caught.value)
    with pytest.raises(ValueError, match="ends at line 3"):
        files.read_file("sub/notes.txt", 9)


def test_nothing_outside_the_root_is_reached(files, root, tmp_path):
    (outside := tmp_path / "root2").mkdir()
    (outside / "secret").write_text("hidden")
    for name, target in {"dir": outside, "file": outside / "secret", "gone": outside / "new", "loop": "loop"}.items():
        (root / name).symlink_to(target)
    calls = [(files.read_file,), (files.list_files,), (files.write_file, "x"), (files.edit_file, "hidden", "x")]
    for path in ["../root2/secret", str(outside / "secret"), "dir/secret", "dir/new", "file", "gone", "loop/../file"]:
        for method, *rest in calls:
            with pytest.raises(OSError, match=r"outside|symbolic"):
                method(path, *rest)
    assert files.list_files(pattern="*") == "loop\nsub/\nsub/notes.txt"
    for pattern in ("", "../*/*", "dir/*"):
        assert files.search_files("hidden", pattern=pattern).startswith("No lines")
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("secret", "hidden")]


@pytest.mark.parametrize(
    "text",
    ["a line\r\n" * 9000, "a\n" + "xyz" * 30_000 + "\nb", "x" * 19_999 + "\r\nb\r\n" * 3, "x" * 20_000 + "\nb"],
    ids=["many lines", "a long line", "a CRLF at the limit", "a full page"],
)
def test_following_the_notes_reads_a_large_file_whole(files, root, text):
    (root / "big").write_bytes(text.encode())
    read, place = "", {}
    while note := re.search(r"(\n\[Line \d+ is cut|\[Lines ).*\]$", page := files.read_file("big", **place)):
        assert len(page) < 20_200
        read += page[: note.start()]
        place = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", note[0])}
    assert place
    assert read + page == text


def test_a_huge_file_is_read_but_not_changed(files, root):
    (root / "big").write_bytes("é\n".encode() * 6_000_000)
    assert files.read_file("big", 2, 3) == "é\né\n"
    with pytest.raises(ValueError, match="over the limit"):
        files.edit_file("big", "é", "e")


def test_images_are_shown_and_other_things_refused(files, root):
    (root / "a.png").write_bytes(png := b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(20))
    (root / "a.bin").write_bytes(bytes(range(256)))
    os.mkfifo(root / "pipe")
    assert files.read_file("a.png") == Image(png)
    for method, *rest in [(files.read_file,), (files.write_file, "x")]:
        with pytest.raises(ValueError, match="binary"):
            method("a.bin", *rest)
        with pytest.raises(OSError, match="pipe, socket or device"):
            method("pipe", *rest)
    assert files.search_files("ABC").startswith("No lines")


def test_search_takes_plain_text_and_bounds_its_output(files, root):
    files.write_file(".git/config", "(a+)+$")
    files.write_file("long", "a" * 39_998 + "(a+)+$" + "a" * 50_000)
    files.write_file("many", "hit\n" * 500)
    assert re.fullmatch(r"long:1: …a+\(a\+\)\+\$a{1,200}…", files.search_files("(a+)+$"))
    assert "first 100" in files.search_files("hit").splitlines()[100]


def test_writes_keep_modes_and_links_and_honour_the_umask(files, root):
    before = os.umask(0o027)
    try:
        files.write_file("new/deep/a", "x")
    finally:
        os.umask(before)
    target = root / "new/deep/a"
    assert target.stat().st_mode & 0o777 == 0o640
    target.chmod(0o755)
    (root / "link").symlink_to(target)
    files.edit_file("link", "x", "y")
    assert ((root / "link").is_symlink(), target.stat().st_mode & 0o777) == (True, 0o755)
    target.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        files.write_file("link", "z")
    assert target.read_text() == "y"


@pytest.mark.parametrize("path", ["sub/notes.txt", "new/deep/a"])
def test_a_write_that_fails_half_way_leaves_everything_as_it_was(files, root, path):
    before, limits = sorted(root.rglob("*")), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            files.write_file(path, "x" * 5000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(root.rglob("*")) == before
    assert files.read_file("sub/notes.txt") == "one\ntwo\nthree\n"
