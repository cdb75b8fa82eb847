"""Serves a client's reads of a conversation, and takes in the parts of its imports."""

import sqlalchemy as sa
from pydantic_core import to_json
from temporalio import activity

from outlast.activities.services import Activities
from outlast.activities.slow import slow
from outlast.contracts.conversations import KEEP_UPLOAD, READ_PAGE, ChatMessage, Page, PageRequest, Upload
from outlast.contracts.names import RunName
from outlast.contracts.transcript import Prompt, Reply, ToolCall, ToolResult
from outlast.policy.tokens import clip
from outlast.runs.previews import shortened
from outlast.secrets.redaction import redact_model
from outlast.store import conversations
from outlast.store.sessions import StoredEntry

PAGE_MESSAGES = 500
PAGE_BYTES = 400_000
MAX_MESSAGE_BYTES = 1_200_000
"""A message over `PAGE_BYTES` has a page to itself. This is room for the longest prompt."""


class Conversations(Activities):
    @activity.defn(name=READ_PAGE.name)
    async def read_page(self, request: PageRequest) -> Page:
        def work(db: sa.Connection) -> Page:
            found: list[ChatMessage] = []
            size = 0
            for entry, run in conversations.said_before(db, request.session, request.tenant, request.before):
                if message := _message(entry, run):
                    size += len(to_json(message))
                    if len(found) == min(request.limit, PAGE_MESSAGES) or (found and size > PAGE_BYTES):
                        return Page(messages=tuple(found), has_more=True)
                    found.append(message)
            return Page(messages=tuple(found))

        return await self.store.database.read(work)

    @activity.defn(name=KEEP_UPLOAD.name)
    async def keep_upload(self, upload: Upload) -> bool:
        slow()
        await self.services.config()  # which makes its keys known to redaction
        clean = upload.but(messages=tuple(map(redact_model, upload.messages)))
        await self.store.database.write(conversations.uploading(clean))
        return True


def _message(entry: StoredEntry, run: RunName | None) -> ChatMessage | None:
    blank = ChatMessage(position=entry.position, role="user", text="", run=run and str(run), at=entry.at)
    match body := entry.body:
        case Prompt():
            message = blank.but(text=body.text, images=len(body.images))
        case Reply() if body.calls or body.text.strip():
            calls = tuple(
                ToolCall(id=each.id, name=each.name, arguments=each.arguments) for each in body.calls
            )
            message = blank.but(role="assistant", text=body.text, calls=calls)
        case ToolResult():
            message = blank.but(
                role="tool",
                text=body.text,
                call_id=body.call_id,
                is_error=body.is_error,
                images=len(body.images),
            )
        case _:
            return None
    return message if len(to_json(message)) <= MAX_MESSAGE_BYTES else _cut(message)


def _cut(message: ChatMessage) -> ChatMessage:
    half = MAX_MESSAGE_BYTES // 2 // 7  # JSON takes up to six bytes for a character
    calls = [
        each.but(arguments=shortened(each.arguments, half // len(message.calls))) for each in message.calls
    ]
    return message.but(text=clip(message.text, half), calls=tuple(calls), is_cut=True)
