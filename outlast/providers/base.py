"""What every wire protocol is given, and how it fails."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from outlast.contracts.base import Api
from outlast.contracts.calls import Diagnosis, Tuning
from outlast.contracts.request import ToolSpec
from outlast.contracts.transcript import Message


@dataclass(frozen=True)
class Endpoint:
    provider: str
    api: Api
    base_url: str
    key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict)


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

    @property
    def route(self) -> str:
        return f"{self.endpoint.provider}/{self.model}"


class ProviderError(Exception):
    """A model call failed. Recovery acts on the diagnosis."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        super().__init__(diagnosis.message)
        self.diagnosis = diagnosis
