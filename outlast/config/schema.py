"""The shape of the config file. docs/configuration.md describes each key."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from outlast.contracts.base import (
    Api,
    Count,
    Dollars,
    Folded,
    IfBusy,
    ModelName,
    Name,
    Seconds,
    Thinking,
    Timeout,
    Typed,
    unknown,
)


def _beside_the_config(path: str, info: ValidationInfo) -> str:
    return str((info.context or {}).get("folder", Path.cwd()) / Path(path).expanduser())


def _plain_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write a whole URL, starting with https:// or http://")
    if parts.password:
        raise ValueError("it holds a password; take that out, and name the secret's source instead")
    return url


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
Url = Annotated[Word, AfterValidator(_plain_url)]
Variable = Annotated[Word, AfterValidator(_variable)]
Label = Annotated[Name, BeforeValidator(lambda value: str(value) if isinstance(value, int) else value)]
ServerName = Annotated[Name, AfterValidator(_fit_for_tool_names)]
Amount = Annotated[int, Field(ge=0, strict=True)]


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


class Timeouts(Typed):
    idle: Timeout = 120
    attempt: Timeout = 3600
    tool: Timeout = 300
    compaction: Timeout = 900
    approval: Timeout = 86400
    client_tool: Timeout = 3600


class Rotations(Typed):
    """How many other keys are tried before a fallback model gets its turn."""

    overloaded: Amount = 1
    rate_limit: Amount = 1


class Corrections(Typed):
    acknowledgement: bool = True
    planning_only: bool = True
    reasoning_only: bool = True
    empty_response: bool = True


class Delegation(Typed):
    agents: list[Name] = Field(default_factory=list)
    """Other agents that may be given a task. An agent can always give one to a copy of itself."""
    max_depth: Count = 2
    max_children: Count = 8


class Heartbeat(Typed):
    enabled: bool = False
    every: Seconds = 1800
    poll: Word | None = None
    """The session that a Schedule polls."""
    active_hours: Word | None = None
    timezone: Word | None = None

    @property
    def on(self) -> bool:
        return self.enabled and self.every > 0

    @field_validator("active_hours")
    @classmethod
    def _is_a_span_of_the_day(cls, hours: str | None) -> str | None:
        clock = r"(?:[01]?\d|2[0-3]):[0-5]\d"
        if hours and not re.fullmatch(rf"{clock} *- *(?:{clock}|24:00)", hours):
            raise ValueError('write the start and the end, as in "08:00-22:00"')
        return hours

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, zone: str | None) -> str | None:
        if zone is None:
            return None
        zones = {name.lower(): name for name in available_timezones()}
        if zone.lower() not in zones:
            raise ValueError('unknown time zone; give an IANA name, such as "Europe/Berlin"')
        return zones[zone.lower()]


class Agent(Typed):
    model: ModelName | None = None
    fallbacks: Annotated[list[ModelName], Field(max_length=50)] = Field(default_factory=list)
    profiles: list[Name] = Field(default_factory=list)
    """Limits the agent to these keys, for each provider that they name."""
    instructions: str = ""
    bootstrap: Location | None = None
    thinking: Annotated[Thinking, Folded] | None = None
    max_output_tokens: Count | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    tools: list[Word] = Field(default_factory=list)
    approve: list[Word] = Field(default_factory=list)
    workspace: Location | None = None
    env: list[Variable] = Field(default_factory=list)
    """Variables that commands get although their names look secret."""
    if_busy: Annotated[IfBusy, Folded] = "followup"
    patience: Seconds = 900
    max_duration: Timeout | None = None
    max_steps: Count = 200
    max_total_tokens: Count | None = None
    max_cost: Dollars | None = None
    harness: Name = "auto"
    harness_fallback: Annotated[Literal["builtin", "none"], Folded] = "builtin"
    plugins: list[Word] = Field(default_factory=list)
    """Plugins without which the agent must not run."""
    timeouts: Timeouts = Field(default_factory=Timeouts)
    rotations: Rotations = Field(default_factory=Rotations)
    corrections: Corrections = Field(default_factory=Corrections)
    delegate: Delegation = Field(default_factory=Delegation)
    heartbeat: Heartbeat = Field(default_factory=Heartbeat)

    @property
    def routes(self) -> list[str]:
        return [self.model, *self.fallbacks] if self.model else []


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


class Lanes(Typed):
    """How many of each a worker runs at once."""

    models: Count = 256
    tools: Count = 32
    compactions: Count = 2


class Worker(Typed):
    stream_interval: Annotated[Timeout, Field(le=2)] = 0.2
    drain: Seconds = 30


class Local(Typed):
    """The model that the embedded worker serves as provider `local`."""

    model: Word = "HuggingFaceTB/SmolLM2-360M-Instruct"
    context_window: Count = 8192


class Config(Typed):
    store: Word | None = None
    plugins: list[Word] = Field(default_factory=list)
    agents: dict[Name, Agent] = Field(default_factory=dict)
    providers: dict[Name, Provider] = Field(default_factory=dict)
    mcp: dict[ServerName, McpServer] = Field(default_factory=dict)
    lanes: Lanes = Field(default_factory=Lanes)
    worker: Worker = Field(default_factory=Worker)
    local: Local = Field(default_factory=Local)

    @model_validator(mode="after")
    def _names_lead_somewhere(self) -> Self:
        for name, agent in self.agents.items():
            for provider in (route.partition("/")[0] for route in agent.routes):
                # `local` exists only in the embedded worker, but other commands read the same file.
                if provider not in (*self.providers, "local"):
                    raise ValueError(f"agents.{name}: {unknown('provider', provider, self.providers)}")
            for other in agent.delegate.agents:
                if other not in self.agents:
                    raise ValueError(f"agents.{name}.delegate.agents: {unknown('agent', other, self.agents)}")
        return self
