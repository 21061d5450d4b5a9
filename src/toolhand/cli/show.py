"""`toolhand show`: a store's conversations, or one transcript."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TextIO

import click

from toolhand.cli.command import Command
from toolhand.cli.options import json_option, store_option
from toolhand.errors import UsageError

if TYPE_CHECKING:
    from toolhand.stores import Store
    from toolhand.stores.journal import Journal


@click.command(cls=Command)
@click.argument("conversation", required=False)
@store_option
@click.option("--limit", metavar="N", type=click.IntRange(min=1), help="List only the latest N.")
@click.option("--delete", is_flag=True, help="Delete the conversation.")
@json_option
@click.pass_obj
def show(
    stdout: TextIO, conversation: str | None, store: str | None, limit: int | None, delete: bool, as_json: bool
) -> None:
    """List a store's conversations, or print one.

    A transcript has every step, also the failed tries that the model no longer sees.
    """
    from toolhand.cli.report import write_json
    from toolhand.terminal import print_step, visible
    from toolhand.tools.results import to_plain

    if conversation is None:
        if delete:
            raise UsageError("--delete needs a conversation's id. `toolhand show` lists them.")
        summaries = _open(store).summaries(limit)
        if as_json:
            return write_json(stdout, to_plain(summaries))
        width = max((len(each.id) for each in summaries), default=0)
        for each in summaries:
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(each.updated))
            stdout.write(visible(f"{each.id:{width}}  {each.status:6}  {when}  {' '.join(each.title.split())[:60]}\n"))
        return None
    journal = find(store, conversation)
    if delete:
        return journal.clear()
    if as_json:
        steps = [{"step": label, "text": text} for label, text in _steps(journal)]
        about = {"pending": journal.pending(), "messages": _messages(journal), "steps": steps}
        return write_json(stdout, to_plain({"id": journal.id, "status": journal.summary(0).status, **about}))
    for label, text in _steps(journal):
        print_step(stdout, "", label, text)
    return None


def find(store: str | None, id: str) -> Journal:
    from toolhand.stores.shelf import Shelf

    journal = Shelf(_open(store)).open(id)
    journal.refresh()
    if not journal.entries:
        raise UsageError(f"The store has no conversation {id!r}. `toolhand show` lists those that it has.")
    return journal


def _open(store: str | None) -> Store:
    from toolhand.stores import open_store

    if not store:
        raise UsageError("Name the store: add --store agent.db, or set TOOLHAND_STORE.")
    return open_store(store, create=False)


def _messages(journal: Journal) -> list[dict[str, Any]]:
    """The model's view, without images' bytes or vendors' own records."""
    messages = []
    for message in [*journal.state.system, *journal.state.view]:
        fields: dict[str, Any] = {"role": message.role, "content": message.content}
        fields |= {name: getattr(message, name) for name in ("call_id", "name", "status") if hasattr(message, name)}
        if calls := getattr(message, "calls", ()):
            fields["calls"] = [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in calls]
        messages.append(fields)
    return messages


def _steps(journal: Journal) -> Iterator[tuple[str, str]]:
    from toolhand.cli.running import spell
    from toolhand.engine.journal import Decided, Ended, History, Late, Stepped
    from toolhand.messages import Assistant, System, ToolResult, User

    entries = [part for each in journal.entries for part in (each.messages if isinstance(each, History) else [each])]
    for entry in entries:
        match entry:
            case System():
                yield "system", entry.content
            case User():
                yield "discard" if entry.correction else "prompt", entry.content + " [image]" * len(entry.images)
            case Assistant():
                if entry.content:
                    yield "says" if entry.calls or entry.finish != "stop" else "answer", entry.content
                yield from (("call", spell(call)) for call in entry.calls)
            case Stepped(call=call):
                yield "call", spell(call)
            case ToolResult():
                yield "result" if entry.status == "ok" else "error", f"{entry.name}: {entry.content}"
            case Late(result=result):
                yield "late", f"{result.name}: {result.content}"
            case Decided():
                yield "decided", f"{entry.id}: {entry.verdict}"
            case Ended(answered=False):
                yield "failed", "The run ended with no answer."
    for pending in journal.pending():
        yield "paused", f"{pending.id} ({pending.reason}): {spell(pending)}"
