"""Which machine a session ran on. A transcript does not say, so the user names the host of each synced folder."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from cc_langfuse.store.database import Store


def folder_host(path: str, folder_hosts: Mapping[Path, str]) -> str:
    """The host of the nearest such folder above a transcript; empty if there is none."""
    above = Path(path).parents if folder_hosts else ()
    return next((folder_hosts[folder] for folder in above if folder in folder_hosts), "")


def assign_hosts(store: Store, folder_hosts: Mapping[Path, str]) -> None:
    """Corrects the sessions that were read before their folder had a host."""
    if not folder_hosts:
        return
    query = "SELECT f.path, s.id, s.host FROM files f CROSS JOIN sessions s ON s.id = f.session_id"
    wrong = {
        session_id: host
        for path, session_id, stored in store.db.execute(query)
        if (host := folder_host(path, folder_hosts)) not in ("", stored)
    }
    if wrong:
        with store.transaction():
            revision = store.take_revisions()
            rows = [(host, revision, session_id) for session_id, host in wrong.items()]
            store.db.executemany("UPDATE sessions SET host = ?, revision = ? WHERE id = ?", rows)
