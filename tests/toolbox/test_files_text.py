"""Files reads text however it was saved, and changes only what it was asked to."""

import tempfile
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolhand import UsageError
from toolhand.toolbox import Files

NOTES = "Notes for the café\n\nJosé paid €12 – “thanks”.\nstatus: open\nLast line, naïve.\n"  # noqa: RUF001
UNICODE = [("utf-8", ""), *((codec, "\ufeff") for codec in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le"))]


@pytest.fixture
def saved(tmp_path):
    def save(data, **options):
        (tmp_path / "a").write_bytes(data)
        return Files(tmp_path, **options), (tmp_path / "a").read_bytes

    return save


@pytest.mark.parametrize("final", [True, False])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("codec", "mark"), [*UNICODE, ("cp1252", ""), ("utf-16-le", ""), ("utf-16-be", "")])
def test_a_file_keeps_the_manner_in_which_it_was_saved(saved, codec, mark, end, final):
    def form(text):
        return (text if final else text[:-1]).replace("\n", end)

    # Left to guess, chardet takes this text's "ï" in Windows-1252 for the "ď" of Windows-1250.
    files, data = saved((mark + form(NOTES)).encode(codec), legacy_encoding=codec if codec == "cp1252" else None)
    assert files.read_file("a") == form(NOTES)
    assert files.search_files("NAÏVE") == "a:5: Last line, naïve."
    files.edit_file("a", "open\nLast line, naïve.\n", "fermé\nnew\nThe end.\n")
    assert data() == (mark + form(NOTES.replace("open\nLast line, naïve", "fermé\nnew\nThe end"))).encode(codec)
    files.write_file("a", "One more\n" + NOTES)
    assert data() == (mark + form("One more\n" + NOTES)).encode(codec)


@pytest.mark.parametrize("codec", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("text", ["café\n", "Price: 5 €\n", "Müller;Köln\n", "£5", "El niño\n", "a+b +AGE- c", ""])
def test_short_files_are_read_as_they_were_written(saved, text, codec):
    assert saved(text.encode(codec))[0].read_file("a") == text


@pytest.mark.parametrize("start", ["hi\n", "hi\n" * 100_000], ids=["short", "long"])
def test_a_file_that_is_ascii_so_far_takes_any_text_as_utf8(saved, start):
    files, data = saved(f"{start}end".encode())
    files.edit_file("a", "end", "日本 é")
    assert data() == f"{start}日本 é".encode()
    assert files.read_file("a", start.count("\n") + 1) == "日本 é"


def test_text_that_the_encoding_cannot_hold_is_refused(saved):
    files, data = saved(NOTES.encode("cp1252"))
    for change in (lambda: files.edit_file("a", "open", "日本"), lambda: files.write_file("a", "日本")):
        with pytest.raises(ValueError, match="cannot hold '日'"):
            change()
    assert data() == NOTES.encode("cp1252")
    files.edit_file("a", "open", "ferme\u0301")
    assert data() == NOTES.replace("open", "fermé").encode("cp1252")


@pytest.mark.parametrize(("stored", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_old_text_matches_in_either_normal_form_and_context_keeps_its_own(saved, stored, typed):
    files, data = saved(unicodedata.normalize(stored, "café 1 한글 cafe\n").encode())
    files.edit_file("a", *(unicodedata.normalize(typed, f"café {n} 한글") for n in (1, 2)))
    files.edit_file("a", "cafe", "tea")
    assert data() == unicodedata.normalize(stored, "café 2 한글 tea\n").encode()


def test_untouched_lines_keep_their_own_ends(saved):
    files, data = saved(b"a\r\nb\nc\rd\r\ne\r\n")
    files.edit_file("a", "a\nb\nc\nd", "A\nb\nc\nD")
    assert data() == b"A\r\nb\nc\rD\r\ne\r\n"
    files.write_file("a", "x\nb\nc\ny\n")
    assert data() == b"x\r\nb\nc\ry\r\n"


def test_an_edit_needs_exactly_one_match(saved):
    files, data = saved(b"x = 1\n    total = 2\nx = 1\n")
    for old, words in [("x = 1", r"2 times \(line 1, 3\)"), ("total=2", "line 2: '    total = 2'"), ("", "empty")]:
        with pytest.raises(ValueError, match=words):
            files.edit_file("a", old, "y")
    assert data() == b"x = 1\n    total = 2\nx = 1\n"


@pytest.mark.parametrize(
    ("codec", "text"),
    [
        ("cp1251", "Привет, мир\n"),
        ("cp932", "日本語のテキストです\n"),
        ("iso8859-2", '<meta charset="iso-8859-2">gęślą'),
        ("utf-8", "\x1b[31mred\x1b[0m  \n \nno\xa0break 👍 한글\n\n\n"),
        ("utf-8", NOTES * 3 + "a\0b\n"),
    ],
)
def test_other_scripts_and_stray_control_characters_are_text(saved, codec, text):
    files, data = saved(text.encode(codec))
    assert files.read_file("a") == text
    files.write_file("a", "1" + text)
    assert data() == ("1" + text).encode(codec)


@pytest.mark.parametrize("codec", ["cp1252", "mac-roman"])
def test_a_legacy_encoding_settles_short_files_and_leaves_unicode_alone(tmp_path, codec):
    for each in (codec, "utf-8", "utf-16"):
        (tmp_path / "a").write_text("25°C ± 2", each)
        assert Files(tmp_path, legacy_encoding=codec).read_file("a") == "25°C ± 2"
    with pytest.raises(UsageError, match="legacy_encoding"):
        Files(tmp_path, legacy_encoding="ansi-ish")


def lf(text):
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")


texts = st.lists(st.sampled_from(["a", "b ", "é", "e\u0301", "e", "한", "😀", "\n", "\r\n", "\r"]), max_size=12).map(
    "".join
)


@given(texts, texts, texts, texts, st.sampled_from(UNICODE))
def test_an_edit_changes_only_its_match_and_writing_back_changes_nothing(before, old, new, after, form):
    codec, mark = form
    with tempfile.TemporaryDirectory() as root:
        files, path = Files(root), Path(root, "a")
        path.write_bytes(data := f"{mark}{before}<{old}>{after}".encode(codec))
        files.write_file("a", files.read_file("a"))
        assert path.read_bytes() == data
        files.edit_file("a", lf(f"<{old}>"), f"<{new}>")
        assert path.read_bytes().startswith(f"{mark}{before}<".encode(codec))
        assert path.read_bytes().endswith(f">{after}".encode(codec))
        assert lf(files.read_file("a")) == lf(f"{before}<{new}>{after}")


@given(st.binary(max_size=30).map(lambda data: bytes(byte | 0x20 for byte in data)))
def test_an_edit_keeps_the_other_bytes_whatever_the_encoding_is_taken_for(noise):
    with tempfile.TemporaryDirectory() as root:
        path = Path(root, "a")
        path.write_bytes(noise + b" \nOLD\n" + noise)
        try:
            Files(root).edit_file("a", "OLD", "NEW")
            word = b"NEW"
        except ValueError:
            word = b"OLD"
        assert path.read_bytes() == noise + b" \n" + word + b"\n" + noise


@pytest.mark.parametrize(
    "text", ["naïve", "café", "25°C ± 2", "£20", "½ cup", "a\xa0b", "Müller;Köln", "it\u2019s 5 €"]
)
def test_a_short_windows_file_is_read_right_or_said_to_be_in_doubt(saved, text):
    files, _ = saved(f"{text}\n".encode("cp1252"))
    shown = files.read_file("a")
    assert shown == f"{text}\n" or (text not in shown and "legacy_encoding" in shown)
