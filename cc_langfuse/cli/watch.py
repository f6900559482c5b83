"""`cc-langfuse` without a command: the watcher."""

from __future__ import annotations

import os
from typing import Annotated

import typer

from cc_langfuse import __version__
from cc_langfuse.cli.common import EnvFile, StateDir, settings_for


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"cc-langfuse {__version__}")
        raise typer.Exit


def watch(
    context: typer.Context,
    transcript: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Follow this transcript and send it whole; - is standard input. Repeatable."),
    ] = None,
    watch_dir: Annotated[
        list[str] | None, typer.Option(metavar="DIR", help="Folder to watch. Repeatable. Default: ~/.claude/projects.")
    ] = None,
    no_watch: Annotated[bool, typer.Option("--no-watch", help="Only the named transcripts, no folders.")] = False,
    once: Annotated[bool, typer.Option("--once", help="Read and send what is there, then exit.")] = False,
    finalize: Annotated[bool, typer.Option("--finalize", help="With --once: also close unfinished turns.")] = False,
    since: Annotated[
        str | None, typer.Option(metavar="DATE|all", help="Send the sessions that changed since then.")
    ] = None,
    timeout: Annotated[str | None, typer.Option(metavar="SEC", help="How long --once retries. Default: 240.")] = None,
    poll_interval: Annotated[str | None, typer.Option(metavar="SEC", help="Time between polls. Default: 1.")] = None,
    idle_timeout: Annotated[
        str | None,
        typer.Option(metavar="SEC", help="How long a quiet file stays in the fast poll; 0: always. Default: 300."),
    ] = None,
    task_id: Annotated[str | None, typer.Option(metavar="ID", help="Label new turns with this task id.")] = None,
    port: Annotated[str | None, typer.Option(metavar="N", help="Port of the page; 0: any. Default: 4567.")] = None,
    no_web: Annotated[bool, typer.Option("--no-web", help="Do not serve the page.")] = False,
    state_dir: StateDir = None,
    env_file: EnvFile = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Follow Claude Code's transcripts, record them locally, and stream them to Langfuse.

    Without a command this is the watcher. It sends nothing until TRACE_TO_LANGFUSE=true; `init` sets that up.
    """
    flags = {
        "WATCH_DIRS": os.pathsep.join(watch_dir or ()),
        "CC_LANGFUSE_SINCE": since,
        "CC_LANGFUSE_TIMEOUT_S": timeout,
        "CC_LANGFUSE_WATCH_POLL_S": poll_interval,
        "CC_LANGFUSE_WATCH_IDLE_S": idle_timeout,
        "CC_LANGFUSE_TASK_ID": task_id,
        "CC_LANGFUSE_PORT": port,
        "CC_LANGFUSE_WEB": "false" if no_web else None,
        "CC_LANGFUSE_STATE_DIR": state_dir and str(state_dir),
    }
    context.obj = {name: value for name, value in flags.items() if value}
    if context.invoked_subcommand is None:
        from cc_langfuse.cli.watching import Request, start

        start(settings_for(context), Request(transcript or [], bool(watch_dir), no_watch, once, finalize))
