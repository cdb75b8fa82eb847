"""Reads and imports a session's messages, through a worker. Each page or part has a workflow of its own."""

import asyncio
import uuid
from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import temporalio.client
from pydantic_core import PydanticSerializationError, to_json

from outlast.client.chat_format import mistake_at, read_conversation
from outlast.client.outages import asking
from outlast.client.outcomes import answer_of
from outlast.contracts.conversations import UPLOAD_PREFIX, ChatMessage, Page, PageRequest, Upload
from outlast.contracts.launch import WORKFLOW_TASK_TIMEOUT, in_utf8, priority
from outlast.contracts.request import MAX_REQUEST_BYTES
from outlast.contracts.transcript import Message

WORKER_PATIENCE = timedelta(seconds=60)
PART_BYTES = 400_000
MAX_IMPORT_BYTES = 64 * 2**20


async def read_messages(
    temporal: temporalio.client.Client, task_queue: str, wanted: PageRequest
) -> list[ChatMessage]:
    found: list[ChatMessage] = []
    while len(found) < wanted.limit:
        rest = wanted.but(
            limit=wanted.limit - len(found), before=found[-1].position if found else wanted.before
        )
        page = Page.model_validate(await _through_a_worker(temporal, task_queue, "SessionRead", "read", rest))
        found += page.messages
        if not page.has_more:
            break
    return found[::-1]


async def upload(
    temporal: temporalio.client.Client,
    task_queue: str,
    session: str,
    tenant: str | None,
    messages: Iterable[Any],
) -> str | None:
    """Checks the messages, and puts them into the store. Returns the upload's id, unless there are none."""
    parts = await asyncio.to_thread(lambda: _in_parts(read_conversation(messages)))
    id, after = UPLOAD_PREFIX + uuid.uuid4().hex, 0
    for part in parts:
        sent = Upload(session=session, tenant=tenant, id=id, after=after, messages=tuple(part))
        await _through_a_worker(temporal, task_queue, "SessionUpload", "upload", sent)
        after += len(part)
    return id if parts else None


def _in_parts(messages: Sequence[Message]) -> list[list[Message]]:
    parts: list[list[Message]] = []
    total = room = 0
    for place, message in enumerate(messages):
        try:
            size = len(to_json(message))
        except PydanticSerializationError as error:
            raise mistake_at(place, f"JSON cannot hold it ({error})") from None
        if size > MAX_REQUEST_BYTES:
            raise mistake_at(
                place, f"it has {size:,} bytes, over the limit of {MAX_REQUEST_BYTES:,}; shorten it"
            )
        if (total := total + size) > MAX_IMPORT_BYTES:
            raise mistake_at(place, f"the import passes {MAX_IMPORT_BYTES:,} bytes here; split it")
        if size > room:
            parts.append([])
            room = PART_BYTES
        parts[-1].append(message)
        room -= size
    return parts


async def _through_a_worker(
    temporal: temporalio.client.Client,
    task_queue: str,
    workflow: str,
    prefix: str,
    input: PageRequest | Upload,
) -> Any:
    start = partial(
        temporal.start_workflow,
        workflow,
        in_utf8(input),
        id=f"{prefix}:{input.session}:{uuid.uuid4().hex[:12]}",
        task_queue=task_queue,
        task_timeout=WORKFLOW_TASK_TIMEOUT,
        execution_timeout=WORKER_PATIENCE,
        priority=priority("main", input.tenant),
    )
    return await answer_of(await asking(start))
