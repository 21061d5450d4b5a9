"""The outside collection of awkward signatures, when it lies beside the checkout."""

import asyncio
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from toolhand.errors import ArgumentError
from toolhand.tools.function import Function

SOURCE = Path(__file__).parents[3] / "shared" / "signatures.py"


@pytest.mark.skipif(not SOURCE.exists(), reason="needs ../shared/signatures.py")
def test_every_shared_signature_is_run_described_or_refused(monkeypatch):
    monkeypatch.syspath_prepend(SOURCE.parent)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    import signatures

    tools = {name: Function(target) for name, target, _, _ in signatures.CASES}
    for name, _, arguments, expected in signatures.CASES:
        Draft202012Validator.check_schema(tools[name].parameters)
        Draft202012Validator(tools[name].parameters).validate(arguments)
        assert tools[name].call(arguments) == expected, name
        assert asyncio.run(tools[name].acall(arguments)) == expected, name
    for name, text in signatures.DESCRIBED.items():
        assert tools[name].parameters["properties"]["city"]["description"] == text
    for name, arguments in signatures.REFUSED:
        with pytest.raises(ArgumentError):
            tools[name].bind(arguments)
