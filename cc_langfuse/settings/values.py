"""The settings in force, as one record."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from cc_langfuse.pricing import LookUp, PriceList
    from cc_langfuse.redaction import Redactor


class Origin(Struct, frozen=True):
    """Where a setting that is not at its default came from."""

    variable: str
    # "flag", "environment", or the path of the settings file.
    source: str
    text: str


class Settings(Struct, frozen=True, kw_only=True):
    """`variables.py` names the variable behind each field, and its default."""

    # The file that was read, or would be if it existed.
    settings_file: Path
    # By field name.
    origins: dict[str, Origin]

    claude_dir: Path
    watch_dirs: tuple[Path, ...]
    state_dir: Path
    poll_s: float
    idle_s: float
    subagent_window_s: float
    host: str
    folder_hosts: dict[Path, str]
    retention_days: float | None
    debug: bool

    trace: bool
    public_key: str
    secret_key: str
    base_url: str
    otlp_endpoint: str
    otlp_headers: dict[str, str]
    ca_bundle: Path | None
    streaming: bool
    readback_delay_s: float
    timeout_s: float

    # 0 for all history; None for the day before a destination was first used.
    since_ms: int | None
    include_projects: tuple[str, ...]
    exclude_projects: tuple[str, ...]
    include_subagents: bool
    metadata_only: bool
    redact: bool
    redact_patterns: tuple[str, ...]
    max_chars: int
    send_cost: bool
    send_scores: bool
    prices: Path

    user_id: str
    environment: str
    release: str
    tags: tuple[str, ...]
    metadata: dict[str, str]
    task_id: str
    trace_seed: str
    # A caller's trace id and span id.
    traceparent: tuple[str, str] | None

    web: bool
    port: int
    timezone: str

    inefficient_calls: int
    inefficient_edits: int
    error_share: float
    edit_loop_rounds: int
    failure_loop_rounds: int

    webhook_url: str
    webhook_format: str
    daily_token_limit: int | None
    daily_cost_limit: float | None

    @property
    def store_path(self) -> Path:
        return self.state_dir / "langfuse_watcher.db"

    @property
    def log_path(self) -> Path:
        return self.state_dir / "langfuse_watcher.log"

    @property
    def lock_path(self) -> Path:
        return self.state_dir / "langfuse_watcher_instance.lock"

    @property
    def hook_events_dir(self) -> Path:
        return self.state_dir / "langfuse_hook_events"

    def redactor(self) -> Redactor:
        """A new one each time, since it keeps caches. Raises UserError for a bad pattern."""
        from cc_langfuse.redaction import Redactor

        return Redactor(self.redact, self.redact_patterns)

    def price_list(self, public: LookUp | None = None) -> PriceList:
        """Reads the user's table anew. Raises UserError if it is bad, or was named and is missing."""
        from cc_langfuse.pricing import PriceList, public_listing

        return PriceList(self.prices, "prices" in self.origins, public or public_listing)

    def __repr__(self) -> str:
        # Keys must not reach a log or a traceback.
        return f"Settings(state_dir={self.state_dir})"
