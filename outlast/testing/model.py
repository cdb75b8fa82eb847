"""A scripted model. It stands where the network would, and speaks Chat Completions."""

import itertools
import json
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any, get_args
from urllib.parse import quote

import httpx
from pydantic import BaseModel
from pydantic_core import to_json

from outlast.contracts.base import unknown
from outlast.contracts.calls import Diagnosis
from outlast.contracts.result import ProviderReason
from outlast.errors import OutlastError
from outlast.providers.base import ProviderError
from outlast.tools.contract import Tool
from outlast.tools.user_code import UserLoop

_ENDPOINT = "/chat/completions"
_CHARS_PER_TOKEN = 4


@dataclass(init=False)
class ScriptedCall:
    """The model calls a tool, as in `Call("refund", order="17")`."""

    name: str
    arguments: dict[str, Any]

    def __init__(self, tool: str | Tool, /, **arguments: Any) -> None:
        self.name, self.arguments = tool if isinstance(tool, str) else tool.spec.name, arguments


@dataclass(frozen=True)
class Fail:
    """The provider fails the request for this reason."""

    reason: ProviderReason
    message: str = "The script says so."
    retry_after: float | None = field(default=None, kw_only=True)
    """The seconds that the provider asks to wait."""

    def __post_init__(self) -> None:
        if self.reason not in get_args(ProviderReason):
            raise ValueError(f"Fail: {unknown('reason', self.reason, get_args(ProviderReason))}")


@dataclass(frozen=True)
class ModelRequest:
    """What the model was sent."""

    model: str
    """As "provider/model"."""
    key: str | None
    messages: list[dict[str, Any]]
    """In Chat Completions' form, with the system prompt first."""
    tools: list[str]
    """The names of those that it was offered."""
    body: dict[str, Any] = field(repr=False)

    @property
    def system(self) -> str:
        return "\n".join(self._said_by("system"))

    @property
    def prompt(self) -> str:
        """The last thing that the user said."""
        return self._said_by("user")[-1]

    @property
    def results(self) -> list[str]:
        """Of all the conversation's tool calls, oldest first."""
        return self._said_by("tool")

    def _said_by(self, role: str) -> list[str]:
        contents = (each["content"] for each in self.messages if each["role"] == role)
        return [
            each if isinstance(each, str) else "\n".join(part["text"] for part in each if "text" in part)
            for each in contents
        ]


# Of `object`, since that is what a type checker makes of a list that mixes text, calls and failures.
Script = Iterable[object] | Callable[[ModelRequest], object]


def base_url(provider: str) -> str:
    """Its host can never be reached."""
    return f"http://scripted.invalid/{quote(provider, safe='')}"


class ScriptedModel:
    def __init__(self, script: Script) -> None:
        if isinstance(script, str | ScriptedCall | Fail):
            raise TypeError(f"`replies` takes a list or a function. Write replies=[{script!r}].")
        self._function = script if callable(script) else None
        self._user_loop = UserLoop()
        self._call_numbers = itertools.count(1)
        self.replies: deque[object] = deque(() if callable(script) else script)
        self.requests: list[ModelRequest] = []
        self.broken: Future[Exception] = Future()
        """Why the script could not answer, the first time that it could not."""

    def new_http_client(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(transport=httpx.MockTransport(self._serve), trust_env=False)

    async def _serve(self, sent: httpx.Request) -> httpx.Response:
        if not sent.url.path.endswith(_ENDPOINT):
            return httpx.Response(404)
        body = json.loads(sent.content)
        request = ModelRequest(
            model=f"{sent.url.path.removesuffix(_ENDPOINT)[1:]}/{body['model']}",
            key=sent.headers.get("authorization", "").removeprefix("Bearer ") or None,
            messages=body["messages"],
            tools=[each["function"]["name"] for each in body.get("tools", ())],
            body=body,
        )
        self.requests.append(request)
        try:
            reply = await self._next(request)
            if not isinstance(reply, Fail):
                return self._streamed(reply, len(sent.content))
        except Exception as error:
            if not self.broken.done():
                self.broken.set_result(error)
            raise OutlastError(f"The test's `replies` gave no reply: {error}") from None
        raise ProviderError(
            Diagnosis(reason=reply.reason, message=reply.message, retry_after_s=reply.retry_after)
        )

    async def _next(self, request: ModelRequest) -> object:
        if self._function:
            return await self._user_loop.call("`replies`", partial(self._function, request))
        if not self.replies:
            last = request.messages[-1]
            raise AssertionError(
                f"The scripted model has run out of replies: request {len(self.requests)} has none. "
                f"Its last message is from the {last['role']}: {str(last['content'])[:300]!r}. "
                "Add a reply to `replies`."
            )
        return self.replies.popleft()

    def _streamed(self, reply: object, prompt_chars: int) -> httpx.Response:
        if isinstance(reply, Mapping | BaseModel):
            reply = to_json(reply).decode()
        parts = reply if isinstance(reply, list | tuple) else [reply]
        if not all(isinstance(each, str | ScriptedCall) for each in parts):
            raise TypeError(
                f"{reply!r} is no reply. Give text, a Call, a list of those, a Fail, or a mapping for JSON."
            )
        calls = [
            {
                "index": index,
                "id": f"call_{next(self._call_numbers)}",
                "function": {"name": call.name, "arguments": to_json(call.arguments).decode()},
            }
            for index, call in enumerate(each for each in parts if isinstance(each, ScriptedCall))
        ]
        delta = {"content": "".join(each for each in parts if isinstance(each, str)), "tool_calls": calls}
        chunk = {
            "choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls" if calls else "stop"}],
            "usage": {
                "prompt_tokens": prompt_chars // _CHARS_PER_TOKEN,
                "completion_tokens": len(json.dumps(delta)) // _CHARS_PER_TOKEN,
            },
        }
        events = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
        return httpx.Response(200, headers={"content-type": "text/event-stream"}, text=events)
