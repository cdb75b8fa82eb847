"""Reads a provider's error: its reason, and whatever it states that helps to cure it."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from outlast.contracts.base import THINKING_LEVELS, Thinking
from outlast.contracts.calls import Diagnosis
from outlast.providers import rules
from outlast.providers.complaint import Complaint, presentable, read
from outlast.providers.loose import as_count
from outlast.providers.rules import Rule
from outlast.providers.waits import stated_wait

_LEVEL_LIST = re.compile(
    r"(?:(?<!un)supported (?:\w+ )?(?:values|levels|efforts)"
    "|(?<!in)valid (?:values|levels|options)|allowed values"
    r"|one of|(?:should|must) be|expected|only supports?|supports only|please use|supported:)(.{0,160})"
)
_NO_SETTING = rules.any_of(
    "unrecogni|unknown (param|field|name|arg)|unsupported param|extra (inputs|forbidden)|unexpected keyword",
    "(not|n't) support (the )?(parameter|thinking|reasoning)",
    r"(effort|thinking|reasoning|config|budget) is (not supported|not enabled|unsupported)",
)
_MANDATORY = rules.any_of(
    "mandatory|only works in thinking|(cannot|can't) be (disabled|turned off)|disabled is not"
)


def diagnose(
    status: int | None,
    headers: Mapping[str, str],
    body: str,
    *,
    in_stream: bool = False,
    key: str | None = None,
) -> Diagnosis:
    """`key` is kept out of the message, as are all the keys that this process knows."""
    complaint = read(status, {name.lower(): str(value) for name, value in headers.items()}, body)
    rule = _rule_for(complaint)
    diagnosis = Diagnosis(
        reason=rule.reason,
        message=presentable(_message(complaint, body), key),
        status=complaint.status,
        in_stream=in_stream,
        retry_after_s=stated_wait(complaint, is_throttle=rule.reason == "rate_limit"),
        rejected=rule.rejected,
        switch=rule.switch and rule.switch.value,
    )
    if rule.reason == "context_overflow":
        return diagnosis.but(**_sizes(complaint))
    if rule.reason == "thinking_unsupported" and not rule.switch:
        return diagnosis.but(thinking_levels=_thinking_levels(complaint))
    if rule.reason == "image_too_large":
        return diagnosis.but(image_edge_limit=_number(rules.IMAGE_EDGE_LIMIT, complaint))
    if rule.rejected == "output_cap":
        beyond = _number(rules.OUTPUT_LIMIT_EXCLUSIVE, complaint)
        return diagnosis.but(output_limit=beyond - 1 if beyond else _number(rules.OUTPUT_LIMIT, complaint))
    return diagnosis


def _rule_for(complaint: Complaint) -> Rule:
    status = complaint.status if complaint.status and complaint.status >= 300 else 0
    if not complaint.is_page:
        for rule in rules.RULES:
            if status in rule.statuses and rule.pattern.search(complaint.words):
                return rule
    elif status == 403:  # a firewall, which never saw the key
        return Rule("server_error", rules.ANYTHING)
    reason = rules.BY_STATUS.get(status, "bad_request" if 300 <= status < 500 else "server_error")
    return Rule(reason, rules.ANYTHING)


def _message(complaint: Complaint, body: str) -> str:
    status = complaint.status or 0
    said = complaint.prose or ", ".join(complaint.codes) or ("" if complaint.is_page else body.strip())
    if 300 <= status < 400:
        said = (
            f"a redirect to {complaint.headers.get('location', 'nowhere')}; correct the provider's base_url"
        )
    said = said or "the provider gave no explanation"
    return f"HTTP {status}: {said}" if status >= 300 else said


def _number(patterns: Iterable[str], complaint: Complaint) -> int | None:
    found = (rules.any_of(pattern).search(complaint.words) for pattern in patterns)
    return next((as_count(each[1]) for each in found if each and as_count(each[1])), None)


def _sizes(complaint: Complaint) -> dict[str, Any]:
    if re.search(r"\d ?(bytes|[km]i?b|characters|chars)\b|string too long", complaint.words) and (
        "context length" not in complaint.words
    ):
        return {}  # a limit, but not in tokens
    limit = as_count(complaint.figures.get("n_ctx")) or _number(rules.CONTEXT_LIMIT, complaint)
    prompt = as_count(complaint.figures.get("n_prompt_tokens")) or _number(rules.PROMPT_TOKENS, complaint)
    completion = _number(rules.COMPLETION_TOKENS, complaint)
    if itemised := re.findall(r"(\d{1,9}) (?:of \w+ input|in the (?:messages|functions))", complaint.words):
        prompt = sum(map(int, itemised))
    sizes: dict[str, Any] = {"context_limit": limit, "prompt_tokens": prompt}
    is_exact = "at least" not in complaint.words  # vLLM stops counting once the sum is over
    if limit and prompt and completion and is_exact and prompt < limit < prompt + completion:
        sizes |= {"rejected": "output_cap", "output_limit": limit - prompt}
    return sizes


def _thinking_levels(complaint: Complaint) -> tuple[Thinking, ...] | None:
    if listing := _LEVEL_LIST.search(complaint.prose[:4000].lower()):
        offered = re.split(r"\. |\b(?:got|but|received|input_value)\b", listing[1])[0]
        named = {"off" if word == "none" else word for word in re.findall(r"[a-z]+", offered)}
        if levels := tuple(level for level in THINKING_LEVELS if level in named):
            return levels
    if "function tools with reasoning effort" in complaint.words:  # OpenAI's newer models, on Chat
        return ("off",)
    if _MANDATORY.search(complaint.words):
        return THINKING_LEVELS[1:]
    return () if _NO_SETTING.search(complaint.words) else None
