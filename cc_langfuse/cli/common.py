"""What all commands share: the options that locate the settings, and an up-to-date store."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from cc_langfuse.settings import Settings
    from cc_langfuse.store.database import Store

StateDir = Annotated[Path | None, typer.Option(metavar="DIR", help="Folder of the store. Default: ~/.claude/state.")]
EnvFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Settings file. Default: ~/.config/cc-langfuse/env.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def settings_for(context: typer.Context, **flags: object) -> Settings:
    """The settings in force. `flags` are a command's own, by variable name; None means not given.

    The watcher's flags count too when they stand before the command, and so do the command's own
    `state_dir: StateDir` and `env_file: EnvFile` parameters.
    """
    from cc_langfuse.settings import load_settings

    root = context.find_root()
    given = {**(root.obj or {}), **_given({"CC_LANGFUSE_STATE_DIR": context.params.get("state_dir"), **flags})}
    env_file = context.params.get("env_file") or root.params.get("env_file")
    return load_settings(given, Path(env_file) if env_file else None)


def _given(flags: dict[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in flags.items() if value is not None}


@contextmanager
def open_store(settings: Settings) -> Iterator[Store]:
    """The store as it is. A failure of SQLite inside the block becomes a message with its fix."""
    from cc_langfuse.errors import UserError
    from cc_langfuse.store.database import Store, StoreError, explain, is_corrupt, note_corrupt

    try:
        with Store(settings.store_path) as store:
            yield store
    except StoreError as error:
        if is_corrupt(error):
            note_corrupt(settings.store_path)
        raise UserError(explain(error, settings.store_path)) from error


@contextmanager
def current_store(settings: Settings) -> Iterator[Store]:
    """The store, with all that the watched folders hold and today's prices. Nothing is sent."""
    from cc_langfuse.daemon.catch_up import catch_up

    with open_store(settings) as store:
        catch_up(store, settings)
        yield store


def print_json(value: object) -> None:
    import msgspec

    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value, enc_hook=str)) + b"\n")
