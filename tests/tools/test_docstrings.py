"""Descriptions from docstrings."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolhand import Function


def documented(text):
    def move(source, *files: str, **flags: bool):
        return source

    move.__doc__ = text
    return Function(move)


GOOGLE = """Move files.

    Args:
        source (str): From where:
            a folder.

        *files: Which.

    Keyword Args:
        **flags: How.

    Cannot be undone.
    """
NUMPY = """
    Move files.

    Parameters
    ----------
    source : str, optional
        From where:
        a folder.
    \\*files
        Which.

    Other Parameters
    ----------------
    **flags : dict
        How.

    Notes
    -----
    Cannot be undone.
    """
SPHINX = """Move files.

    :param source: From where:
        a folder.
    :type source: str
    :param tuple of str files: Which.
    :keyword flags: How.

    Cannot be undone.
    """


@pytest.mark.parametrize("text", [GOOGLE, NUMPY, SPHINX])
def test_each_style_describes_the_parameters_and_keeps_the_other_prose(text):
    tool = documented(text)
    assert tool.description.replace("Notes\n-----\n", "") == "Move files.\n\nCannot be undone."
    assert tool.parameters["properties"]["source"] == {"type": "string", "description": "From where: a folder."}
    assert tool.parameters["properties"]["files"]["description"] == "Which."
    assert tool.parameters["additionalProperties"]["description"] == "How."


@pytest.mark.parametrize(
    "text",
    [
        "Args:\n        source: Here.\n    ",
        "Move.\n    Arguments:\n      source: Here.",
        "Move.\n\n    Args:\n    source: Here.\n\n    Returns:\n    Nothing.",
        "Move.\n\n    Parameters:\n    - source: Here.\n    - files: There.",
        "Move.\n\n    Parameters\n    ----------\n    files, source\n        Here.",
    ],
)
def test_loosely_written_sections_are_read_too(text):
    assert documented(text).parameters["properties"]["source"]["description"] == "Here."


def test_a_section_that_cannot_be_parsed_stays_in_the_description():
    assert "the folder to empty" in documented("Move.\n\nArgs:\n    source - the folder to empty").description


def test_a_method_inherits_its_docstring():
    class Parent:
        def go(self):
            """Go."""

    class Child(Parent):
        def go(self): ...

    assert Function(Child().go).description == "Go."


PIECES = ["Args:", "Parameters", "-----", ":param ", ":type ", "source", ":", " ", "    ", "\n", "\n", "(", ")", ","]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30))
def test_no_docstring_keeps_a_function_from_being_a_tool(pieces):
    assert documented("Move.\n" + "".join(pieces)).description.startswith("Move.")
