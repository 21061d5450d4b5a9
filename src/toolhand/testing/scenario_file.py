"""Scenarios in a TOML file, with the line of each mistake."""

from __future__ import annotations

import json
import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from toolhand.errors import UsageError
from toolhand.testing.notation import spell_call
from toolhand.testing.scenario import Mistake, Scenario, nearest
from toolhand.tools.results import encodable, to_plain

_FIELDS = [field for field in Scenario.__struct_fields__ if field not in ("check", "places")]
_HEADER = re.compile(r"""(?m)^[ \t]*\[\[[ \t]*["']?scenario["']?[ \t]*\]\][ \t]*(?:#.*)?$""")
_HINTS = {
    "\u2018\u201c\u201e": "Use straight quotes around text.",
    "\xa0": "The line has a no-break space. Use a plain one.",
    "\\": "Write a backslash twice, or put the text in single quotes.",
}
_FORM = 'Start each scenario with a line [[scenario]], and then prompt = "...".'


def read_scenarios(path: str | os.PathLike[str]) -> list[Scenario]:
    """The `[[scenario]]` tables of a TOML file."""
    text = _text(Path(path))
    lines = text.split("\n")
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        found = re.fullmatch(r"(?s)(.*) \(at (?:line (\d+).*|end of document)\)", str(error))
        words, line = (found[1], found[2]) if found else (str(error), None)
        number = int(line or text.rstrip().count("\n") + 1)
        hints = [hint for signs, hint in _HINTS.items() if set(signs) & set(lines[number - 1])]
        raise UsageError(" ".join([f"{path}, line {number}: not TOML. {words}.", *hints])) from None
    except (ValueError, RecursionError):
        raise UsageError(f"{path} has a number that is too long, or values that are nested too deeply.") from None
    for key, tables in document.items():
        if key != "scenario" or not (isinstance(tables, list) and all(isinstance(each, dict) for each in tables)):
            raise UsageError(
                f"{path}, line {_line_of(key, lines, 1, len(lines))}: {key!r} does not belong here. {_FORM}"
            )
    if not (tables := document.get("scenario")):
        raise UsageError(f"{path} has no scenarios. {_FORM}")
    starts = _starts(text) or [1] * len(tables)
    return [
        _scenario(table, {key: f"{path}, line {_line_of(key, lines, start, end)}" for key in ("prompt", *table)})
        for table, start, end in zip(tables, starts, [*starts[1:], len(lines)], strict=True)
    ]


def _text(path: Path) -> str:
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise UsageError(f"Could not read the scenarios in {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from None
    return re.sub(r"\r+\n?", "\n", text)


def _starts(text: str) -> list[int]:
    """Each scenario's first line. `tomllib` keeps none, so it reads a copy in which each header is told its own."""
    marked = [f"{line}\n__line__ = {n}" if _HEADER.match(line) else line for n, line in enumerate(text.split("\n"), 1)]
    try:
        return [table["__line__"] for table in tomllib.loads("\n".join(marked))["scenario"]]
    except (KeyError, tomllib.TOMLDecodeError):  # they are written inline
        return []


def _line_of(key: str, lines: list[str], start: int, end: int) -> int:
    pattern = re.compile(rf"""\s*(?:\[+\s*(?:scenario\.)?)?["']?{re.escape(key)}["']?\s*[=.\]]""")
    return next((number for number in range(start, end + 1) if pattern.match(lines[number - 1])), start)


def _scenario(table: dict[str, Any], places: dict[str, str]) -> Scenario:
    for key in table:
        if key not in _FIELDS:
            raise UsageError(f"{places[key]}: a scenario has no field {key!r}. {nearest(key, _FIELDS)}")
    if "prompt" not in table:
        raise UsageError(f'{places["prompt"]}: this scenario has no prompt. Add prompt = "...".')
    try:
        return replace(Scenario(**table), places=places)
    except Mistake as error:
        raise UsageError(f"{places[error.field]}: {error}") from None


def write_scenarios(path: str | os.PathLike[str], scenarios: Iterable[Scenario]) -> None:
    """Write a new file that `read_scenarios` reads. One that exists is never replaced."""
    text = "\n".join(map(_table, scenarios))
    try:
        with open(path, "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(
            f"Could not write {path}: {error.strerror}. Name a new file in a folder that exists."
        ) from None


def _table(scenario: Scenario) -> str:
    if scenario.check:
        raise scenario.mistake("check", "a function cannot be written to a file.")
    fields = {field: getattr(scenario, field) for field in _FIELDS}
    fields["calls"] = None if scenario.calls is None else [*map(spell_call, scenario.expected_calls)]
    blank, lines = Scenario("-"), ["[[scenario]]"]
    for field, value in fields.items():
        if field == "prompt" or (value is not UNSET if field == "output" else value != getattr(blank, field)):
            try:
                lines.append(f"{field} = {_toml(to_plain(value))}")
            except TypeError:
                raise scenario.mistake(field, "TOML has no way to write None.") from None
    return "\n".join([*lines, ""])


def _toml(value: Any) -> str:
    if value is None:
        raise TypeError
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_toml(key)} = {_toml(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return encodable(json.dumps(value, ensure_ascii=False)).replace("\x7f", r"\u007f")
