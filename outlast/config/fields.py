"""The field types that the config's sections share."""

import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, ValidationInfo

from outlast.contracts.base import Name


def _beside_the_config(path: str, info: ValidationInfo) -> str:
    try:
        return str((info.context or {}).get("folder", Path.cwd()) / Path(path).expanduser())
    except RuntimeError:
        raise ValueError('there is no such home folder; write "~/" for your own, or the whole path') from None


def plain_url(url: str) -> str:
    """Raises ValueError for anything but an HTTP address that holds no secret."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write a whole URL, starting with https:// or http://")
    if parts.password:
        raise ValueError("it holds a password; take that out, and name the secret's source instead")
    return url


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,63}", name):
        raise ValueError('give only the name of a header, such as "api-key" or "authorization"')
    return name


def region_id(region: str) -> str:
    """It becomes a part of a host's name."""
    if not re.fullmatch(r"[a-z][a-z0-9-]{0,40}", region):
        raise ValueError("give a region's id, such as us-east-1 or europe-west4")
    return region


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("give the name of an environment variable, not its value")
    return name


def _fit_for_tool_names(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,29}", name):
        raise ValueError("its tools are named after it, so use up to 30 letters, digits, '-' and '_'")
    return name


Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Location = Annotated[Word, AfterValidator(_beside_the_config)]
Url = Annotated[Word, AfterValidator(plain_url)]
UrlOrBlank = Annotated[
    str, StringConstraints(strip_whitespace=True), AfterValidator(lambda url: url and plain_url(url))
]
HeaderName = Annotated[Name, AfterValidator(_header_name)]
Region = Annotated[Name, AfterValidator(region_id)]
Variable = Annotated[Word, AfterValidator(_variable)]
Label = Annotated[Name, BeforeValidator(lambda value: str(value) if isinstance(value, int) else value)]
ServerName = Annotated[Name, AfterValidator(_fit_for_tool_names)]
Amount = Annotated[int, Field(ge=0, strict=True)]
