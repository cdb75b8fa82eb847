"""The tools `read`, `ls`, `write` and `edit`, which stay inside the workspace."""

import heapq
import io
import os
import re
import shutil
import stat
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, BinaryIO, TextIO

from pydantic import Field

from outlast.content import images
from outlast.errors import InvalidRequest
from outlast.tools.contract import Tool, ToolContext, ToolError, ToolOutput
from outlast.tools.excerpt import without_last_word
from outlast.tools.functions import tool
from outlast.tools.workspace import inside

PAGE_LINES = 2000
PAGE_CHARS = 50_000
PAGE_ENTRIES = 500
MAX_LOADED_BYTES = 100 * 2**20
"""The largest file that is held in memory whole: an image, or a file to edit."""

FilePath = Annotated[str, Field(min_length=1, description="Relative to the workspace.")]

# Sessions may share a workspace, and an edit must not undo a change made while it had the file open.
_changing = threading.Lock()


@tool(idempotent=True)
def read(
    context: ToolContext,
    path: FilePath,
    offset: Annotated[int, Field(ge=0, description="The line to start at.")] = 1,
    limit: Annotated[int, Field(ge=1, description="The most lines to return.")] = PAGE_LINES,
    column: Annotated[int, Field(ge=0, description="Where to start in a very long line.")] = 1,
) -> str | ToolOutput:
    """Read a text file or look at an image. A long file comes a page at a time."""
    with _located(path, context) as target, _open_regular(target) as file:
        is_binary = b"\0" in file.read(8192)
        file.seek(0)
        if is_binary:
            return _as_image(file, path)
        with io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace", newline="\n") as text:
            return _page(text, max(offset, 1), max(column, 1), limit)


@tool(idempotent=True)
def ls(
    context: ToolContext,
    path: Annotated[str, Field(description="Relative to the workspace.")] = ".",
    offset: Annotated[int, Field(ge=0, le=1_000_000, description="The entry to start at.")] = 1,
) -> str:
    """List a folder by name. Folders end in /, and links in @."""
    skipped = max(offset, 1) - 1
    with _located(path, context) as target, os.scandir(target) as entries:
        names = heapq.nsmallest(skipped + PAGE_ENTRIES + 1, map(_listed, entries))[skipped:]
    if len(names) > PAGE_ENTRIES:
        names[-1] = f"[There is more. Continue with offset={skipped + PAGE_ENTRIES + 1}.]"
    return "\n".join(names) or ("[No more entries.]" if skipped else "[The folder is empty.]")


@tool
def write(context: ToolContext, path: FilePath, content: str) -> str:
    """Create a text file, or replace all of its content. Missing folders are created."""
    data = content.encode()
    with _located(path, context) as target, _changing:
        _replace(target, data)
    return f"Wrote {len(data):,} bytes to {path}."


@tool
def edit(
    context: ToolContext,
    path: FilePath,
    old_text: Annotated[str, Field(min_length=1, description="Must occur exactly once in the file.")],
    new_text: str,
) -> str:
    """Replace one exact passage of a text file."""
    with _located(path, context) as target, _changing:
        with _open_regular(target) as file:
            data = _whole(file, path)
        # Done on bytes, so that all else stays as it is: a BOM, line endings, another encoding.
        start, end = _only_match(data, old_text, path)
        newline = b"\r\n" if 2 * data.count(b"\r\n") > data.count(b"\n") else b"\n"
        _replace(target, data[:start] + newline.join(_lines(new_text)) + data[end:])
    line = data.count(b"\n", 0, start) + 1
    return f"Edited {path} at line {line}."


TOOLS: list[Tool] = [read, ls, write, edit]


@contextmanager
def _located(path: str, context: ToolContext) -> Iterator[Path]:
    """Gives the real path, and words what the system says of it for the model."""
    target = inside(context.workspace, path)
    if target is None:
        raise ToolError(f"{path!r} does not lead to a place in the workspace. Use a path inside it.")
    try:
        yield target
    except OSError as error:
        raise ToolError(f"{path}: {error.strerror or error}.") from None


