"""The shared words: session, turn, observation, usage. Times are Unix milliseconds."""

from __future__ import annotations

import time
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

Kind = Literal["turn", "agent", "prompt", "generation", "tool", "event"]
Level = Literal["DEFAULT", "WARNING", "ERROR"]
Activity = Literal["working", "waiting", "idle", "broken", "ended"]

USER_PROMPT = "User Prompt"
RESPONSE = "Claude Response"
COMPACTION = "Compaction"
UNLOGGED_CALLS = "Unlogged Calls"
API_ERROR = "API Error"
CONTEXT_COMPACTED = "Context Compacted"
TASK_NOTIFICATION = "Task Notification"
RESPONSE_CONTINUED = "Claude Response (continued)"

MAX_STORED_CHARS = 1_000_000
# A time later than all others.
NEVER = 2**62
# What the path of a run that was piped in starts with.
STANDARD_INPUT = "-:"


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def stable_id(key: str, digits: int = 16) -> str:
    """An OTLP id (16 digits for a span, 32 for a trace) that depends on nothing but the key."""
    return sha256(key.encode()).hexdigest()[:digits]


class Usage(Struct, frozen=True, array_like=True, gc=False):
    """Tokens in buckets that do not overlap."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write_5m: int = 0
    cache_write_1h: int = 0
    # Cache writes whose lifetime was not stated.
    cache_write_other: int = 0
    # A count of requests, not of tokens.
    web_searches: int = 0

    @property
    def cache_write(self) -> int:
        return self.cache_write_5m + self.cache_write_1h + self.cache_write_other

    @property
    def context(self) -> int:
        """All that the model read."""
        return self.input + self.cache_read + self.cache_write

    @property
    def total(self) -> int:
        return self.context + self.output


class Cost(Struct, frozen=True, array_like=True, gc=False):
    """USD for each bucket of a `Usage`."""

    input: float = 0.0
    output: float = 0.0
    cache_read: float = 0.0
    cache_write_5m: float = 0.0
    cache_write_1h: float = 0.0
    cache_write_other: float = 0.0
    web_searches: float = 0.0

    @property
    def total(self) -> float:
        cache = self.cache_read + self.cache_write_5m + self.cache_write_1h + self.cache_write_other
        return self.input + self.output + cache + self.web_searches


class Observation(Struct, omit_defaults=True, gc=False):
    """One span. Its text is already masked.

    A `turn` or `agent` observation has its turn's id and hangs under `Turn.parent_id`; all others hang under
    their turn. A generation names its tool calls and the results it read by id, so each text is stored once.
    """

    id: str
    turn_id: str
    kind: Kind
    name: str
    start_ms: int
    # While the observation is open: the time of its latest row.
    end_ms: int
    final: bool = False
    level: Level = "DEFAULT"
    status: str = ""
    # What a person would search for: a prompt, an answer, or a tool's command, file, pattern or URL.
    subject: str = ""
    # Text, except for a tool, where it is the arguments as JSON. For a generation: what was said since the last one.
    input: str = ""
    output: str = ""
    thinking: str = ""
    metadata: dict[str, Any] = {}

    model: str = ""
    fast: bool = False
    # None where the transcript has none, or only zeros.
    usage: Usage | None = None
    # None where the usage or the price is unknown. Set by the store.
    cost: Cost | None = None
    calls: list[str] = []
    results: list[str] = []

    tool: str = ""
    # The generation that made this tool call. Calls that share one were asked for together.
    generation_id: str = ""


class Labels(Struct, frozen=True, omit_defaults=True):
    """What every span of a trace carries, fixed when its turn is first stored."""

    user_id: str = ""
    environment: str = ""
    release: str = ""
    task_id: str = ""
    # The user's own; `claude-code` and the project's tag are added when sending.
    tags: tuple[str, ...] = ()
    metadata: dict[str, str] = {}


class Turn(Struct, omit_defaults=True, gc=False):
    """One stretch of work by the main thread or by a subagent."""

    id: str
    session_id: str
    # Empty for the main thread.
    agent_id: str
    number: int
    name: str
    start_ms: int
    # The turn at the top of the trace, whose name and labels apply; its own id if it is that turn.
    # Empty, like `trace_id`, while a subagent waits for its link: nothing of it may be sent yet.
    root_id: str = ""
    trace_id: str = ""
    # The tool call that launched a subagent (only a guess while it waits), or a caller's span from a traceparent.
    parent_id: str = ""
    # How a subagent was matched to that call.
    link: str = ""
    closed: bool = False
    branch: str = ""
    cli_version: str = ""
    labels: Labels = Labels()


class Launch(Struct, omit_defaults=True, gc=False):
    """A tool call that can start a subagent, or give one more work."""

    id: str
    turn_id: str
    tool_use_id: str
    tool: str
    start_ms: int
    # Zero while the call has no result, and NEVER if its turn closed without one.
    end_ms: int = 0
    prompt_digest: str = ""
    agent_type: str = ""
    # The agent's id or name, once the call or its result names one.
    agent_id: str = ""
    run_id: str = ""
    continues: bool = False
    background: bool = False


class Session(Struct, omit_defaults=True, gc=False):
    id: str
    # The last part of `cwd`, masked.
    project: str = ""
    # Where the session began. It is never sent.
    cwd: str = ""
    host: str = ""
    title: str = ""
    branch: str = ""
    start_ms: int = 0
    end_ms: int = 0
    # When one of its files last changed.
    changed_ms: int = 0
    activity: Activity = "idle"
    # A tool that the hook saw start, and whose row may not be written yet.
    running_tool: str = ""
    running_since_ms: int = 0
    # Whether the project's own settings turned tracing off when the session was last read.
    opted_out: bool = False
    # The fingerprint of the masking that all its text went through; empty if that changed part way.
    masking: str = ""
    # Grows with every change to the session, its turns or its observations.
    revision: int = 0


class Scope(Struct, frozen=True):
    """What a run was told to watch. It may send a session only if one of the session's files lies here."""

    folders: tuple[Path, ...] = ()
    # As `files.path` has them. These are sent whole, however old.
    transcripts: tuple[str, ...] = ()
    # Whether the folders are sent whole too.
    whole_folders: bool = False
