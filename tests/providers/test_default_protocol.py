import pytest

from outlast.config import load_config


@pytest.mark.parametrize(
    ("section", "variable", "name", "api"),
    [
        ("", "", "openai", "openai-responses"),
        ("", "https://eu.api.openai.com/v1", "openai", "openai-responses"),
        ("", "http://127.0.0.1:9/v1", "openai", "openai-chat"),
        ('[providers.openai]\nbase_url = "https://api.openai.com.example/v1"', "", "openai", "openai-chat"),
        ('[providers.openai]\napi = "openai-chat"', "", "openai", "openai-chat"),
        ('[providers.second]\nbase_url = "https://api.openai.com/v1"', "", "second", "openai-responses"),
    ],
)
def test_only_openais_own_host_gets_responses_unasked(home, monkeypatch, section, variable, name, api):
    (home / "outlast.toml").write_text(section)
    monkeypatch.setenv("OPENAI_BASE_URL", variable)
    assert load_config().providers[name].api == api
