"""`[providers.NAME]`."""

from typing import Annotated, Any, Self

from pydantic import (
    Field,
    model_validator,
)

from outlast.config.fields import Label, Location, Url, Variable, Word
from outlast.contracts.base import (
    Api,
    Count,
    Folded,
    Typed,
    unknown,
)


class KeySource(Typed):
    """Where a key is found. The key itself is never in the config."""

    name: Label | None = None
    env: Variable | None = None
    file: Location | None = None
    keychain: Word | None = None
    """An account under the service `outlast`."""
    command: Word | Annotated[list[str], Field(min_length=1)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_no_bare_key(cls, data: Any) -> Any:
        if isinstance(data, str):
            raise ValueError('a key does not belong in the config; name its source, as in { env = "MY_KEY" }')
        return data

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(source is not None for source in (self.env, self.file, self.keychain, self.command)) != 1:
            raise ValueError("give exactly one of env, file, keychain and command")
        return self


class Price(Typed):
    """US dollars for a million tokens. Cache prices default to the input price."""

    input: Annotated[float, Field(ge=0)]
    output: Annotated[float, Field(ge=0)]
    cache_read: Annotated[float, Field(ge=0)] | None = None
    cache_write: Annotated[float, Field(ge=0)] | None = None


class ModelSettings(Typed):
    context_window: Count | None = None
    max_output_tokens: Count | None = None
    price: Price | None = None


class Provider(Typed):
    api: Annotated[Api, Folded] = "openai-chat"
    base_url: Url
    keys: list[KeySource] = Field(default_factory=list)
    order: list[Label] = Field(default_factory=list)
    max_concurrency: Count | None = None
    headers: dict[Word, Word] = Field(default_factory=dict)
    models: dict[Word, ModelSettings] = Field(default_factory=dict)

    @property
    def named_keys(self) -> dict[str, KeySource]:
        return {key.name or str(number): key for number, key in enumerate(self.keys, 1)}

    @model_validator(mode="after")
    def _keys_are_named_rightly(self) -> Self:
        if len(self.named_keys) < len(self.keys):
            raise ValueError("keys: two have the same name; rename one")
        for name in self.order:
            if name not in self.named_keys:
                raise ValueError(f"order: {unknown('key name', name, self.named_keys)}")
        return self
