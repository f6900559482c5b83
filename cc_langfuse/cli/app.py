"""The `cc-langfuse` command."""

from __future__ import annotations

import gc
import sys

import typer

from cc_langfuse.cli import archive, delivery, hooks, operate, page, reports, watch
from cc_langfuse.errors import UserError

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.callback(invoke_without_command=True)(watch.watch)
for group in (operate, delivery, page, reports, archive, hooks):
    app.add_typer(group.commands)


def main() -> None:
    try:
        app(prog_name="cc-langfuse")
    except UserError as error:
        sys.exit(f"cc-langfuse: {error}")
    except OSError as error:
        sys.exit(f"cc-langfuse: {error.filename or 'A system call failed'}: {error.strerror or error}.")
    finally:
        # Spares the exit a last search for cycles among all that was imported.
        gc.freeze()
