"""Turns a provider's settings and a key into the endpoint of one of its models."""

from outlast.config import ModelSettings, Provider
from outlast.config.clouds import Cloud
from outlast.config.known import KNOWN
from outlast.contracts.calls import Diagnosis
from outlast.errors import ConfigError
from outlast.providers.base import Endpoint, ProviderError, merged
from outlast.providers.clouds.azure import Azure
from outlast.providers.clouds.bedrock import Bedrock
from outlast.providers.clouds.vertex import Vertex


class Endpoints:
    """One serves a whole worker, and holds the clouds' credentials in its memory."""

    def __init__(self) -> None:
        self._clouds: dict[Cloud, Azure | Bedrock | Vertex] = {
            "azure": Azure(),
            "bedrock": Bedrock(),
            "vertex": Vertex(),
        }

    async def of(
        self, provider: str, settings: Provider, model: str, key: str | None, *, fresh: bool = False
    ) -> Endpoint:
        """Only without a key does a cloud use this process's own identity. Raises ProviderError.

        That may take seconds, and `fresh` asks for a new credential.
        """
        own = settings.models.get(model) or ModelSettings()
        plain = Endpoint(
            provider,
            settings.api_for(model),
            settings.base_url,
            key,
            settings.headers,
            key_header=settings.key_header,
            extra_body=merged(settings.extra_body, own.extra_body),
            cloud=settings.cloud,
            alias=model if settings.base_model(model) != model else None,
        )
        try:
            if settings.cloud:
                return await self._clouds[settings.cloud].endpoint(plain, settings, model, fresh)
            if not plain.base_url:
                source = KNOWN[provider].url_variable if provider in KNOWN else "`base_url`"
                raise ConfigError(
                    f"Provider {provider} has no address, since {source} is not a whole URL "
                    "that starts with https:// or http:// and holds no password. Correct it."
                )
        except ConfigError as error:
            raise ProviderError(Diagnosis(reason="config", message=str(error))) from None
        return plain
