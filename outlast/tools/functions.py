"""Makes a tool from a typed Python function."""

import inspect
import re
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from types import UnionType
from typing import (
    Annotated,
    Any,
    Generic,
    Literal,
    ParamSpec,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    overload,
)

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
from outlast.tools import user_code
from outlast.tools.contract import Approval, Tool, ToolContext, ToolError, ToolOutput

P = ParamSpec("P")
R = TypeVar("R")

_ARGS_SECTION = re.compile(r"(?im)^(?:args|arguments|parameters): *\n((?:\n*[ \t].*\n)+)\n*")
_ARGS_ENTRY = re.compile(r"(?m)^(\w+) *(?:\(.*?\))? *:(.*(?:\n+[ \t].*)*)")


@dataclass(frozen=True)
class FunctionTool(Tool, Generic[P, R]):
    """A tool that can still be called as the function that it was made from."""

    function: Callable[P, R] = field(kw_only=True)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)


@overload
def tool(function: Callable[P, R], /) -> FunctionTool[P, R]: ...
@overload
def tool(
    *,
    name: str | None = None,
    idempotent: bool = False,
    timeout: float | str | None = None,
    if_unknown: Literal["tell_model", "fail"] = "tell_model",
    approve: Approval = False,
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
def tool(
    function: Callable[P, R] | None = None,
    /,
    *,
    name: str | None = None,
    idempotent: bool = False,
    timeout: float | str | None = None,
    if_unknown: Literal["tell_model", "fail"] = "tell_model",
    approve: Approval = False,
) -> FunctionTool[P, R] | Callable[[Callable[P, R]], FunctionTool[P, R]]:
    """Decorates a function, plain or async. The model is shown its docstring and its parameters.

    A parameter annotated `ToolContext` is given the call's context instead. The function returns text,
    a `ToolOutput`, or anything that can be JSON. A plain function runs in a thread, which neither a
    timeout nor an abort can stop.

    `approve` makes a call wait for a person: always, or when this function of the call says so.
    """
    if function is not None and not callable(function):
        raise TypeError('@tool takes its options by keyword, as in @tool(name="send_invoice")')
    options = checked_options(idempotent, timeout, if_unknown, approve)

    def decorate(function: Callable[P, R]) -> FunctionTool[P, R]:
        signature = Signature(function)
        spec = ToolSpec(
            name=name or function.__name__, description=signature.description, parameters=signature.schema
        )
        run = TypedCall(function, signature)
        return FunctionTool(spec, run, **options, function=function)

    return decorate if function is None else decorate(function)


def checked_options(
    idempotent: bool = False,
    timeout: float | str | None = None,
    if_unknown: Literal["tell_model", "fail"] = "tell_model",
    approve: Approval = False,
) -> dict[str, Any]:
    """A tool's options, as the fields of `Tool`."""
    if if_unknown not in ("tell_model", "fail"):
        raise ValueError(f'if_unknown is {if_unknown!r}; give "tell_model" or "fail"')
    if not isinstance(approve, bool) and not callable(approve):
        raise TypeError(f"approve is {approve!r}; give True, or a function of the call")
    timeout_s = None if timeout is None else TypeAdapter(Timeout).validate_python(timeout)
    return {"idempotent": idempotent, "timeout_s": timeout_s, "if_unknown": if_unknown, "approve": approve}


class Signature:
    """What a model is told of a function, and how its JSON arguments become the declared types."""

    def __init__(self, function: Callable[..., Any], *, skip_self: bool = False) -> None:
        self.context_parameters: list[str] = []
        hints = get_type_hints(function, include_extras=True)
        fields: dict[str, Any] = {}
        for name, parameter in list(inspect.signature(function).parameters.items())[skip_self:]:
            by_name = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            if not by_name or name not in hints:
                raise TypeError(
                    f"tool {function.__name__}: `{parameter}` must be one named parameter with a type"
                )
            if _is_context(hints[name]):
                self.context_parameters.append(name)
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
        self.description, notes = _without_args(inspect.getdoc(function) or "")
        for name in notes.keys() & self.schema["properties"].keys():
            self.schema["properties"][name].setdefault("description", notes[name])

    def typed(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """By name, in the order of the parameters, and with the defaults filled in."""
        try:
            typed = self._arguments.model_validate_json(to_json(arguments))
        except ValidationError as error:
            raise ToolError(f"Invalid arguments: {explain(error)}") from None
        return {name.removeprefix("argument_"): value for name, value in typed}


class TypedCall:
    """The `run` of a function's tool."""

    def __init__(self, function: Callable[..., Any], signature: Signature) -> None:
        self._function, self._signature = function, signature

    async def __call__(
        self, arguments: dict[str, Any], context: ToolContext, caller: user_code.Caller = user_code.call
    ) -> ToolOutput:
        given = self._signature.typed(arguments) | dict.fromkeys(self._signature.context_parameters, context)
        result = await caller(partial(self._function, **given))
        if isinstance(result, ToolOutput):
            return result
        # The work is done by now, so an odd value in its result must not turn it into a failure.
        text = result if isinstance(result, str) else to_json(result, serialize_unknown=True).decode()
        return ToolOutput(text)


class _WithoutTitles(GenerateJsonSchema):
    """A title only repeats the parameter's name, and costs tokens on every call."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def _is_context(hint: object) -> bool:
    if get_origin(hint) in (Union, UnionType):
        return any(map(_is_context, get_args(hint)))
    return (get_origin(hint) or hint) is ToolContext


def _without_args(docstring: str) -> tuple[str, Mapping[str, str]]:
    """Splits off an `Args:` section, as what it says of each parameter."""
    if not (section := _ARGS_SECTION.search(docstring + "\n")):
        return docstring, {}
    entries = _ARGS_ENTRY.findall(textwrap.dedent(section[1]))
    if not entries:  # prose, which the model should still read
        return docstring, {}
    rest = docstring[: section.start()] + docstring[section.end() :]
    return rest.strip(), {name: " ".join(note.split()) for name, note in entries}
