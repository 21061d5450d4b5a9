"""A run's calls as the program sees them, also those that ended in another process."""

from __future__ import annotations

from toolhand.engine.turn import Turn
from toolhand.messages import Call, ToolResult
from toolhand.result import Source
from toolhand.stores.journal import Journal
from toolhand.tools.toolset import Toolset


def sources_of(journal: Journal, tools: Toolset) -> list[Source]:
    """In call order: those that ran, and those that were malformed. A program that ended well is only its calls."""
    return [
        journal.sources.get(call.id) or recall(journal, tools, turn, call, result)
        for turn in journal.state.turns
        for call in turn.calls
        if (result := turn.results.get(call.id))
        and result.status not in ("skipped", "blocked", "denied")
        and not (result.status == "ok" and call.id in journal.state.programs)
    ]


def recall(journal: Journal, tools: Toolset, turn: Turn, call: Call, result: ToolResult) -> Source:
    """A call whose real object is not here has its stored value, or else the text that the model saw."""
    name = tools.functions[call.name].name if call.name in tools.functions else call.name
    if result.status != "ok":
        return Source(name, call.arguments, None, result.content, result.content)
    given = turn.verdicts.get(call.id)
    value = given.value if given and given.verdict == "result" else (journal.value(call.id) or (result.content,))[0]
    return Source(name, call.arguments, value, result.content)
