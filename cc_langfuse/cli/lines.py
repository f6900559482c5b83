"""Plain lines of output, for commands that must start faster than rich loads."""

from __future__ import annotations

from collections.abc import Iterable


def print_lines(lines: Iterable[str]) -> None:
    from cc_langfuse.figures import printable

    print("\n".join(map(printable, lines)), flush=True)
