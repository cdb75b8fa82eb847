import pytest

from outlast.config.default_models import DEFAULT_MODELS
from outlast.config.known import KNOWN, base_url
from outlast.config.schema import Provider
from outlast.contracts.result import Usage
from outlast.providers.catalogue import DEFAULT_CONTEXT_WINDOW, context_window, cost

GATEWAY = Provider(base_url="http://127.0.0.1:9/v1")
USAGE = Usage(input=1000, output=100, cache_read=10_000, cache_write=2000)


def test_the_config_comes_first() -> None:
    model = {"context_window": 5000, "price": {"input": 2, "output": 10, "cache_read": 0}}
    settings = Provider.model_validate({"base_url": GATEWAY.base_url, "models": {"gpt-5": model}})
    assert context_window("openai", settings, "gpt-5") == 5000
    assert cost("openai", settings, "gpt-5", USAGE) == pytest.approx(0.007)


def test_cached_tokens_have_their_own_prices() -> None:
    dollars = (1000 * 1 + 100 * 5 + 10_000 * 0.1 + 2000 * 1.25) / 1e6
    assert cost("anthropic", GATEWAY, "claude-haiku-4-5", USAGE) == pytest.approx(dollars)


def test_a_gateway_has_the_makers_window_but_no_known_price() -> None:
    assert context_window("work", GATEWAY, "anthropic/claude-haiku-4-5") == 200_000
    assert cost("work", GATEWAY, "anthropic/claude-haiku-4-5", USAGE) is None


@pytest.mark.parametrize(
    ("provider", "model", "window"),
    [
        ("mistral", "mistral-large-latest", 262_144),
        ("openai", "gpt-5.2", 272_000),
        ("openai", "gpt-6-astra", 922_000),
        ("openrouter", "openai/gpt-6-astra", 922_000),
        ("openai", "gpt-9-unheard-of", 272_000),
        ("openai", "gpt-4.1", 1_000_000),
        ("anthropic", "claude-sonnet-5-6", 1_000_000),
        ("anthropic", "claude-opus-9", 1_000_000),
        ("gemini", "gemini-3.1-pro-preview", 1_048_576),
        ("gemini", "gemini-4-argon", 1_048_576),
    ],
)
def test_windows_that_the_data_lacks_or_overstates(provider: str, model: str, window: int) -> None:
    assert context_window(provider, GATEWAY, model) == window


@pytest.mark.parametrize(
    ("provider", "model", "dollars"),
    [
        ("mistral", "mistral-large-latest", 0.5),
        ("anthropic", "claude-opus-5-6", 4),
        ("anthropic", "claude-opus-9", None),
    ],
)
def test_prices_that_the_data_lacks(provider: str, model: str, dollars: float | None) -> None:
    assert cost(provider, GATEWAY, model, Usage(input=100_000)) == (dollars and pytest.approx(dollars / 10))


def test_an_unknown_model_is_no_error() -> None:
    assert context_window("openai", GATEWAY, "(large") == DEFAULT_CONTEXT_WINDOW
    assert cost("openai", GATEWAY, "(large", USAGE) is None


@pytest.mark.parametrize("name", [name for name in KNOWN if name not in ("openrouter", "ollama")])
def test_default_models_have_a_price(name: str) -> None:
    assert cost(name, GATEWAY, DEFAULT_MODELS[name], USAGE)


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.1:11434", "http://127.0.0.1:11434/v1/"])
def test_ollama_host_names_the_server(host: str) -> None:
    assert base_url("ollama", host) == "http://127.0.0.1:11434/v1"
