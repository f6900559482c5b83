"""`open` and `demo`: the local page."""

from __future__ import annotations

from typing import Annotated

import typer

from cc_langfuse.cli.common import EnvFile, StateDir, settings_for

commands = typer.Typer()

Port = Annotated[str | None, typer.Option(metavar="N", help="Port to serve the page on; 0: any. Default: 4567.")]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Only print the link.")]


@commands.command("open")
def open_page(
    context: typer.Context,
    session: Annotated[str | None, typer.Argument(help="A session's id, or its first characters.")] = None,
    port: Port = None,
    no_browser: NoBrowser = False,
    state_dir: StateDir = None,
    env_file: EnvFile = None,
) -> None:
    """Open the local page. Without a running watcher, serve it until Ctrl-C, sending nothing."""
    from cc_langfuse.cli.serving import show_page

    show_page(settings_for(context, CC_LANGFUSE_PORT=port), session, browser=not no_browser)


@commands.command()
def demo(
    context: typer.Context,
    speed: Annotated[float, typer.Option(metavar="N", help="1 is real time; inf shows it all at once.")] = 5,
    port: Port = None,
    no_browser: NoBrowser = False,
) -> None:
    """Watch a sample session play live on the page. It needs no keys, sends nothing and leaves nothing."""
    from cc_langfuse.cli.serving import show_demo

    show_demo(settings_for(context, CC_LANGFUSE_PORT=port), speed, browser=not no_browser)
