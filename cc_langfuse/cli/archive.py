"""`merge`, `export`, `prune` and `forget`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Literal

import typer

from cc_langfuse.cli.common import AsJson, EnvFile, StateDir, current_store, open_store, print_json, settings_for
from cc_langfuse.errors import UserError

if TYPE_CHECKING:
    from cc_langfuse.settings import Settings

commands = typer.Typer()


@commands.command()
def merge(
    context: typer.Context,
    sources: Annotated[
        list[Path], typer.Argument(metavar="OTHER.db...", help="A store, an archive, or a folder of archives.")
    ],
    as_json: AsJson = False,
    state_dir: StateDir = None,
    env_file: EnvFile = None,
) -> None:
    """Add the sessions of another machine's store, or bring back pruned text. The source is not changed."""
    from cc_langfuse.figures import plural
    from cc_langfuse.operate import archive

    settings = settings_for(context)
    with open_store(settings) as store:
        merged = archive.merge(store, [source.expanduser() for source in sources], settings)
    if as_json:
        print_json(merged)
    else:
        gained = f"{plural(merged.observations, 'observation')} in {plural(len(merged.sessions), 'session')}"
        print(f"Merged {gained}." if merged.sessions else "Nothing new to merge.")
        if merged.forgotten:
            print(f"Passed over {plural(len(merged.forgotten), 'forgotten session')}.")
    if merged.damaged:
        raise UserError(
            f"{', '.join(map(str, merged.damaged))} is damaged; all that could be read was merged. "
            "If it is a copy, copy it again while its watcher is stopped, and merge that."
        )


@commands.command()
def export(
    context: typer.Context,
    session: Annotated[str, typer.Argument(metavar="[SESSION]", help="An id or its start. Default: all.")] = "",
    format: Annotated[
        Literal["jsonl", "csv", "html", "graph"] | None,
        typer.Option(help="html and graph are of one session. Default: by the suffix of --output, else jsonl."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.")
    ] = None,
    since: Annotated[str, typer.Option(metavar="WHEN", help="From this date, or an age such as 7d.")] = "",
    until: Annotated[str, typer.Option(metavar="WHEN", help="Up to and including this date.")] = "",
    project: Annotated[str, typer.Option(metavar="NAME", help="Only this project.")] = "",
    timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="The zone of --since and --until.")] = None,
    state_dir: StateDir = None,
    env_file: EnvFile = None,
) -> None:
    """Write observations as JSONL or CSV, or one session as a page or a graph."""
    from cc_langfuse.operate import exporting
    from cc_langfuse.reports.selection import select

    settings = settings_for(context, CC_LANGFUSE_TIMEZONE=timezone)
    selection = select(since, until, project, settings.timezone)
    with current_store(settings) as store:
        selection = selection.as_stored(store)
        write = exporting.exporter(store, settings, format or exporting.format_for(output), session, selection)
        with _destination(output and output.expanduser(), settings) as file:
            write(file)


@contextmanager
def _destination(output: Path | None, settings: Settings) -> Iterator[IO[bytes]]:
    from cc_langfuse.operate.files import replacing

    if output is None or str(output) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif output.exists() and not output.is_file():
        # A pipe or a device must be written to, not replaced.
        with output.open("wb") as file:
            yield file
    elif output.resolve().parent == settings.state_dir and output.name.startswith(settings.store_path.stem):
        raise UserError(f"{output} belongs to the store. Name another file with --output.")
    elif output.suffix == ".jsonl" and any(map(output.resolve().is_relative_to, settings.watch_dirs)):
        raise UserError(f"{output} is a transcript, or would be read as one. Name a file outside the watched folders.")
    else:
        with replacing(output) as file:
            yield file
        print(f"Wrote {output}.", file=sys.stderr)


@commands.command()
def prune(
    context: typer.Context,
    older_than: Annotated[
        str, typer.Option(metavar="AGE|DATE", help="Sessions that ended before then: 90d, 12w, or a date.")
    ],
    as_json: AsJson = False,
    state_dir: StateDir = None,
    env_file: EnvFile = None,
) -> None:
    """Move the text of old sessions to a compressed archive. Totals and anything undelivered stay."""
    from cc_langfuse.figures import plural
    from cc_langfuse.operate.archive import archive_file, pruning
    from cc_langfuse.operate.status import size

    settings = settings_for(context)
    before_ms, folder = pruning.cutoff(older_than, settings), archive_file.archive_folder(settings)
    with current_store(settings) as store:
        pruned = pruning.prune_and_shrink(store, settings, before_ms)
    if as_json:
        print_json(pruned)
        return
    if pruned.sessions:
        print(f"Moved the text of {plural(pruned.sessions, 'session')} to {folder}; `merge` brings it back.")
        print(f"The store went from {size(pruned.bytes_before)} to {size(pruned.bytes_after)}.")
    else:
        print("Nothing to prune.")
    if pruned.undelivered:
        print(f"Kept {plural(pruned.undelivered, 'old session')} whole, since not all of it is delivered.")


@commands.command()
def forget(
    context: typer.Context,
    session: Annotated[str, typer.Argument(metavar="SESSION", help="An id, or at least 8 characters of its start.")],
    as_json: AsJson = False,
    state_dir: StateDir = None,
    env_file: EnvFile = None,
) -> None:
    """Delete a session from the store and the archive for good. It is never imported again."""
    from cc_langfuse.figures import printable
    from cc_langfuse.operate import archive

    settings = settings_for(context)
    with current_store(settings) as store:
        forgotten = archive.forget(store, settings, session)
    if as_json:
        print_json(forgotten)
        return
    print(printable(f"Forgot {forgotten.session_id}. What was sent to Langfuse stays until you delete it there."))
    if forgotten.remaining:
        print("These files may hold it too, and are yours to delete:")
        print("\n".join(printable(f"  {path}") for path in forgotten.remaining))
