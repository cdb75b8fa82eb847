"""The one tool that both runners get. For Outlast it counts as having side effects, so it is claimed."""

from outlast.plugin import Plugin, tool


async def fill(size: int, row: int) -> str:
    """Returns text of the given size."""
    return (f"row {row} " * size)[:size]


plugin = Plugin("benchmark")
plugin.add_tool(tool(fill))
