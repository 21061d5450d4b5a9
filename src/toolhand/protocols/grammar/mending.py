"""Puts right the slips that small models make in a finished plan, where the request leaves no doubt.

They skip optional parameters or fill them at random, copy a default over a number that was asked for, and spread one
call over two.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from toolhand.messages import Json
from toolhand.models.request import Spec
from toolhand.protocols.grammar.gbnf import spell
from toolhand.protocols.grammar.parameters import ABSURD, Parameter, parameters
from toolhand.protocols.grammar.program import Line
from toolhand.protocols.grammar.scales import plain
from toolhand.protocols.grammar.wording import Amount, amounts, asks_twice, given, is_terse, listed, stems


def joined(lines: list[Line], tools: Mapping[str, Spec], request: str) -> list[Line]:
    """One call for two, if the second only adds arguments to the first, or they share out a list of the request's."""
    if len(lines) != 2 or asks_twice(request):
        return lines
    first, second = lines
    declared = parameters(tools[first.name])
    if (first.name, first.needs) != (second.name, second.needs) or second.arguments.keys() - declared.keys():
        return lines
    added = {key: value for key, value in second.arguments.items() if key not in first.arguments}
    changes = [(key, old, new) for key, old in first.arguments.items() if (new := second.arguments.get(key)) != old]
    match changes:
        case [] if first.arguments and not any(_names_another(declared[key], added[key], request) for key in added):
            return [second]
        case [(key, [str(one)], [str(other)])] if not added and listed(one, other, request):
            if declared[key].schema.get("maxItems") != 1:
                return [Line(first.name, first.arguments | {key: [one, other]}, first.needs)]
    return lines


def _names_another(parameter: Parameter, value: Any, request: str) -> bool:
    """Then the call that leaves this parameter out may be meant as well."""
    others = [parameter.schema.get("default"), *parameter.choices]
    return any(given(other, request) and not given(other, spell(value)) for other in others)


def skipped(line: Line, tool: Spec, request: str) -> Iterator[tuple[Parameter, Json]]:
    """The parameters that a line leaves out though the request speaks of them, each with the values that it may get."""
    asked = stems(request) - stems(f"{tool.name} {spell(line.arguments)}")
    for name, parameter in parameters(tool).items():
        if name in line.arguments or name in line.needs:
            continue
        if parameter.is_number:
            beside = [each for each in amounts(request) if each.near & parameter.words & asked]
            if sizes := [plain(each.size) for each in beside if parameter.takes(each)]:
                yield parameter, {"enum": sizes}
        elif parameter.words & asked or any(set() < stems(choice) <= asked for choice in parameter.choices):
            yield parameter, parameter.schema


def bears_out(parameter: Parameter, value: Any, line: Line, request: str) -> bool:
    """Whether the request gives this value to a parameter that `line` skipped."""
    if isinstance(value, bool):
        return parameter.words <= stems(request)
    return given(value, request) and not given(value, spell(list(line.arguments.values())))


def grounded(line: Line, tool: Spec, conversation: str) -> Line:
    """Without its made-up optional arguments, if no word or number of the conversation is left to imply them."""
    declared = parameters(tool)
    optional = {name for name in line.arguments if name in declared and not declared[name].required}
    settings = {name for name in optional if not isinstance(line.arguments[name], bool)}  # a switch is never quoted
    doubtful = {name for name in settings if not given(line.arguments[name], conversation)}
    if not doubtful or is_terse(conversation):
        return line
    kept = {name: value for name, value in line.arguments.items() if name not in doubtful}
    others = " ".join(declared[name].about for name in kept if name in declared)
    explained = f"{tool.name} {others} {spell(list(kept.values()))}"
    words = stems(conversation) - stems(explained).difference(*(declared[name].hints for name in doubtful))
    if words or not all(given(plain(each.size), explained) for each in amounts(conversation)):
        return line
    return Line(line.name, kept, line.needs)


def place_numbers(lines: Sequence[Line], tools: Mapping[str, Spec], request: str, conversation: str) -> None:
    """Give a number that no line uses to the parameter that its words name, if that holds a doubtful one."""
    stated = list(amounts(request))
    used = [each.size for line in lines for each in amounts(spell(line.arguments))]
    if not (spare := [each for each in stated if each.number and not any(map(each.is_, used))]):
        return
    doubtful: defaultdict[tuple[str, str], list[Line]] = defaultdict(list)
    declared = {line.name: parameters(tools[line.name]) for line in lines}
    for line in lines:
        numbers = {name: abs(value) for name, value in line.arguments.items() if type(value) in (int, float)}
        for name, value in numbers.items():
            if parameter := declared[line.name].get(name):
                copied = not given(value, conversation) and (parameter.suggests(value) or value > ABSURD)
                if copied or 0 < sum(each.is_(value) for each in stated) < list(numbers.values()).count(value):
                    doubtful[line.name, name].append(line)
    for (tool, name), slipped in doubtful.items():
        parameter = declared[tool][name]
        meant = [each for each in spare if _is_for(each, parameter, list(declared[tool].values()))]
        if len(meant) == len(slipped):
            for line, amount in zip(slipped, meant, strict=True):
                line.arguments[name] = plain(amount.size.copy_sign(Decimal(line.arguments[name])))


def _is_for(amount: Amount, parameter: Parameter, declared: list[Parameter]) -> bool:
    others = [len(each.words & amount.near) for each in declared if each.is_number and each is not parameter]
    return parameter.takes(amount) and max(others, default=0) < len(parameter.words & amount.near) + len(amount.unit)
