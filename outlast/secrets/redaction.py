"""Keeps the keys that this process knows out of text, and out of child processes."""

import os
import re
from collections.abc import Collection
from typing import Any, TypeVar

from pydantic import BaseModel

MARK = "[redacted]"
# Anything shorter is a placeholder, such as "ollama", and to hide it would garble ordinary text.
MIN_KEY_LENGTH = 8
_LONGER_PLACEHOLDERS = ("anything", "password", "placeholder", "postgres", "postgresql", "required")

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL)S?(?![A-Z])|^(OUTLAST|TEMPORAL)_|^OTEL_.*HEADERS$",
    re.IGNORECASE,
)
_keys: tuple[str, ...] = ()
_key_variables: set[str] = set()

M = TypeVar("M", bound=BaseModel)


def remember(key: str) -> None:
    global _keys
    if len(key) >= MIN_KEY_LENGTH and key not in _keys and key.lower() not in _LONGER_PLACEHOLDERS:
        # Longest first, in case one key contains another.
        _keys = tuple(sorted((*_keys, key), key=len, reverse=True))


def remember_variable(name: str) -> None:
    _key_variables.add(name)
    remember(os.environ.get(name, "").strip())


def redact(text: str) -> str:
    for key in _keys:
        text = text.replace(key, MARK)
    return text


def redact_unfinished(text: str) -> str:
    """For text that is still arriving: also holds back an ending that could grow into a key."""
    text = redact(text)
    ending = max((n for key in _keys for n in range(1, len(key)) if text.endswith(key[:n])), default=0)
    return text[: len(text) - ending]


def redact_model(model: M) -> M:
    dumped = model.model_dump()
    clean = _redact_within(dumped)
    return model if clean == dumped else model.model_validate(clean)


def _redact_within(value: Any) -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, dict):
        return {_redact_within(name): _redact_within(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_redact_within, value))
    return value


def environment_without_keys(allowed: Collection[str] = ()) -> dict[str, str]:
    """`allowed` lets a variable with a secret-looking name through, but never a provider's key."""
    return {
        name: value
        for name, value in os.environ.items()
        if (name in allowed or not _SECRET_NAME.search(name))
        and name not in _key_variables
        and redact(value) == value
    }
