"""A program's answers to pending calls, as journal entries."""

from __future__ import annotations

from collections.abc import Awaitable, Iterable, Mapping
from copy import deepcopy
from typing import Any

from toolhand.drivers.plan import Approve
from toolhand.effects import Await, Blocking, Flow
from toolhand.engine.journal import Decided
from toolhand.errors import UsageError
from toolhand.result import Pending
from toolhand.tools.results import render

Ids = str | Pending | Iterable[str | Pending]


def read_answers(approve: Ids, deny: Ids, results: Mapping[str, Any] | None) -> tuple[Decided, ...]:
    from toolhand.stores.rows import copy_if_plain

    answers = [Decided(id, "approve") for id in _ids(approve)] + [Decided(id, "deny") for id in _ids(deny)]
    if not isinstance(results, Mapping | None):
        raise UsageError("results is a dict from a pending call's id to its result.")
    for id, value in (results or {}).items():
        text = render(value)[0]
        answers.append(Decided(_ids([id])[0], "result", text, (copy_if_plain(value) or (text,))[0]))
    if len({answer.id for answer in answers}) < len(answers):
        raise UsageError("A call is in more than one of approve, deny and results. Give each one answer.")
    return tuple(answers)


def _ids(given: Ids | None) -> list[str]:
    items = given if isinstance(given, Iterable) and not isinstance(given, str) else [] if given is None else [given]
    ids = [item.id if isinstance(item, Pending) else item for item in items]
    if not all(isinstance(id, str) for id in ids):
        raise UsageError("Name pending calls by their ids, as in approve=[each.id for each in result.pending].")
    return list(dict.fromkeys(ids))


def consult(approve: Approve, pending: Pending) -> Flow[Decided]:
    """The callback may wait for a person, so under the async API a plain one runs off the loop."""
    answer = yield Blocking(lambda: approve(deepcopy(pending)))
    if isinstance(answer, Awaitable):
        answer = yield Await(answer)
    if not isinstance(answer, bool | None):  # "no" is true in Python
        raise UsageError(f"approve must return True or False, not {answer!r}. The call was not run.")
    return Decided(pending.id, "approve" if answer else "deny")
