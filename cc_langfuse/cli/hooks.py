"""`hooks install` and `hooks uninstall`."""

from __future__ import annotations

import typer

from cc_langfuse.cli.common import EnvFile, StateDir, settings_for

commands = typer.Typer()
hooks = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Add or remove the optional Claude Code hook.")
commands.add_typer(hooks, name="hooks")


@hooks.command()
def install(context: typer.Context, state_dir: StateDir = None, env_file: EnvFile = None) -> None:
    """Add the hook to Claude Code's settings. It tells what transcripts lack, such as waiting for approval."""
    from cc_langfuse.operate import hook_settings

    settings = settings_for(context)
    file = hook_settings.claude_settings_file(settings)
    if hook_settings.install(settings):
        print(f"Added the hook to {file}. It runs in Claude Code sessions that start from now on.")
    else:
        print(f"The hook is already in {file}.")


@hooks.command()
def uninstall(context: typer.Context, state_dir: StateDir = None, env_file: EnvFile = None) -> None:
    """Take the hook out of Claude Code's settings."""
    from cc_langfuse.operate import hook_settings

    settings = settings_for(context)
    file = hook_settings.claude_settings_file(settings)
    print(f"Removed the hook from {file}." if hook_settings.uninstall(settings) else f"The hook is not in {file}.")
