"""Recognises replies that leave the user with nothing: silence, bare reasoning, or a promise of work.

To correct a real answer is worse than to let a promise pass, so a reply counts as a promise only when
each of its sentences is accounted for, or when it breaks off at "now I'll…". Patterns see only text of
bounded length, in the form that `_plain` gives it.
"""

import re
import unicodedata
from typing import Literal

from outlast.contracts.transcript import Reasoning, Reply
from outlast.policy import phrases

MAX_ACKNOWLEDGEMENT_CHARS = 80
MAX_PROMISE_CHARS = 1200
_PROMPT_END_CHARS = 600
"""A long prompt says what it wants at its start or its end. Its middle is material."""


def is_acknowledgement(prompt: str) -> bool:
    """Whether the user only says to go ahead."""
    prompt = prompt.strip()
    if len(prompt) > MAX_ACKNOWLEDGEMENT_CHARS or "\n" in prompt or "?" in (text := _plain(prompt)):
        return False
    rest = "".join(char for char in text if char.isalnum())
    agreed = False
    while rest:
        phrase = next((phrase for phrase in phrases.ACKNOWLEDGING if rest.startswith(phrase)), None)
        if phrase is None:
            return False
        agreed |= phrase in phrases.GO_AHEAD
        rest = rest.removeprefix(phrase)
    return agreed


def flaw_of(
    reply: Reply, prompt: str, *, has_tools: bool
) -> Literal["planning_only", "reasoning_only", "empty_response"] | None:
    if reply.calls:
        return None
    thought, text = _split_thought(reply.text)
    if not text:
        reasoned = thought or any(isinstance(part, Reasoning) for part in reply.parts)
        return "reasoning_only" if reasoned else "empty_response"
    if has_tools and reply.stop_reason == "end" and only_promises(text) and not _wants_words(prompt):
        return "planning_only"
    return None


_BLANK = " \t\r\n\f\v\xa0\u200b\u200c\u200d\u2060\u3000\ufeff"
_THOUGHT = re.compile(
    rf"[{_BLANK}]*+<(think|thinking|thought|reasoning)>(.*?)(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE
)


def _split_thought(text: str) -> tuple[bool, str]:
    """Whether the text opens with reasoning in tags, as some servers leave it, and what follows that."""
    thought, at = False, 0
    while block := _THOUGHT.match(text, at):
        thought, at = thought or bool(block[2].strip()), block.end()
    return thought, text[at:].strip().strip(_BLANK)


def _wants_words(prompt: str) -> bool:
    """Whether a statement of intent can be the very thing that the user asked for."""
    if len(prompt) > 2 * _PROMPT_END_CHARS:
        prompt = f"{prompt[:_PROMPT_END_CHARS]}\n{prompt[-_PROMPT_END_CHARS:]}"
    text = _plain(prompt)
    if phrases.HOLDS_BACK.search(text):
        return True
    return bool(phrases.ASKS_FOR_WORDS.search(text)) and not phrases.ASKS_FOR_DEEDS.search(text)


def only_promises(text: str) -> bool:
    if len(text) > MAX_PROMISE_CHARS or "```" in text or "NO_REPLY" in text:
        return False
    text = _plain(text)
    if phrases.HANDS_OVER.search(text):
        return False
    sentences = [piece for piece in phrases.BREAK.split(text) if _bare(piece)]
    promised = False
    for sentence in sentences:
        lead = _lead_to_promise(bare := _bare(sentence))
        if (lead is not None and phrases.LEAD_IN.fullmatch(lead)) or phrases.PLAN_HEADING.fullmatch(bare):
            promised = True
        elif not _says_nothing(sentence, after_promise=promised):
            last = _bare(sentences[-1])
            return _lead_to_promise(last) is not None and bool(phrases.AT_ONCE.search(last))
    return promised


def _says_nothing(sentence: str, *, after_promise: bool) -> bool:
    """Whether it is an aside, or a step of the work that was promised."""
    bare = _bare(sentence)
    is_step = after_promise and (phrases.STEP.match(bare) or phrases.LIST_ITEM.match(sentence))
    return bool(is_step or phrases.ASIDE.search(bare)) and not phrases.REPORT.search(bare)


def _lead_to_promise(sentence: str) -> str | None:
    """The words before the sentence's promise of work, or None if it makes none."""
    promise = phrases.PROMISE.search(sentence)
    if not promise or phrases.REPORT.search(sentence) or phrases.FIGURE_OF_SPEECH.search(sentence):
        return None
    return sentence[: promise.start()]


_LOOKALIKES = str.maketrans("’‘ʼ“”。", "'''\"\"\n", "*`")
_QUOTATION = re.compile(r'"[^"\n]*"|「[^」\n]*」|^>.*', re.MULTILINE)


def _plain(text: str) -> str:
    """Lower case, with ASCII punctuation and no emphasis. What is quoted is not the writer's own word."""
    text = unicodedata.normalize("NFKC", text).casefold().translate(_LOOKALIKES).replace("...", "…")
    return re.sub(r"[^\S\n]+", " ", _QUOTATION.sub("it", text))


def _bare(sentence: str) -> str:
    """Without its list marker and its opening pleasantries."""
    return phrases.OPENING.sub("", sentence, count=1).strip(" ,.:-")
