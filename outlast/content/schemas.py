"""JSON Schema, for tool arguments and structured answers."""

import re
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from pydantic_core import from_json
from referencing import Registry
from referencing.exceptions import Unresolvable

from outlast.errors import InvalidRequest

_FENCED = re.compile(r"^```[a-zA-Z]*[ \t]*\r?\n(.*?)^```", re.DOTALL | re.MULTILINE)
_MOST_MISTAKES = 5


def check_schema(schema: dict[str, Any], field: str) -> None:
    try:
        Draft202012Validator.check_schema({"$schema": schema.get("$schema", "")})
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise InvalidRequest(f"{field} is not a valid JSON Schema: {error.message[:300]}") from None


def mistakes(value: Any, schema: dict[str, Any]) -> str:
    """What is wrong with the value, or nothing."""
    # An empty registry, so that a `$ref` never makes the worker fetch a URL.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    try:
        errors = [best_match([each]) for each in islice(validator.iter_errors(value), _MOST_MISTAKES)]
    except (Unresolvable, RecursionError) as error:
        raise InvalidRequest(
            f"A `$ref` must lead to a definition in the same schema: {error}"[:300]
        ) from None
    return " ".join(f"At {each.json_path[:100]}: {_ends(each.message)}." for each in errors)


def json_answer(text: str) -> Any:
    """The JSON in an answer, bare or in its one code fence. Raises ValueError."""
    text = text.rpartition("</think>")[2] if text.lstrip().startswith("<think>") else text
    fenced = _FENCED.findall(text) if text.count("```") == 2 else []
    return from_json(fenced[0] if fenced else text, allow_inf_nan=False)


def answer_mistakes(text: str, schema: dict[str, Any]) -> str:
    try:
        return mistakes(json_answer(text), schema)
    except ValueError as error:
        return f"It is not JSON: {error}."


def _ends(message: str) -> str:
    """A message begins with the offending value, which may be long, and ends with the rule."""
    return message if len(message) <= 200 else f"{message[:80]}…{message[-120:]}"
