"""Providers that need no config section. Without a configured model, those whose variable is set
become the routes, in this order."""

from typing import NamedTuple

from outlast.contracts.base import Api


class Known(NamedTuple):
    api: Api
    base_url: str
    default_model: str
    key_variables: tuple[str, ...]
    """The first of these that is set holds the key."""
    url_variable: str


KNOWN = {
    "anthropic": Known(
        "anthropic",
        "https://api.anthropic.com",
        "claude-sonnet-5-5",
        ("ANTHROPIC_API_KEY",),
        "ANTHROPIC_BASE_URL",
    ),
    # Later models take tools and reasoning together only over the Responses protocol.
    "openai": Known(
        "openai-chat", "https://api.openai.com/v1", "gpt-5.2", ("OPENAI_API_KEY",), "OPENAI_BASE_URL"
    ),
    "gemini": Known(
        "gemini",
        "https://generativelanguage.googleapis.com",
        "gemini-3.8-flash",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
    ),
    "openrouter": Known(
        "openai-chat",
        "https://openrouter.ai/api/v1",
        "openrouter/auto",
        ("OPENROUTER_API_KEY",),
        "OPENROUTER_BASE_URL",
    ),
    "deepseek": Known(
        "openai-chat",
        "https://api.deepseek.com",
        "deepseek-flash",
        ("DEEPSEEK_API_KEY",),
        "DEEPSEEK_BASE_URL",
    ),
    "groq": Known(
        "openai-chat",
        "https://api.groq.com/openai/v1",
        "openai/gpt-oss-120b",
        ("GROQ_API_KEY",),
        "GROQ_BASE_URL",
    ),
    "mistral": Known(
        "openai-chat",
        "https://api.mistral.ai/v1",
        "mistral-large-latest",
        ("MISTRAL_API_KEY",),
        "MISTRAL_BASE_URL",
    ),
    "xai": Known("openai-chat", "https://api.x.ai/v1", "grok-4.7", ("XAI_API_KEY",), "XAI_BASE_URL"),
    "ollama": Known("openai-chat", "http://127.0.0.1:11434/v1", "llama3.2", (), "OLLAMA_HOST"),
}


def base_url(name: str, address: str) -> str:
    """The API's root, from the provider's own address variable if that is set."""
    if not address:
        return KNOWN[name].base_url
    if name == "groq" and not address.rstrip("/").endswith("/v1"):  # as Groq's own SDK reads it
        return address.rstrip("/") + "/openai/v1"
    if name != "ollama":
        return address
    # OLLAMA_HOST names the server, not its API, and its scheme and port are optional.
    if "://" not in address:
        address = f"http://{address}" if ":" in address else f"http://{address}:11434"
    return address.rstrip("/").removesuffix("/v1") + "/v1"
