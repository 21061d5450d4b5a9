"""Keeping a journal of any size in Temporal alone, and reading it back.

What is too large for a run's history is cut into parts, each the argument of a workflow of its own. That stays open
for as long as the run does, so a namespace's retention cannot take it from a run that waits for weeks.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterable
from datetime import timedelta

from msgspec.json import decode
from temporalio import workflow
from temporalio.client import Client, WorkflowQueryFailedError
from temporalio.service import RPCError, RPCStatusCode

from toolhand.engine.journal import Entry
from toolhand.stores import rows
from toolhand.temporal.records import Item, Page, skeleton
from toolhand.tools.results import dumps

INLINE = 64 * 1024  # of whole entries, in one payload
PART = 500 * 1024  # Temporal warns of a payload from 512 KiB
DAY = timedelta(days=1)
_NO_WORKER = (RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED, RPCStatusCode.FAILED_PRECONDITION)


@workflow.defn(name="toolhand.part", sandboxed=False)
class Part:
    @workflow.run
    async def run(self, data: bytes, owner: str) -> None:
        while await workflow.execute_activity("toolhand.is_open", owner, start_to_close_timeout=timedelta(minutes=1)):
            await workflow.sleep(DAY)


async def put(client: Client, owner: str, queue: str, data: bytes) -> tuple[str, ...]:
    ids = {start: f"{owner}/part-{os.urandom(8).hex()}" for start in range(0, len(data), PART)}
    for start, id in ids.items():
        args = [data[start : start + PART], owner]
        await client.start_workflow(Part.run, args=args, id=id, task_queue=queue, start_delay=DAY)
    return tuple(ids.values())


async def get(client: Client, parts: tuple[str, ...]) -> bytes:
    pieces = []
    for id in parts:
        event = await anext(client.get_workflow_handle(id).fetch_history_events(page_size=1))
        payloads = event.workflow_execution_started_event_attributes.input.payloads
        pieces.append((await client.data_converter.decode(payloads[:1]))[0])
    return b"".join(pieces)


async def pack(client: Client, owner: str, queue: str, entries: Iterable[Entry], room: int = INLINE) -> list[Item]:
    items = []
    for entry in entries:
        if (bare := skeleton(entry)) == entry:
            items.append(Item(entry))
        elif len(row := rows.encode(entry)) <= room:
            room -= len(row)
            items.append(Item(bare, entry))
        else:
            items.append(Item(bare, parts=await put(client, owner, queue, row)))
    return items


async def unpack(client: Client, item: Item) -> Entry:
    return rows.decode(await get(client, item.parts)) if item.parts else item.whole or item.entry


async def fetch(client: Client, id: str, start: int) -> Page:
    """Ask a run for its journal from item `start` on. A worker answers, so this waits until there is one."""
    handle = client.get_workflow_handle(id)
    while True:
        try:
            return decode(await handle.query("page", start, rpc_timeout=timedelta(seconds=15)), type=Page)
        except (RPCError, WorkflowQueryFailedError) as error:
            if isinstance(error, RPCError) and error.status not in _NO_WORKER:
                raise
            await handle.describe(rpc_timeout=timedelta(seconds=5))  # raises if it is the server that is gone
            await asyncio.sleep(0.5)


async def read(client: Client, id: str, start: int, page: Page | None = None) -> tuple[list[Item], bool]:
    """All items from number `start` on, and whether the run is paused after them. `page` must begin at `start`."""
    items: list[Item] = []
    while True:
        page = page or await fetch(client, id, start + len(items))
        for sealed in page.sealed:
            if (missing := sealed.end - start - len(items)) > 0:
                items += decode(await get(client, sealed.parts), type=list[Item])[-missing:]
        items += page.items
        if not page.more:
            return items, page.paused
        page = None


def first(items: Iterable[Item], room: int) -> list[Item]:
    """As many of the first items as fit in `room` bytes."""
    taken = []
    for item in items:
        if (room := room - len(dumps(item))) < 0:
            break
        taken.append(item)
    return taken
