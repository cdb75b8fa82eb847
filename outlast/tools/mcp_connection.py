"""One connection to one MCP server, from its start to its end. It is never reopened."""

import asyncio
import contextvars
import logging
import os
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Literal

import anyio
import httpx2
import mcp_types as types
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from pydantic import ValidationError

from outlast.config import McpServer
from outlast.content import images
from outlast.contracts.request import Image
from outlast.errors import ConfigError, InvalidRequest
from outlast.network.environment import proxy_for
from outlast.secrets.redaction import redact, remember
from outlast.tools.contract import ToolError, ToolOutput
from outlast.tools.mcp_messages import lenient

PROBE_TIMEOUT_S = 10
CONNECT_TIMEOUT_S = 30
RESTART_DELAYS_S = (0.5, 1, 2)
"""After a start that failed, as when the server's database is not up yet."""
MAX_EVENT_BYTES = 64 * 2**20
"""The SDK's own limit of 1 MiB is less than one screenshot."""

_CHECK_FIRST = "Check whether the call took effect before you repeat it."
# The SDK words these as errors from the server, but the server may well have run the call.
_UNREADABLE = re.compile("Unexpected content type|SSE stream failed|Server returned an error response")

log = logging.getLogger(__name__)


class Connection:
    def __init__(
        self, name: str, settings: McpServer, environment: Mapping[str, str], start_timeout_s: float
    ) -> None:
        self.name = name
        self.settings = settings
        self.environment = environment
        self.tools: list[types.Tool] = []
        """By name, since they begin the prompt that providers cache and a server's order may change."""
        self.retired = False
        """It takes no new calls, and closes when those in flight have ended."""
        self._values = {variable: self._value_of(variable) for variable in settings.variables}
        self._client: Client
        self._in_flight: list[anyio.CancelScope] = []
        self._settled = asyncio.Event()
        self._problem: str | None = "it was stopped"
        self._lifetime = anyio.CancelScope(deadline=anyio.current_time() + start_timeout_s)
        # The SDK's client must be entered and left by one task, which outlives any single call.
        self._task = asyncio.create_task(self._hold_open(start_timeout_s), context=contextvars.Context())

    @property
    def closed(self) -> bool:
        return self._task.done()

    @property
    def is_up(self) -> bool:
        return self._settled.is_set() and not self.retired

    async def started(self) -> None:
        await self._settled.wait()
        if self._problem:
            check = "its `url` and credentials" if self.settings.url else "its `command` and the worker's log"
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
        except (MCPError, TimeoutError, ValidationError):
            self.retire()
        return not self.retired

    async def call(self, tool: str, arguments: dict[str, Any]) -> ToolOutput:
        problem = "it is no valid message"
        try:
            with self._kept_open():
                result = await self._client.call_tool(tool, arguments)
                return await asyncio.to_thread(_output_of, result)
        except ConnectionClosedError:
            self.retire()
            raise ToolError(
                f"The MCP server {self.name!r} stopped before it answered, so the outcome is unknown. "
                + _CHECK_FIRST
            ) from None
        except MCPError as error:
            if error.code != types.PARSE_ERROR and not _UNREADABLE.match(error.message):
                raise ToolError(f"The MCP server {self.name!r} answered with an error: {error}") from None
            problem = error.message.partition("\n")[0][:200]
        except ValidationError:
            pass
        raise ToolError(
            f"The call reached the MCP server {self.name!r} and may have run, but its result could not be "
            f"read ({problem}), so the outcome is unknown. {_CHECK_FIRST}"
        )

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
        self._in_flight.append(scope := anyio.CancelScope())
        try:
            with scope:
                yield
        finally:
            self._in_flight.remove(scope)
            if self.retired:
                self.retire()

    async def _on_message(self, message: object) -> None:
        """The SDK drops a malformed answer, and its call would wait for `timeouts.tool`."""
        if isinstance(message, ValidationError) and len(self._in_flight) == 1:
            line = str(message.errors()[0]["input"])[:200]
            if re.match(r"""\{\s*["'](jsonrpc|id|result)["']""", line) and "method" not in line:
                self._in_flight[0].cancel()

    async def _hold_open(self, start_timeout_s: float) -> None:
        try:
            with self._lifetime:
                for delay in (0, *RESTART_DELAYS_S):
                    await anyio.sleep(delay)
                    if await self._serve() == "over":
                        break
            if self._problem and self._lifetime.cancel_called and not self.retired:
                self._problem = f"it gave no answer within {start_timeout_s:g} s"
        finally:
            self.retired = True
            self._settled.set()

    async def _serve(self) -> Literal["over", "try again"]:
        try:
            async with self._make_client() as self._client:
                await self._list_tools()
                self._lifetime.deadline = float("inf")
                self._problem = None
                self._settled.set()
                if not self.retired:
                    await anyio.sleep_forever()
        except Exception as error:
            log.warning("MCP server %s: %s", self.name, _cause(error))
            self._problem = self._problem and _cause(error)
            if self._problem and not isinstance(error, FileNotFoundError | PermissionError):
                return "try again"
        return "over"

    async def _list_tools(self) -> None:
        tools: dict[str, types.Tool] = {}
        cursor: str | None = None
        seen: set[str | None] = set()
        while cursor not in seen:
            seen.add(cursor)
            page = await self._client.list_tools(cursor=cursor)
            tools |= {tool.name: tool for tool in page.tools}
            cursor = page.next_cursor or None
        self.tools = [tools[name] for name in sorted(tools)]

    def _make_client(self) -> Client:
        server: Any
        if self.settings.command:
            program, *arguments = self.settings.command
            granted = {variable: self._values[variable] for variable in self.settings.env}
            server = StdioServerParameters(
                command=program, args=arguments, env={**self.environment, **granted}
            )
        else:
            server = self._over_http()
        return Client(
            server,
            cache=None,
            validate_tool_results=False,
            middleware=[lenient],
            message_handler=self._on_message,
        )

    @asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Any]:
        settings = self.settings
        headers = httpx2.Headers({name: self._values[each.env] for name, each in settings.headers.items()})
        if settings.token_env:
            headers["authorization"] = f"Bearer {self._values[settings.token_env]}"
        # No limit on reading: each call has its `timeouts.tool`.
        timeout = httpx2.Timeout(CONNECT_TIMEOUT_S, read=None)
        url = str(settings.url)
        # Only HTTPS needs the certificates that the environment may name.
        transport = httpx2.AsyncHTTPTransport(proxy=proxy_for(url), trust_env=url.startswith("https:"))
        async with (
            httpx2.AsyncClient(
                headers=headers, timeout=timeout, transport=transport, trust_env=False
            ) as http,
            streamable_http_client(
                url,
                http_client=http,
                max_sse_event_size=MAX_EVENT_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    def _value_of(self, variable: str) -> str:
        if not (value := os.environ.get(variable, "")):
            raise ConfigError(f"The MCP server {self.name!r} needs {variable}. Set it for the worker.")
        if variable not in self.settings.header_variables:
            return value
        if not re.fullmatch(r"[!-~][ -~]*", value := value.strip()):
            raise ConfigError(f"{variable} is blank, or holds a character that no header can. Copy it again.")
        remember(value.rpartition(" ")[2])  # without a scheme, such as "Bearer"
        return value


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return redact(str(error) or type(error).__name__).rstrip(".")


def _output_of(result: types.CallToolResult) -> ToolOutput:
    parts = [
        _image(block.data) if isinstance(block, types.ImageContent) else block.text
        for block in result.content
        if isinstance(block, types.ImageContent | types.TextContent)
    ]
    text = "\n".join(part for part in parts if isinstance(part, str))
    return ToolOutput(
        text, tuple(part for part in parts if isinstance(part, Image)), is_error=result.is_error
    )


def _image(data: str) -> str | Image:
    try:
        return images.checked(Image(media_type="", data=data))
    except InvalidRequest as error:
        return f"[An image is left out. {error}]"
