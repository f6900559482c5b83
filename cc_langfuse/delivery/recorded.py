"""What runs leave in the store for later commands: the latest rules and error, and piped input that waits."""

from __future__ import annotations

import json
import sys

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cc_langfuse.delivery.endpoint import Endpoint
from cc_langfuse.delivery.rules import Rules
from cc_langfuse.model import now_ms
from cc_langfuse.settings import Settings
from cc_langfuse.store.database import Store


class LastRun(Struct, frozen=True):
    route: Endpoint
    rules: Rules
    metadata_only: bool = False
    max_chars: int = sys.maxsize
    send_scores: bool = True

    def limit(self, settings: Settings) -> Settings:
        """The stricter of each: a service may have settings that the shell lacks."""
        return replace(
            settings,
            include_projects=settings.include_projects or self.rules.include,
            exclude_projects=settings.exclude_projects + self.rules.exclude,
            include_subagents=settings.include_subagents and self.rules.subagents,
            streaming=settings.streaming and self.rules.streaming,
            metadata_only=settings.metadata_only or self.metadata_only,
            max_chars=min(settings.max_chars, self.max_chars),
            send_scores=settings.send_scores and self.send_scores,
        )


def note_run(store: Store, run: LastRun) -> None:
    # msgspec refuses a path that is not valid Unicode.
    store.put("last_run", json.dumps(msgspec.to_builtins(run)))
    if run.rules.pipes:
        store.put("unsent_pipes", " ".join(unsent_pipes(store) | run.rules.pipes))


def unsent_pipes(store: Store) -> frozenset[str]:
    """Standard input of runs that did not deliver all of it. No later run can be told to watch that."""
    return frozenset(store.get("unsent_pipes", "").split())


def note_pipes_sent(store: Store, pipes: frozenset[str]) -> None:
    store.put("unsent_pipes", " ".join(unsent_pipes(store) - pipes))


def last_run(store: Store) -> LastRun | None:
    noted = store.get("last_run")
    return None if noted is None else msgspec.convert(json.loads(noted), LastRun)


def note_error(store: Store, message: str) -> None:
    store.put("delivery_error", message)
    store.put("delivery_error_ms", now_ms())


def last_error(store: Store) -> tuple[str, int | None]:
    return store.get("delivery_error", ""), store.get("delivery_error_ms")
