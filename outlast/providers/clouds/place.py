"""What the clouds share in finding where a call goes: the config first, and then their variables."""

import re

from outlast.config import Provider
from outlast.config.clouds import first_set
from outlast.config.fields import plain_url
from outlast.config.providers import REGION
from outlast.errors import ConfigError


def given_url(settings: Provider, *variables: str) -> str:
    """Without a slash at its end. Blank if none is given."""
    name, url = first_set(*variables)
    try:
        return (settings.base_url or (url and plain_url(url))).rstrip("/")
    except ValueError as error:
        raise ConfigError(f"{name} is wrong: {error}.") from None


def given_region(settings: Provider, *variables: str) -> str:
    """Blank if none is given."""
    name, region = first_set(*variables)
    if not settings.region and region and not re.fullmatch(REGION, region.lower()):
        raise ConfigError(f"{name} is not a region's id, such as us-east-1 or europe-west4. Correct it.")
    return settings.region or region.lower()
