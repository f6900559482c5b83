"""Which sessions and turns a run may send."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase
from functools import cache
from typing import Literal

from msgspec import Struct

from cc_langfuse.model import STANDARD_INPUT, Scope, Session
from cc_langfuse.projects import opts_out, project_root
from cc_langfuse.settings import Settings
from cc_langfuse.store.outbox import Place

Verdict = Literal["send", "too_old", "out_of_scope"]


class Rules(Struct, frozen=True):
    # Each ends with a separator.
    folders: tuple[str, ...]
    transcripts: frozenset[str]
    whole_folders: bool
    since_ms: int | None
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    subagents: bool
    streaming: bool
    # Whether a session that the destination has been sent part of is in scope wherever it lies.
    follow_begun: bool = False
    # Whether this very run was asked for history, rather than by a standing setting.
    since_flag: bool = False

    @property
    def pipes(self) -> frozenset[str]:
        return frozenset(path for path in self.transcripts if path.startswith(STANDARD_INPUT))

    def judge(self, session: Session, paths: list[str], begun: bool, window_ms: int) -> Verdict:
        named = not self.transcripts.isdisjoint(paths)
        if not (named or (begun and self.follow_begun) or any(path.startswith(self.folders) for path in paths)):
            return "out_of_scope"
        if not self.admits(session):
            return "out_of_scope"
        if named or self.whole_folders:
            return "send"
        recent = session.changed_ms >= (window_ms if self.since_ms is None else self.since_ms)
        if session.opted_out:
            # To lift an opt-out must not upload all that was done under it.
            return "send" if recent and self.since_flag else "too_old"
        return "send" if recent or begun else "too_old"

    def admits(self, session: Session) -> bool:
        """By the include and exclude patterns alone."""
        return not _matches(session, self.exclude) and (not self.include or _matches(session, self.include))

    def wants(self, place: Place) -> bool:
        return self.subagents or not place.subagent

    def releases(self, place: Place) -> bool:
        """Batch mode holds a turn until it closes."""
        return self.wants(place) and (self.streaming or place.closed)


def rules_for(settings: Settings, scope: Scope) -> Rules:
    return Rules(
        folders=tuple(os.path.join(folder, "") for folder in scope.folders),
        transcripts=frozenset(scope.transcripts),
        whole_folders=scope.whole_folders,
        since_ms=settings.since_ms,
        include=_patterns(settings.include_projects),
        exclude=_patterns(settings.exclude_projects),
        subagents=settings.include_subagents,
        streaming=settings.streaming,
        since_flag="since_ms" in settings.origins and settings.origins["since_ms"].source == "flag",
    )


def _patterns(patterns: tuple[str, ...]) -> tuple[str, ...]:
    """A path also counts as what its symlinks lead to, since that is the folder which Claude Code records."""
    expanded = [os.path.expanduser(pattern) for pattern in patterns]
    return tuple(map(_plain, expanded + [os.path.realpath(path) for path in expanded if os.path.isabs(path)]))


def _plain(path: str) -> str:
    return path.replace("\\", "/").rstrip("/").casefold()


def _matches(session: Session, patterns: tuple[str, ...]) -> bool:
    """By the project's name, its folder, or a folder above it."""
    if not patterns:
        return False
    cwd = _plain(session.cwd)
    names = (session.project.casefold(), _plain(project_root(session.cwd)).rpartition("/")[2], cwd)
    return any(
        pattern in names
        or any(fnmatchcase(name, pattern) for name in names)
        or ("/" in pattern and fnmatchcase(cwd + "/", pattern + "/*"))
        for pattern in patterns
    )


class Consent:
    """Projects' own switches. Each folder is read once, so make a new one for each batch."""

    def __init__(self) -> None:
        self._opts_out, self._exists = cache(opts_out), cache(os.path.isdir)

    def given(self, session: Session) -> bool:
        """A folder that is gone keeps the switch that it had, and those above it still count."""
        return not (self._opts_out(session.cwd) or (session.opted_out and not self._exists(session.cwd)))
