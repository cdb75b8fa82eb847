"""Tables. Every cell is plain text to rich, never markup."""

import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from outlast.cli.output import harmless, is_terminal

_UNLIMITED = 10_000


def console() -> Console:
    """Folds no line for a pipe, so that grep finds whole rows."""
    return Console(width=None if is_terminal(sys.stdout) else _UNLIMITED)


def cell(text: object, style: str = "") -> Text:
    if isinstance(text, Text):
        return text
    return Text(f"{text:,}" if isinstance(text, int) else harmless(str(text or "")), style)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that begins with `>` is aligned to the right. A column that is all None is left out."""
    rows = list(rows)
    shown = [number for number in range(len(headings)) if any(row[number] is not None for row in rows)]
    table = Table(box=None, pad_edge=False, header_style="bold dim")
    for heading in (headings[number] for number in shown):
        table.add_column(
            heading.removeprefix(">"), justify="right" if heading.startswith(">") else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(cell(row[number]) for number in shown))
    console().print(table)
