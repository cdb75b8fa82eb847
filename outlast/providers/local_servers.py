"""Asks a model server on this machine or network which context window it runs a model with.

That is a setting of the server, and often far below what the model was trained for.
"""

import ipaddress
import re
import time
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import httpx
from pydantic_core import to_json

from outlast.contracts.calls import Diagnosis
from outlast.contracts.transcript import Reply
from outlast.errors import ConfigError
from outlast.providers.base import Endpoint, ProviderError
from outlast.providers.loose import Json, as_count, as_object, as_objects, as_text, parse
from outlast.providers.transport import build_request

ANSWER_WAIT_S = 2
REMEMBERED_S = 60
OLLAMA_PORT = 11434
OLLAMA_LEAST_WINDOW = 4096
"""Its default on a machine with little graphics memory."""

OLLAMA_CURE = "For a larger window, start Ollama with OLLAMA_CONTEXT_LENGTH set, or give the model a num_ctx."


class ServedWindow(NamedTuple):
    tokens: int
    cuts_silently: bool = False
    """Ollama drops what does not fit and answers as if nothing were missing. Other servers refuse."""


class LocalServers:
    def __init__(self) -> None:
        self._known: dict[tuple[str, str], tuple[float, ServedWindow | None]] = {}
        """By address and model, each until its time. Ollama is asked anew for every call."""

    async def window(
        self, http: httpx.AsyncClient, endpoint: Endpoint, model: str, load_wait_s: float
    ) -> ServedWindow | None:
        """None when the server does not say. It never fails: the model call will tell what is wrong."""
        until, served = self._known.get((endpoint.base_url, model), (0, None))
        if time.monotonic() < until:
            return served
        try:
            served = await _Server(http, endpoint, model).window(load_wait_s)
        except (httpx.ConnectError, httpx.InvalidURL, ConfigError):
            return None
        except httpx.HTTPError:
            served = None
        if not (is_ollama(endpoint) or (served and served.cuts_silently)):
            self._known[endpoint.base_url, model] = time.monotonic() + REMEMBERED_S, served
        return served


def is_ollama(endpoint: Endpoint) -> bool:
    """By its name or port. Its maker's hosted service gives each model its whole window."""
    is_named = "ollama" in endpoint.provider or f":{OLLAMA_PORT}" in endpoint.base_url
    return is_named and endpoint.host != "ollama.com"


def is_local(endpoint: Endpoint) -> bool:
    if endpoint.cloud:  # behind a gateway or a private address
        return False
    with suppress(ValueError):
        return not ipaddress.ip_address(endpoint.host).is_global
    return bool(re.fullmatch(r"[^.]+|.*\.(local|localhost|internal|lan|svc)", endpoint.host))


def refuse_if_cut(reply: Reply, served: ServedWindow | None) -> None:
    """A prompt that fills the window to the last token was cut to fit."""
    if not (served and served.cuts_silently and reply.usage.prompt == served.tokens):
        return
    message = f"The server cut the prompt to its window of {served.tokens} tokens. {OLLAMA_CURE}"
    raise ProviderError(Diagnosis(reason="context_overflow", message=message, usage=reply.usage))


class _Server:
    def __init__(self, http: httpx.AsyncClient, endpoint: Endpoint, model: str) -> None:
        self._http, self._model = http, model
        url = httpx.URL(endpoint.base_url)
        root = url.copy_with(path=url.path.rstrip("/").removesuffix("/v1") or "/")
        self._endpoint = replace(endpoint, base_url=str(root))

    async def window(self, load_wait_s: float) -> ServedWindow | None:
        if is_ollama(self._endpoint) or "models" in await self._ask("/api/ps"):
            tokens = await self._ollamas(load_wait_s)
            return ServedWindow(tokens, cuts_silently=True) if tokens else None
        tokens = await self._vllms() or await self._llama_cpps() or await self._lm_studios()
        return ServedWindow(tokens) if tokens else None

    async def _ollamas(self, load_wait_s: float) -> int:
        # A request without a prompt only loads the model, with the settings that our call will get.
        await self._ask("/api/generate", {"model": self._model}, load_wait_s)
        if loaded := as_count(self._entry(await self._ask("/api/ps"), "models").get("context_length")):
            return loaded
        # An older Ollama does not list the window, and a model that it only relays is never loaded.
        if not (shown := await self._ask("/api/show", {"model": self._model})):
            return 0
        facts = as_object(shown.get("model_info"))
        trained = next((as_count(facts[name]) for name in facts if name.endswith(".context_length")), 0)
        if shown.get("remote_host") or self._model.endswith("cloud"):
            return trained
        chosen = re.search(r"^num_ctx\s+(\d+)", as_text(shown.get("parameters")), re.MULTILINE)
        tokens = as_count(chosen[1]) if chosen else OLLAMA_LEAST_WINDOW
        return min(tokens, trained or tokens)

    async def _vllms(self) -> int:
        return as_count(self._entry(await self._ask("/v1/models"), "data").get("max_model_len"))

    async def _llama_cpps(self) -> int:
        settings = as_object((await self._ask("/props")).get("default_generation_settings"))
        return as_count(settings.get("n_ctx"))

    async def _lm_studios(self) -> int:
        return as_count(self._entry(await self._ask("/api/v0/models"), "data").get("loaded_context_length"))

    def _entry(self, listing: Json, field: str) -> Json:
        names = self._model.lower(), f"{self._model.lower()}:latest"
        entries = as_objects(listing.get(field))
        return next(
            (
                each
                for each in entries
                for key in ("id", "name", "model")
                if as_text(each.get(key)).lower() in names
            ),
            {},
        )

    async def _ask(self, path: str, body: Json | None = None, wait_s: float = ANSWER_WAIT_S) -> Json:
        """Empty when the server has no such path."""
        method, content = ("POST", to_json(body)) if body else ("GET", b"")
        with suppress(ValueError):
            request = build_request(self._endpoint, method, path, self._endpoint.bearer, content)
            request.extensions["timeout"] = httpx.Timeout(wait_s, connect=ANSWER_WAIT_S).as_dict()
            response = await self._http.send(request)
            return as_object(parse(response.text)) if response.is_success else {}
        return {}
