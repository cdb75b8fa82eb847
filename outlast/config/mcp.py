"""`[mcp.NAME]`."""

from typing import Annotated, Self

from pydantic import (
    Field,
    model_validator,
)

from outlast.config.fields import Url, Variable, Word
from outlast.contracts.base import (
    Typed,
)


class McpServer(Typed):
    command: Annotated[list[str], Field(min_length=1)] | None = None
    env: list[Variable] = Field(default_factory=list)
    """Variables of the worker that the command gets."""
    url: Url | None = None
    token_env: Variable | None = None
    """The variable that holds the bearer token for `url`."""
    idempotent: list[Word] = Field(default_factory=list)
    """Its tools that are safe to run again."""

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either command or url")
        return self
