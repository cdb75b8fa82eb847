"""Tells a model's own words from the code that it shows."""

import re

# A fence that holds three backticks at the start of a line has more than three itself.
_FENCE = re.compile(r"^[ \t]*(`{3,}|~{3,})([^`\n]*)$", re.MULTILINE)
_SPAN = re.compile(r"``[^\n]{1,1000}?``|`[^`\n]{1,1000}`")


def fenced(text: str) -> list[tuple[int, int, str]]:
    """Where each closed code block starts and ends, and what it holds."""
    blocks = []
    opening = None
    for fence in _FENCE.finditer(text):
        if opening is None:
            opening = fence
        elif fence[1].startswith(opening[1]) and not fence[2].strip():
            blocks.append((opening.start(), fence.end(), text[opening.end() + 1 : fence.start()]))
            opening = None
    return blocks


def without_code(text: str) -> str:
    """The text with its code blanked out, and everything else in its place."""
    pieces, at = [], 0
    for start, end, _ in fenced(text):
        pieces += [text[at:start], "`" * (end - start)]
        at = end
    pieces.append(text[at:])
    pieces[::2] = [_SPAN.sub(lambda span: "`" * len(span[0]), each) for each in pieces[::2]]
    return "".join(pieces)
