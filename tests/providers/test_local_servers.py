from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from outlast.contracts.result import Usage
from outlast.contracts.transcript import Reply
from outlast.network.client import new_client
from outlast.providers.base import Endpoint, ProviderError
from outlast.providers.local_servers import LocalServers, ServedWindow, is_local, is_ollama, refuse_if_cut

LOADED = {"/api/ps": {"models": [{"name": "other:latest"}, {"name": "small:latest", "context_length": 8192}]}}
TRAINED = {"model_info": {"llama.context_length": 131072}}


@asynccontextmanager
async def server_with(pages, provider="acme"):
    """Yields a function that asks for the window, and the paths that the server was asked for."""
    asked = []

    async def serve(request):
        asked.append(request.path)
        page = pages.get(request.path)
        return web.Response(status=404) if page is None else web.json_response(page)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", serve)
    servers = LocalServers()
    async with TestServer(app) as server, new_client() as http:
        endpoint = Endpoint(provider, "openai-chat", str(server.make_url("/v1")))
        yield lambda: servers.window(http, endpoint, "small", 5), asked


@pytest.mark.parametrize(
    ("provider", "pages", "served"),
    [
        ("ollama", LOADED, (8192, True)),
        ("acme", LOADED, (8192, True)),
        ("ollama", {"/api/show": TRAINED}, (4096, True)),
        ("ollama", {"/api/show": TRAINED | {"parameters": "top_k 4\nnum_ctx   16384"}}, (16384, True)),
        ("ollama", {"/api/show": TRAINED | {"remote_host": "https://example.com"}}, (131072, True)),
        ("ollama", {}, None),
        ("acme", {"/v1/models": {"data": [{"id": "small", "max_model_len": 40000}]}}, (40000, False)),
        ("acme", {"/props": {"default_generation_settings": {"n_ctx": 512}}}, (512, False)),
        ("acme", {"/api/v0/models": {"data": [{"id": "small", "loaded_context_length": 900}]}}, (900, False)),
        ("acme", {"/api/ps": "Hello", "/v1/models": {"data": 7}, "/props": [1]}, None),
    ],
)
async def test_each_server_is_asked_in_its_own_way(provider, pages, served):
    async with server_with(pages, provider) as (window, _):
        assert await window() == served


async def test_ollama_loads_the_model_first_and_is_asked_every_time():
    async with server_with(LOADED, "ollama") as (window, asked):
        await window()
        await window()
    assert asked == ["/api/generate", "/api/ps"] * 2


async def test_a_server_that_does_not_say_is_not_asked_again_at_once():
    async with server_with({}) as (window, asked):
        await window()
        asked.clear()
        await window()
    assert not asked


async def test_a_server_that_is_down_is_no_error():
    async with new_client() as http:
        endpoint = Endpoint("ollama", "openai-chat", "http://127.0.0.1:9/v1")
        assert await LocalServers().window(http, endpoint, "small", 5) is None


@pytest.mark.parametrize(
    ("provider", "url", "local", "ollama"),
    [
        ("acme", "http://192.168.1.4:11434/v1", True, True),
        ("acme", "http://[::1]:8000/v1", True, False),
        ("acme", "http://vllm:8000/v1", True, False),
        ("ollama", "https://gpu.example.com/v1", False, True),
        ("ollama", "https://ollama.com/v1", False, False),
    ],
)
def test_which_servers_are_asked(provider, url, local, ollama):
    endpoint = Endpoint(provider, "openai-chat", url)
    assert (is_local(endpoint), is_ollama(endpoint)) == (local, ollama)


def test_an_answer_to_a_prompt_that_ollama_cut_is_refused():
    full = Reply(usage=Usage(input=4096))
    with pytest.raises(ProviderError, match="OLLAMA_CONTEXT_LENGTH"):
        refuse_if_cut(full, ServedWindow(4096, cuts_silently=True))
    refuse_if_cut(full, ServedWindow(8192, cuts_silently=True))


async def test_a_faulty_certificate_variable_is_left_to_the_model_call(monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "gone.pem"))
    endpoint = Endpoint("ollama", "openai-chat", "https://127.0.0.1:1/v1")
    async with new_client() as http:
        assert await LocalServers().window(http, endpoint, "small", 5) is None
