import pytest

from scripts.check_models import objection, problems


def test_every_model_that_the_project_names_is_on_offer():
    assert problems() == []


@pytest.mark.parametrize("route", ["openai/gpt-5", "openai/gpt-5-mini", "anthropic/claude-2", "xai/grok-0"])
def test_a_model_that_is_gone_is_caught(route):
    assert objection(*route.split("/"))
