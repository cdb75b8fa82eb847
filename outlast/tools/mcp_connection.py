"""One connection to one MCP server, from its start to its end. It is never reopened."""

import asyncio
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import anyio
import mcp_types as types
from mcp import Client, StdioServerParameters
from mcp.client.oauth import BearerAuth
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from pydantic_core import to_json

from outlast.config import McpServer
from outlast.content import images
from outlast.contracts.request import Image
from outlast.errors import ConfigError, InvalidRequest
from outlast.secrets.redaction import redact, remember
from outlast.tools.contract import ToolError, ToolOutput

PROBE_TIMEOUT_S = 10

logger = logging.getLogger(__name__)


class Connection:
    def __init__(
        self, name: str, settings: McpServer, environment: Mapping[str, str], start_timeout_s: float
    ) -> None:
        self.name = name
        self.settings = settings
        self.environment = environment
        self.tools: list[types.Tool] = []
        self.retired = False
        """It takes no new calls, and closes when those in flight have ended."""
        self._client = self._make_client()
        self._in_flight = 0
        self._settled = asyncio.Event()
        self._problem: str | None = "it was stopped"
        self._lifetime = anyio.CancelScope(deadline=anyio.current_time() + start_timeout_s)
        # The SDK's client must be entered and left by one task, which outlives any single call.
        self._task = asyncio.create_task(self._hold_open(start_timeout_s))

    @property
    def closed(self) -> bool:
        return self._task.done()

    @property
    def is_up(self) -> bool:
        return self._settled.is_set() and not self.retired

    async def started(self) -> None:
        await self._settled.wait()
        if self._problem:
            check = "its `url` and `token_env`" if self.settings.url else "its `command` and the worker's log"
            raise ConfigError(f"The MCP server {self.name!r} did not start: {self._problem}. Check {check}.")

    async def answers(self) -> bool:
        """Asks for the list of tools, which every version of the protocol has, and which may have changed."""
        await self._settled.wait()
        if self.retired:
            return False
        try:
            # A server that does one thing at a time is not hung while it works on another call.
            async with asyncio.timeout(None if self._in_flight else PROBE_TIMEOUT_S):
                await self._list_tools()
        except (MCPError, TimeoutError):
            self.retire()
        return not self.retired

    async def call(self, tool: str, arguments: dict[str, Any]) -> ToolOutput:
        try:
            with self._kept_open():
                result = await self._client.call_tool(tool, arguments)
        except ConnectionClosedError:
            self.retire()
            raise ToolError(
                f"The MCP server {self.name!r} stopped before it answered, so the outcome is unknown. "
                "Check whether the call took effect before you repeat it."
            ) from None
        except MCPError as error:
            raise ToolError(f"The MCP server {self.name!r} answered with an error: {error}") from None
        return await asyncio.to_thread(_output_of, result)

    def retire(self) -> None:
        self.retired = True
        if not self._in_flight and self._settled.is_set():
            self._lifetime.cancel()

    async def aclose(self) -> None:
        self.retired = True
        self._lifetime.cancel()
        await self._task

    @contextmanager
    def _kept_open(self) -> Iterator[None]:
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1
            if self.retired:
                self.retire()

    async def _hold_open(self, start_timeout_s: float) -> None:
        try:
            with self._lifetime:
                async with self._client:
                    await self._list_tools()
                    self._lifetime.deadline = float("inf")
                    self._problem = None
                    self._settled.set()
                    if not self.retired:
                        await anyio.sleep_forever()
            if self._problem and not self.retired:
                self._problem = f"it gave no answer within {start_timeout_s:g} s"
        except Exception as error:
            logger.warning("MCP server %s: %s", self.name, _cause(error))
            self._problem = self._problem and _cause(error)
        finally:
            self.retired = True
            self._settled.set()

    async def _list_tools(self) -> None:
        page = await self._client.list_tools()
        tools = list(page.tools)
        while page.next_cursor:
            page = await self._client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        self.tools = tools

    def _make_client(self) -> Client:
        if self.settings.command:
            program, *arguments = self.settings.command
            granted = {variable: self._value_of(variable) for variable in self.settings.env}
            command = StdioServerParameters(
                command=program, args=arguments, env={**self.environment, **granted}
            )
            return Client(command, cache=None, validate_tool_results=False)
        auth = None
        if self.settings.token_env:
            remember(token := self._value_of(self.settings.token_env).strip())
            auth = BearerAuth(token)
        return Client(
            str(self.settings.url),
            auth=auth,
            cache=None,
            validate_tool_results=False,
            keep_open_on_network_error=True,
        )

    def _value_of(self, variable: str) -> str:
        if not os.environ.get(variable):
            raise ConfigError(f"The MCP server {self.name!r} needs {variable}. Set it for the worker.")
        return os.environ[variable]


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return redact(str(error) or type(error).__name__).rstrip(".")


def _output_of(result: types.CallToolResult) -> ToolOutput:
    parts = [_part_of(block) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    if not texts and result.structured_content is not None:
        texts = [to_json(result.structured_content).decode()]
    pictures = tuple(part for part in parts if isinstance(part, Image))
    return ToolOutput("\n".join(texts), pictures, is_error=result.is_error)


def _part_of(block: types.ContentBlock) -> str | Image:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ImageContent(data=data):
            return _image(data)
        case types.EmbeddedResource(resource=types.BlobResourceContents(blob=data, mime_type=str(kind))) if (
            kind.startswith("image/")
        ):
            return _image(data)
        case types.ResourceLink():
            return f"[A link to {block.name}: {block.uri}]"
        case _:
            return f"[Content of type {block.type} is left out: only text and images can be shown.]"


def _image(data: str) -> str | Image:
    try:
        return images.checked(Image(media_type="", data=data))
    except InvalidRequest as error:
        return f"[An image is left out. {error}]"
