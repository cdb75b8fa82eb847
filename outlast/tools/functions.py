"""Makes a tool from a typed Python function."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Annotated, Any, Literal, get_type_hints, overload

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    create_model,
)
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from outlast.contracts.base import Timeout, explain
from outlast.contracts.request import ToolSpec
from outlast.tools.contract import Tool, ToolContext, ToolError, ToolOutput

Function = Callable[..., Any]


@overload
def tool(function: Function, /) -> Tool: ...
@overload
def tool(
    *,
    name: str | None = None,
    idempotent: bool = False,
    timeout: float | str | None = None,
    if_unknown: Literal["tell_model", "fail"] = "tell_model",
) -> Callable[[Function], Tool]: ...
def tool(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    idempotent: bool = False,
    timeout: float | str | None = None,
    if_unknown: Literal["tell_model", "fail"] = "tell_model",
) -> Tool | Callable[[Function], Tool]:
    """Decorates a function, plain or async. The model is shown its docstring and its parameters.

    A parameter annotated `ToolContext` is given the call's context instead. The function returns text,
    a `ToolOutput`, or anything that can be JSON. A plain function runs in a thread, which neither a
    timeout nor an abort can stop.
    """
    if function is not None and not callable(function):
        raise TypeError('@tool takes its options by keyword, as in @tool(name="send_invoice")')
    if if_unknown not in ("tell_model", "fail"):
        raise ValueError(f'if_unknown is {if_unknown!r}; give "tell_model" or "fail"')
    timeout_s = None if timeout is None else TypeAdapter(Timeout).validate_python(timeout)

    def decorate(function: Function) -> Tool:
        call = _TypedCall(function)
        spec = ToolSpec(
            name=name or function.__name__, description=inspect.getdoc(function) or "", parameters=call.schema
        )
        return Tool(spec, call.run, idempotent=idempotent, timeout_s=timeout_s, if_unknown=if_unknown)

    return decorate if function is None else decorate(function)


class _TypedCall:
    """Calls a function with JSON arguments, converted to the types that it declares."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._context_parameters: list[str] = []
        hints = get_type_hints(function, include_extras=True)
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(function).parameters.items():
            by_name = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            if not by_name or name not in hints:
                raise TypeError(
                    f"tool {function.__name__}: `{parameter}` must be one named parameter with a type"
                )
            if hints[name] in (ToolContext, ToolContext | None):
                self._context_parameters.append(name)
            else:
                # Under an alias, since a model reserves names such as `json`, `copy` and `schema`.
                default = ... if parameter.default is parameter.empty else parameter.default
                fields[f"argument_{name}"] = (Annotated[hints[name], Field(alias=name)], default)
        try:
            self._arguments: type[BaseModel] = create_model(
                function.__name__, __config__=ConfigDict(extra="forbid"), **fields
            )
            self.schema = self._arguments.model_json_schema(schema_generator=_WithoutTitles)
        except PydanticUserError as error:
            raise TypeError(
                f"tool {function.__name__}: a parameter's type has no JSON form; "
                "use plain types, dataclasses or pydantic models"
            ) from error
        del self.schema["title"]

    async def run(self, arguments: dict[str, Any], context: ToolContext) -> ToolOutput:
        try:
            typed = self._arguments.model_validate_json(to_json(arguments))
        except ValidationError as error:
            raise ToolError(f"Invalid arguments: {explain(error)}") from None
        call = partial(
            self._function,
            **{field.removeprefix("argument_"): value for field, value in typed},
            **dict.fromkeys(self._context_parameters, context),
        )
        result = call() if inspect.iscoroutinefunction(call) else await _in_own_thread(call)
        if inspect.isawaitable(result):
            result = await result
        if isinstance(result, ToolOutput):
            return result
        # The work is done by now, so an odd value in its result must not turn it into a failure.
        text = result if isinstance(result, str) else to_json(result, serialize_unknown=True).decode()
        return ToolOutput(text)


class _WithoutTitles(GenerateJsonSchema):
    """A title only repeats the parameter's name, and costs tokens on every call."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


async def _in_own_thread(call: Callable[[], Any]) -> Any:
    """Not in the loop's small pool, where slow tools would starve the store and delay the worker's exit."""
    outcome: Future[Any] = Future()

    def work() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(call())
            except (SystemExit, StopIteration) as error:  # neither may pass through an asyncio future
                outcome.set_exception(ToolError(f"The tool stopped with {error!r}."))
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), name="tool", daemon=True).start()
    return await asyncio.wrap_future(outcome)
