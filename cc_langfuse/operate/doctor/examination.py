"""All checks of an installation, in the order in which data flows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from cc_langfuse.errors import UserError
from cc_langfuse.operate.doctor.check import Check, problem
from cc_langfuse.operate.doctor.claude_code import check_hook, check_other_tracers
from cc_langfuse.operate.doctor.destination import check_delivery, check_server
from cc_langfuse.operate.doctor.setup import check_folders, check_settings
from cc_langfuse.operate.doctor.storage import check_store
from cc_langfuse.operate.status import Status, read_status
from cc_langfuse.settings import Settings
from cc_langfuse.store.database import Store

Section = tuple[str, list[Check]]


def examine(
    settings: Settings, pid: int | None, current_store: Callable[[Settings], AbstractContextManager[Store]]
) -> Iterator[Section]:
    of_settings = list(check_settings(settings))
    yield "Settings", of_settings
    yield "Folders", list(check_folders(settings))
    try:
        with current_store(settings) as store:
            status = read_status(store, settings, pid)
            of_store, of_claude = list(check_store(store, settings, status)), _claude_code(store, settings, status)
    except (UserError, OSError) as error:
        status = read_status(None, settings, pid)
        fix = "Name a folder that you can write to with --state-dir." if isinstance(error, OSError) else ""
        failure = problem(str(error), fix)
        of_store, of_claude = [] if failure in of_settings else [failure], _claude_code(None, settings, status)
    yield "Watcher and store", of_store
    yield "Claude Code", of_claude
    yield "Langfuse and alerts", [*check_server(settings), *check_delivery(settings, status)]


def _claude_code(store: Store | None, settings: Settings, status: Status) -> list[Check]:
    return [*check_other_tracers(store, settings, status), *check_hook(store, settings, status)]
