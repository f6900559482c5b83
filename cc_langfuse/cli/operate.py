"""`init`, `status`, `doctor`, `service` and `alerts`."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from cc_langfuse.cli.common import (
    AsJson,
    EnvFile,
    StateDir,
    current_store,
    open_store,
    print_json,
    settings_for,
)
from cc_langfuse.cli.lines import print_lines

commands = typer.Typer()
service = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Run the watcher as a user service.")
alerts = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Try the webhook.")
commands.add_typer(service, name="service")
commands.add_typer(alerts, name="alerts")


class _Terminal:
    """Answers can also come from a pipe, one to a line."""

    def say(self, line: str) -> None:
        print_lines([line])

    def ask(self, question: str, *, hidden: bool = False) -> str:
        if hidden and sys.stdin.isatty():
            from getpass import getpass

            return getpass(f"{question}, not shown as you type: ").strip()
        print(f"{question}: ", end="" if sys.stdin.isatty() else "\n", flush=True)
        return sys.stdin.buffer.readline().decode("utf-8-sig", errors="replace").strip()


@commands.command()
def init(
    context: typer.Context,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="History to send, instead of asking: none, 7d, a date, or all.")
    ] = None,
    state_dir: StateDir = None,
    env_file: EnvFile = None,
) -> None:
    """Connect to Langfuse: ask for the keys, try them, and write the settings file."""
    from cc_langfuse.daemon.lock import running_pid
    from cc_langfuse.operate.files import empty_until_written
    from cc_langfuse.operate.first_run import set_up

    with empty_until_written(env_file or context.find_root().params.get("env_file")):
        settings = settings_for(context)
        set_up(settings, _Terminal(), current_store, since)
    if pid := running_pid(settings):
        print(f"Restart the watcher (PID {pid}) to use them. For a service: cc-langfuse service install")
    else:
        print("Now run `cc-langfuse`, or `cc-langfuse service install` to keep it running.")


@commands.command()
def status(
    context: typer.Context, as_json: AsJson = False, state_dir: StateDir = None, env_file: EnvFile = None
) -> None:
    """Say whether the watcher runs, how far it has read, and what waits to be sent."""
    from cc_langfuse.daemon.lock import running_pid
    from cc_langfuse.operate.status import MOST_LISTED, read_status, status_lines

    settings = settings_for(context)
    with open_store(settings) if settings.store_path.exists() else nullcontext() as store:
        found = read_status(store, settings, running_pid(settings), 0 if as_json else MOST_LISTED)
    if as_json:
        print_json(found)
    else:
        print_lines(status_lines(found, settings))


@commands.command()
def doctor(
    context: typer.Context,
    transcript: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Check the integrity of this transcript instead.")
    ] = None,
    as_json: AsJson = False,
    state_dir: StateDir = None,
    env_file: EnvFile = None,
) -> None:
    """Check settings, folders, store, hook, keys and server, and name the fix for each fault."""
    from cc_langfuse.daemon.lock import running_pid
    from cc_langfuse.operate.doctor.installation import Section, examine
    from cc_langfuse.operate.doctor.transcript import check_transcript

    sections: Iterable[Section]
    if transcript:
        sections = [("Transcript", list(check_transcript(transcript.expanduser())))]
    else:
        settings = settings_for(context)
        sections = examine(settings, running_pid(settings), current_store)
    found = {}
    for title, checks in sections:
        found[title] = checks
        if checks and not as_json:
            print(title)
            for check in checks:
                print_lines([f"  {check.level:<9}{check.text}", *[f"  {'':<9}Fix: {check.fix}"] * bool(check.fix)])
    levels = [check.level for checks in found.values() for check in checks]
    if as_json:
        print_json({"ok": "problem" not in levels, "checks": found})
    else:
        print(f"Problems: {levels.count('problem')}. Warnings: {levels.count('warning')}.")
    raise typer.Exit(int("problem" in levels))


@service.command()
def install(
    context: typer.Context,
    watch_dir: Annotated[list[str] | None, typer.Option(metavar="DIR", help="Folder to watch. Repeatable.")] = None,
    state_dir: StateDir = None,
    env_file: EnvFile = None,
) -> None:
    """Write the systemd unit or launchd agent with the settings now in force, and start or restart it."""
    import os

    from cc_langfuse.daemon.lock import running_pid
    from cc_langfuse.operate.service.install import install_service

    settings = settings_for(context, WATCH_DIRS=os.pathsep.join(watch_dir) if watch_dir else None)
    print_lines(install_service(settings, running_pid(settings)))


@service.command()
def uninstall() -> None:
    """Stop the service and remove it. The store and the settings stay."""
    from cc_langfuse.operate.service.install import uninstall_service

    print_lines(uninstall_service())


@alerts.command("test")
def try_webhook(context: typer.Context, env_file: EnvFile = None) -> None:
    """Send a test message to the webhook."""
    from cc_langfuse.alerts.webhook import send_test_message

    print(f"The webhook took a test message, in the {send_test_message(settings_for(context))} format.")
