"""Finds a tenant's keys and budget, in a hook's answer or in the config."""

from collections.abc import Mapping, Sequence

from pydantic import ConfigDict, Field

from outlast.config import Config, KeySource
from outlast.config.providers import labelled
from outlast.config.tenants import DEFAULT_TENANT, Budget, TenantSettings
from outlast.contracts.base import Name, Typed, unknown
from outlast.errors import ConfigError, InvalidRequest
from outlast.tenants.tenancy import Tenancy


class Tenant(Typed):
    """What a `resolve_tenant` hook returns."""

    model_config = ConfigDict(hide_input_in_errors=True)

    keys: Mapping[Name, Sequence[str]] | None = Field(default=None, repr=False)
    """The keys themselves, by provider. None leaves the tenant on the shared keys, and `{}` gives it none."""
    budget: Budget | None = None


def tenancy_of(name: str, config: Config, answer: Tenant | None) -> Tenancy:
    """The tenant's own section supplies what the answer leaves out. `default` stands in for both."""
    section = config.tenants.get(name) or (TenantSettings() if answer else _default_for(name, config))
    keys: Mapping[str, Mapping[str, KeySource | None]] | None = None
    if answer and answer.keys is not None:
        for provider in answer.keys.keys() - config.providers.keys():
            wrong = unknown("provider", provider, config.providers)
            raise ConfigError(f"A resolve_tenant hook returned keys for an {wrong}")
        keys = {
            provider: {str(number): None for number in range(1, len(given) + 1)}
            for provider, given in answer.keys.items()
        }
    elif section.keys is not None:
        keys = {provider: labelled(sources) for provider, sources in section.keys.items()}
    tenancy = Tenancy(name=name, keys=keys, budget=(answer and answer.budget) or section.budget)
    return tenancy.holding(answer.keys if answer else None)


def _default_for(name: str, config: Config) -> TenantSettings:
    # A slip of the shift key must not take a tenant off its own keys and budget.
    folded = name.casefold()
    if meant := next((each for each in config.tenants if each.casefold() == folded), None):
        raise InvalidRequest(
            f"There is no tenant {name!r}, but there is {meant!r}, and letter case counts. "
            "Correct the name, or give each a section."
        )
    if DEFAULT_TENANT not in config.tenants:
        raise InvalidRequest(
            f"There is no tenant {name!r}. Give it a section under `tenants` in the config, "
            "add [tenants.default], or return it from a resolve_tenant hook."
        )
    return config.tenants[DEFAULT_TENANT]
