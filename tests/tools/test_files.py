import os
import re
import tracemalloc
from pathlib import Path
from typing import Any

import pytest

from outlast.tools import files
from outlast.tools.contract import Tool, ToolError
from outlast.tools.files import edit, ls, read, write
from tests.tools.support import context_in, picture, png


async def use(tool: Tool, workspace: Path, **arguments: Any) -> str:
    return (await tool.run(arguments, context_in(workspace))).text


def test_only_looking_is_idempotent() -> None:
    assert [tool.spec.name for tool in files.TOOLS if tool.idempotent] == ["read", "ls"]


async def test_what_is_written_can_be_listed_and_read(tmp_path: Path) -> None:
    await use(write, tmp_path, path="notes/账.txt", content="one\ntwo\nthree")
    (tmp_path / "link").symlink_to("notes")
    assert await use(ls, tmp_path) == "link@\nnotes/"
    assert await use(ls, tmp_path, path="link") == "账.txt"
    assert await use(read, tmp_path, path=str(tmp_path / "notes/账.txt")) == "one\ntwo\nthree"
    page = await use(read, tmp_path, path="link/账.txt", offset=2, limit=1)
    assert page == "two\n[There is more. Continue with offset=3.]"
    with pytest.raises(ToolError, match="ends at line 3"):
        await use(read, tmp_path, path="link/账.txt", offset=9)


async def test_pages_add_up_to_the_file_and_split_no_word(tmp_path: Path) -> None:
    content = "short\n" * 2500 + "长 sk-0123456789 " * 9000 + "\n" + "x" * 60_000 + "\nlast"
    (tmp_path / "big").write_text(content)
    pages, place = [], {}
    while True:
        page = await use(read, tmp_path, path="big", **place)
        note = re.search(r"(\n\[The line goes on|\[There is more).*\]$", page)
        pages.append(page[: note.start()] if note else page)
        if not note:
            break
        place = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", note[0])}
    assert "".join(pages) == content
    assert sum(page.count("sk-0123456789") for page in pages) == 9000
    assert max(map(len, pages)) <= files.PAGE_CHARS


async def test_a_huge_line_is_passed_in_little_memory(tmp_path: Path) -> None:
    (tmp_path / "big").write_text("x" * 30_000_000 + "\nafter")
    tracemalloc.start()
    try:
        assert await use(read, tmp_path, path="big", offset=2) == "after"
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


async def test_a_long_listing_comes_in_pages(tmp_path: Path) -> None:
    for n in range(files.PAGE_ENTRIES + 1):
        (tmp_path / f"{n:04}").touch()
    assert (await use(ls, tmp_path)).endswith("0499\n[There is more. Continue with offset=501.]")
    assert await use(ls, tmp_path, offset=501) == "0500"


async def test_an_image_is_known_by_its_content(tmp_path: Path) -> None:
    (tmp_path / "chart.dat").write_bytes(png())
    assert (await read.run({"path": "chart.dat"}, context_in(tmp_path))).images == (picture(),)


@pytest.mark.parametrize(
    ("path", "cause"), [("binary", "is binary"), ("fifo", "pipe"), (".", "folder"), ("gone", "No such file")]
)
async def test_what_cannot_be_read_says_why(tmp_path: Path, path: str, cause: str) -> None:
    (tmp_path / "binary").write_bytes(b"\x7fELF\0\0")
    os.mkfifo(tmp_path / "fifo")
    with pytest.raises(ToolError, match=cause):
        await use(read, tmp_path, path=path)


async def test_a_pipe_is_not_written_to(tmp_path: Path) -> None:
    os.mkfifo(tmp_path / "fifo")
    with pytest.raises(ToolError, match="pipe"):
        await use(write, tmp_path, path="fifo", content="x")


@pytest.mark.parametrize(
    "path", ["../secret", "{outside}/secret", "file", "folder/secret", "dangling", "loop/../file", "a\0b"]
)
async def test_no_tool_leaves_the_workspace(tmp_path: Path, path: str) -> None:
    workspace = tmp_path / "workspace"
    workspace.mkdir()
    (tmp_path / "secret").write_text("old")
    for name, target in {"file": "../secret", "folder": "..", "dangling": "../new", "loop": "loop"}.items():
        (workspace / name).symlink_to(target)
    calls = [
        (read, {}),
        (ls, {}),
        (write, {"content": "new"}),
        (edit, {"old_text": "old", "new_text": "new"}),
    ]
    for tool, arguments in calls:
        with pytest.raises(ToolError, match="in the workspace"):
            await use(tool, workspace, path=path.format(outside=tmp_path), **arguments)
    assert (tmp_path / "secret").read_text() == "old" and not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a.c abc", "a.c", r"\1", rb"\1 abc"),
        (b"\xef\xbb\xbfa\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"\xef\xbb\xbfx\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb\r\n", "a\r\n", "x\r\n", b"x\r\nb\r\n"),
        (b"caf\xe9\r\na\nb\n", "a\nb", "c\nd", b"caf\xe9\r\nc\nd\n"),
    ],
)
async def test_an_edit_changes_nothing_else(
    tmp_path: Path, before: bytes, old: str, new: str, after: bytes
) -> None:
    file = tmp_path / "file"
    file.write_bytes(before)
    file.chmod(0o750)
    await use(edit, tmp_path, path="file", old_text=old, new_text=new)
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (after, 0o750)


@pytest.mark.parametrize(("old", "cause"), [("aa", "more than once"), ("b", "is not in")])
async def test_an_edit_needs_exactly_one_match(tmp_path: Path, old: str, cause: str) -> None:
    (tmp_path / "file").write_text("aaa")
    with pytest.raises(ToolError, match=cause):
        await use(edit, tmp_path, path="file", old_text=old, new_text="")


async def test_a_failed_write_leaves_the_old_file(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    def full(_: int) -> None:
        raise OSError(28, "No space left on device")

    (tmp_path / "file").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ToolError, match="No space"):
        await use(write, tmp_path, path="file", content="new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
