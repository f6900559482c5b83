"""What the agent did: its tools, its commands and its files."""

from __future__ import annotations

from cc_langfuse.insights.selection import Selection
from cc_langfuse.insights.tools import EDIT_TOOLS, READ_TOOLS
from cc_langfuse.store import activity
from cc_langfuse.store.activity import CallStats, FileStats, ToolHour
from cc_langfuse.store.database import Store


def tool_stats(store: Store, selection: Selection) -> list[CallStats]:
    """The most called first."""
    return activity.by_tool(store, selection)


def command_stats(store: Store, selection: Selection) -> list[CallStats]:
    """By program and subcommand, the most run first, as of the last `refresh_findings`."""
    return activity.by_command(store, selection)


def most_failing(stats: list[CallStats]) -> list[CallStats]:
    return sorted((row for row in stats if row.failures), key=lambda row: (-row.failures, row.calls))


def file_stats(store: Store, selection: Selection, limit: int = 0) -> list[FileStats]:
    """The most edited first, then the most read. A limit of 0 gives all."""
    return activity.by_file(store, selection, READ_TOOLS, EDIT_TOOLS, limit)


def tools_by_hour(store: Store, selection: Selection) -> list[ToolHour]:
    return activity.by_tool_and_hour(store, selection, selection.offsets(store))
