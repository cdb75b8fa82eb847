"""What every wire protocol is given, and how it fails."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from hashlib import sha256
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from outlast.contracts.base import Api
from outlast.contracts.calls import Diagnosis, StatedLimits, Tuning
from outlast.contracts.request import ToolSpec
from outlast.contracts.result import Usage
from outlast.contracts.transcript import Message


@dataclass(frozen=True)
class Endpoint:
    provider: str
    api: Api
    base_url: str
    key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).hostname or ""

    @property
    def bearer(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.key}"} if self.key else {}


class Switch(StrEnum):
    """Other ways to word a request. An error rule names one, and the protocols that know it obey."""

    ADAPTIVE_THINKING = "adaptive_thinking"
    BUDGET_THINKING = "budget_thinking"
    MAX_TOKENS = "max_tokens"
    MAX_COMPLETION_TOKENS = "max_completion_tokens"
    NO_TEMPERATURE = "no_temperature"
    NO_STREAM_OPTIONS = "no_stream_options"
    NO_CACHE_HINTS = "no_cache_hints"
    NO_REASONING_SUMMARY = "no_reasoning_summary"
    NO_ENCRYPTED_REASONING = "no_encrypted_reasoning"
    NO_SYSTEM_ROLE = "no_system_role"
    SHORT_CALL_IDS = "short_call_ids"
    REPLY_AFTER_RESULTS = "reply_after_results"
    REASONING_ON_CALLS = "reasoning_on_calls"
    SIGNATURE_ON_CALLS = "signature_on_calls"
    NO_CALL_IDS = "no_call_ids"
    PLAIN_SCHEMAS = "plain_schemas"
    SCHEMA_IN_PROMPT = "schema_in_prompt"


@dataclass(frozen=True)
class Call:
    """One request to a model."""

    endpoint: Endpoint
    model: str
    """The provider's own name for it."""
    messages: Sequence[Message]
    system: str = ""
    tools: Sequence[ToolSpec] = ()
    tuning: Tuning = field(default_factory=Tuning)
    temperature: float | None = None
    cache_key: str | None = None
    """The same for all calls that share a prefix. None for a call that is not worth caching."""
    idle_s: float = 120
    on_usage: Callable[[Usage], None] = lambda usage: None
    """Is told the usage so far, so that a call that ends with neither a reply nor a diagnosis is billed."""
    output_schema: Mapping[str, Any] | None = None
    """Of the answer. `system` states it too, for a server that cannot enforce it."""
    on_limits: Callable[[StatedLimits], None] | None = None
    """Is told the rate limits that came with a success. Those of a failure are in its diagnosis."""

    @property
    def route(self) -> str:
        return f"{self.endpoint.provider}/{self.model}"

    @property
    def cache_hint(self) -> str | None:
        """`cache_key` as a provider may see it."""
        if not self.cache_key or self.has(Switch.NO_CACHE_HINTS):
            return None
        return sha256(self.cache_key.encode()).hexdigest()

    def has(self, switch: Switch) -> bool:
        return switch in self.tuning.switches


class Rendered(NamedTuple):
    """A call in the words of one protocol."""

    path: str
    headers: dict[str, str]
    body: dict[str, Any]


class ProviderError(Exception):
    """A model call failed. Recovery acts on the diagnosis."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        super().__init__(diagnosis.message)
        self.diagnosis = diagnosis