def _require_regular(target: Path) -> None:
    mode = target.stat().st_mode
    if stat.S_ISDIR(mode):
        raise IsADirectoryError("It is a folder. Name a file in it")
    if not stat.S_ISREG(mode):
        raise OSError("It is a pipe, socket or device. Only regular files can be used")


def _open_regular(target: Path) -> BinaryIO:
    _require_regular(target)
    # The flags matter only if a link or a pipe has taken the file's place since it was checked.
    return open(target, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK))


def _whole(file: BinaryIO, path: str) -> bytes:
    if os.fstat(file.fileno()).st_size > MAX_LOADED_BYTES:
        raise ToolError(
            f"{path} is over {MAX_LOADED_BYTES >> 20} MB, too large to load. Use a command on it."
        )
    return file.read()


def _as_image(file: BinaryIO, path: str) -> ToolOutput:
    try:
        image = images.load(_whole(file, path))
    except InvalidRequest as error:
        raise ToolError(f"{path} is binary, and only UTF-8 text and images can be read. {error}") from None
    return ToolOutput(f"The image {path}:", images=(image,))


def _page(text: TextIO, offset: int, column: int, limit: int) -> str:
    _skip_to(text, offset, column)
    lines: list[str] = []
    room = PAGE_CHARS
    while line := text.readline(PAGE_CHARS + 1):
        if len(line) > PAGE_CHARS and not lines:
            part = without_last_word(line[:PAGE_CHARS]) or line[:PAGE_CHARS]
            return f"{part}\n[The line goes on. Continue with offset={offset}, column={column + len(part)}.]"
        if len(line) > room or len(lines) == limit:
            return "".join(lines) + f"[There is more. Continue with offset={offset + len(lines)}.]"
        lines.append(line)
        room -= len(line)
    if not lines and (offset, column) != (1, 1):
        raise ToolError("The file ends just before that place. Use a smaller offset.")
    return "".join(lines) or "[The file is empty.]"


def _skip_to(text: TextIO, line: int, column: int) -> None:
    """Reads in pieces, since one line may be larger than memory."""
    at = 1
    while at < line:
        piece = text.readline(PAGE_CHARS)
        if not piece:
            raise ToolError(f"The file ends at line {at}. Use a smaller offset.")
        at += piece.endswith("\n")
    while column > 1:
        piece = text.readline(min(column - 1, PAGE_CHARS))
        if not piece or piece.endswith("\n"):
            raise ToolError(f"Line {line} is shorter than that. Use a smaller column.")
        column -= len(piece)


def _listed(entry: os.DirEntry[str]) -> str:
    mark = "@" if entry.is_symlink() else "/" if entry.is_dir() else ""
    return os.fsencode(entry.name).decode(errors="replace") + mark


def _lines(text: str) -> list[bytes]:
    return text.encode().replace(b"\r\n", b"\n").split(b"\n")


def _only_match(data: bytes, passage: str, path: str) -> tuple[int, int]:
    """Models write \\n whatever the file has, so either line ending matches."""
    pattern = re.compile(rb"(?:\r\n|(?<!\r)\n)".join(map(re.escape, _lines(passage))))
    match = pattern.search(data)
    if not match:
        raise ToolError(f"old_text is not in {path}. Read the file, and copy the passage with its spacing.")
    if pattern.search(data, match.start() + 1):
        raise ToolError(f"old_text occurs more than once in {path}. Include more of the text around it.")
    return match.span()


def _replace(target: Path, data: bytes) -> None:
    """Whenever the worker dies, the file holds either all of the old content or all of the new."""
    exists = os.path.lexists(target)
    if exists:
        _require_regular(target)
        if not os.access(target, os.W_OK):
            raise PermissionError("It is read-only")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".outlast-{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            if exists:
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
