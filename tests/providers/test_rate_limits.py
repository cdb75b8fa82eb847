import json

import pytest

from outlast.contracts.calls import StatedLimits
from outlast.providers.errors import diagnose
from outlast.providers.rate_limits import limits_in_headers


def figures(limits: StatedLimits | None):
    return limits and tuple(value for _, value in limits)


def openai_style(**values):
    return {f"x-ratelimit-{name.replace('_', '-')}": str(value) for name, value in values.items()}


TOKENS = {"limit_tokens": 6000, "remaining_tokens": 5000}


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        (
            openai_style(limit_requests=500, remaining_requests=499, reset_requests="120ms", **TOKENS),
            (500, 6000, 499, 5000),
        ),
        (
            openai_style(limit_requests=1000, remaining_requests=999, reset_requests="1m26.4s", **TOKENS),
            (None, 6000, None, 5000),
        ),
        (
            openai_style(limit_requests=50, remaining_requests=0, renewalperiod_requests=10),
            (300, None, 0, None),
        ),
        (
            openai_style(limit_requests=2500, remaining_requests=2499, reset_requests=24),
            (2500, None, 2499, None),
        ),
        (openai_style(limit_requests=150, renewalperiod_requests=86400), None),
        (openai_style(limit_tokens=-1, remaining_tokens=-1), None),
        (openai_style(remaining_requests=79), (None, None, 79, None)),
        (openai_style(limit_requests_day=14400, limit_tokens_minute=60000), (None, 60000, None, None)),
        (
            {
                "anthropic-ratelimit-requests-limit": "50",
                "anthropic-ratelimit-requests-remaining": "49",
                "anthropic-ratelimit-tokens-limit": "38000",
                "anthropic-ratelimit-input-tokens-limit": "30000",
                "anthropic-ratelimit-input-tokens-remaining": "0",
            },
            (50, 30000, 49, 0),
        ),
        (openai_style(limit_requests="9" * 400, remaining_requests="²", reset_requests="soon"), None),
        ({}, None),
    ],
    ids=[
        "openai",
        "groq by the day",
        "azure by ten seconds",
        "azure",
        "a stated day",
        "azure unknown",
        "only what remains",
        "cerebras",
        "anthropic",
        "nonsense",
        "nothing",
    ],
)
def test_headers(headers, expected):
    assert figures(limits_in_headers(headers)) == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Limit reached on requests per min (RPM): Limit 180, Used 180, Requested 1.", (180, None, 0, None)),
        ("Limit reached on tokens per minute (TPM): Limit 6000, Used 5034.", (None, 6000, None, 966)),
        ("Limit reached on tokens per day (TPD): Limit 100000, Used 97050.", None),
        ("This would exceed the rate limit of 30,000 input tokens per minute.", (None, 30000, None, None)),
        ("This would exceed the rate limit of 8,000 output tokens per minute.", None),
        ("The model is limited to 8 requests per minute.", (8, None, None, None)),
        ("Slow down.", None),
    ],
)
def test_the_words_of_a_refusal(message, expected):
    assert figures(diagnose(429, {}, json.dumps({"error": {"message": message}})).limits) == expected


def test_the_words_overrule_the_headers_and_the_headers_fill_them_out():
    headers = openai_style(limit_requests=10000, **TOKENS)
    assert figures(diagnose(429, headers, "On requests per min: Limit 3.").limits) == (3, 6000, None, 5000)


def test_googles_quotas():
    sizes = {
        "GenerateRequestsPerDayPerProjectPerModel-FreeTier": "250",
        "GenerateRequestsPerMinutePerProjectPerModel-FreeTier": "10",
        "GenerateContentInputTokensPerModelPerMinute-FreeTier": "250000",
    }
    violations = [{"quotaId": id, "quotaValue": size} for id, size in sizes.items()]
    body = json.dumps({"error": {"message": "Quota exceeded.", "details": [{"violations": violations}]}})
    assert figures(diagnose(429, {}, body).limits) == (10, 250000, 0, 0)
