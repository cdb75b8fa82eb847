"""Recognises a tool call that a model wrote as text, as when its server has no parser for the markup.

Such text is never run: it may as well have come from a web page that the model quotes.
"""

import re
from collections.abc import Collection
from itertools import islice

from pydantic_core import from_json

from outlast.content.markdown import fenced, without_code
from outlast.policy.flaws import only_promises

# Each is a tag and the start of what follows it in a call, so that a tag alone is not one.
_MARKUP = re.compile(
    r"""
    <(?:\w+:)?(?:tool|function)[_-]?(?:calls?|use|code)?s?(?:\ [^<>\n]{1,100})?>\s*+   # Hermes, Qwen, GLM
        (?:[{\[]|<[a-z｜|]|`{3}|[\w.-]{1,64}+\s*+(?:[{(]|<[a-z/]))
    | <(?:function|parameter)=[\w."'-]{1,70}>\s*+(?![a-z]+\ [a-z]+\ )\S                # Qwen Coder, Llama
    | <(?:\w+:)?(?:invoke|function|tool_call)\ name=["']                               # MiniMax
    | <arg_key>\w                                                                      # GLM
    | <\ ?[｜|]+\ ?DSML\ ?[｜|]+[\w\ -]{1,64}+(?:=|>\s*+<)                              # DeepSeek
    | <[｜|](?:tool[_▁]?calls?\w{0,20}+(?:▁begin)?|python_tag|python_start|action_start|start_action)[｜|]?>
        \s*+(?:[{\[<]|[\w.-]{1,80}+[:({<])                                             # Kimi, Gemma, Llama
    | <start_function_call>call:                                                       # Gemma
    | \[TOOL_(?:CALLS?|REQUEST)\]\s*+(?:[{\[]|[\w-]{1,64}+\s*+[{\[])                   # Mistral
    | (?:<\|channel\|>)?(?:commentary\ |analysis\ |assistant\ )?to=functions\.[\w-]{1,64}+\s*+(?:[{<]|json)
    | functools\[\{                                                                    # Phi
    | ✿FUNCTION✿:\ ?\w
    | ^Action:\ ?[\w-]{1,64}\s*+^Action\ Input:
    | \[(?:Called\ the\ tool|Calling\ tool:?|Tool\ call:)\ ["']?[\w-]{1,64}            # from the history
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_STARTS_APART = re.compile(r"(?:^|\n|[.!?:。！？：>] ?)[ \t]*\Z")
_BARE_START = re.compile(r"(?:^|(?<=[.:] ))(?:[\[{<]|[\w.-]{1,80}\()", re.MULTILINE)
_NAME_KEYS = ("name", "tool", "tool_name", "function", "action")
_ARGUMENT_KEYS = {"arguments", "parameters", "args", "input", "params", "action_input", "tool_input"}
_NEARBY_CHARS = 200
_MOST_PLACES = 20


def has_leaked_call(text: str, prompt: str, tools: Collection[str]) -> bool:
    text = text.strip()
    if _is_bare_call(text, tools):
        return True
    if _parsed(text) is not None:  # an answer in JSON, whatever its strings hold
        return False
    return _has_markup(text, prompt, tools) or _ends_in_a_call(text, tools)


def begins_with_a_call(text: str, tools: Collection[str]) -> bool:
    return bool(_MARKUP.match(text.strip())) or _is_bare_call(text.strip(), tools)


def _has_markup(text: str, prompt: str, tools: Collection[str]) -> bool:
    """An example differs from a call in that the reply goes on about it, or that its tool is made up."""
    for found in islice(_MARKUP.finditer(without_code(text)), _MOST_PLACES):
        start = found.start()
        is_ours = _names_a_tool(text[start : start + _NEARBY_CHARS], tools)
        is_at_an_end = start == 0 or text.endswith((">", "}", "]"))
        stands_apart = bool(_STARTS_APART.search(text[max(start - 20, 0) : start]))
        is_the_subject = re.split(r"(?<=.)[\s=>\]]", found[0], maxsplit=1)[0].lower() in prompt.lower()
        if is_the_subject:
            if is_ours and start == 0:
                return True
        elif is_at_an_end or (is_ours and stands_apart):
            return True
    return False


def _ends_in_a_call(text: str, tools: Collection[str]) -> bool:
    """A call in a code block or without markup counts only after nothing but a promise to make it."""
    for start, end, code in fenced(text)[-1:]:
        code = code.strip()
        if end == len(text) and (start == 0 or only_promises(text[:start])):
            is_markup = _MARKUP.match(code) and _names_a_tool(code[:_NEARBY_CHARS], tools)
            is_program = re.match(r"`+(py|python|js|javascript|ts)\b", text[start:])
            return bool(is_markup) or (not is_program and _is_bare_call(code, tools))
    found = _BARE_START.search(text)
    if not found or not only_promises(text[: found.start()]):
        return False
    return _is_bare_call(text[found.start() :].strip(), tools)


def _is_bare_call(text: str, tools: Collection[str]) -> bool:
    """Whether all of it is a call of one of the tools, in JSON, in Python or as an XML element."""
    if python := re.match(r"\[?(?:print\()?(?:default_api\.|functions\.)?([\w-]+)\((?:\w+ ?=|\)|\{\")", text):
        return python[1] in tools and text.endswith((")", ")]"))
    if element := re.match(r"<([\w-]+)(?:>\s*[<{]| \w+=)", text):
        return element[1] in tools and text.endswith(">")
    value = _parsed(text) or _parsed(text.partition("\n")[0])
    if isinstance(value, dict):
        value = value.get("tool_calls") or value.get("tool_call") or value.get("function_call") or value
    call = value[0] if isinstance(value, list) and value else value
    if isinstance(call, dict) and isinstance(call.get("function"), dict):
        call = call["function"]
    if not isinstance(call, dict) or "description" in call:  # a tool's definition has one
        return False
    names = (str(call.get(key)).removeprefix("functions.") for key in _NAME_KEYS if key in call)
    return any(name in tools for name in names) and bool(_ARGUMENT_KEYS & call.keys())


def _names_a_tool(text: str, tools: Collection[str]) -> bool:
    return any(word in tools for word in re.findall(r"[A-Za-z0-9_-]+", text))


def _parsed(text: str) -> object:
    try:
        return from_json(text)
    except ValueError:
        return None
