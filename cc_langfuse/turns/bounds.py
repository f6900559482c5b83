"""Where a thread's turns begin and end."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cc_langfuse.model import (
    TASK_NOTIFICATION,
    USER_PROMPT,
    Kind,
    Observation,
    Turn,
    stable_id,
)
from cc_langfuse.transcripts import rows
from cc_langfuse.transcripts.layout import helper_type
from cc_langfuse.transcripts.rows import Prompt
from cc_langfuse.turns import calls, copies
from cc_langfuse.turns.changes import Changes, History
from cc_langfuse.turns.requests import end_requests, report_retries
from cc_langfuse.turns.state import FileState, Thread, Unlinked

SUBJECT_CHARS = 200


class TurnBounds:
    """Where a turn starts depends on the rows alone, never on when they were read."""

    def __init__(
        self,
        thread: Thread,
        file: FileState,
        history: History,
        changes: Changes,
        next_reply: Callable[[], rows.Reply | None] = lambda: None,
    ) -> None:
        self.thread, self._file, self._history, self._changes = thread, file, history, changes
        self._next_reply = next_reply

    def close(self) -> None:
        """Makes all of the turn final. Rows that come later still join it."""
        thread = self.thread
        if thread.closed:
            return
        thread.closed = True
        calls.finish_call(thread, self._changes)
        report_retries(thread, thread.requests, self._changes)
        self._finish_compaction()
        if thread.turn is None or thread.root is None:
            return
        self._mark_if_unfinished()
        calls.abandon_tools(thread, self._changes)
        thread.root.final = thread.turn.closed = True
        self._changes.touch(thread.root)
        self._changes.turns[thread.turn.id] = thread.turn

    def exited(self) -> None:
        """A tool that the exit kills gets its result a moment later, so that turn is left for silence to close."""
        thread = self.thread
        if thread.has_open_tools:
            calls.finish_call(thread, self._changes)
            self._mark_if_unfinished()
        else:
            self.close()
        thread.phase, thread.requests = "exited", []

    def _mark_if_unfinished(self) -> None:
        root = self.thread.root
        if root and root.level == "DEFAULT" and not self.thread.looks_finished:
            root.level, root.status = "WARNING", "Unfinished: no answer was recorded"

    def _finish_compaction(self) -> None:
        if event := self.thread.compaction:
            event.final, self.thread.compaction = True, None
            self._changes.touch(event)

    def _advance(self, at_ms: int) -> None:
        thread = self.thread
        thread.last_ms = max(thread.last_ms, at_ms)
        if root := thread.root:
            root.end_ms, thread.closed = max(root.end_ms, at_ms), False
            self._changes.touch(root)

    def _own(self, id: str, at_ms: int, *, new_work: bool = False) -> bool:
        """Gives an observation a turn of this session to lie in, unless it is a copy."""
        thread = self.thread
        woken_by = thread.last_context
        between_turns = new_work and (thread.phase == "exited" or woken_by is not None)
        if thread.root and not between_turns:
            return True
        if self._history.is_copy(id, at_ms):
            self._file.forked = True
            return False
        if new_work and woken_by:
            self._start_turn(Prompt(woken_by.uuid, woken_by.at_ms, woken_by.text, "task"))
        if not (new_work and woken_by and thread.root):
            self._start_turn(Prompt(id, at_ms, "", "task"), may_be_copy=False)
        return thread.root is not None

    def _start_pending(self) -> None:
        if prompts := self.thread.pending:
            self.thread.pending = []
            opening = prompts[-1] if prompts[-1].source == "person" else prompts[0]
            self._start_turn(opening)
            for prompt in prompts:
                self._announce(prompt, f"prompt {prompt.uuid}")

    def _start_turn(self, prompt: Prompt, *, may_be_copy: bool = True) -> None:
        thread, history, changes = self.thread, self._history, self._changes
        end_requests(thread, prompt.at_ms - 1, changes)
        self.close()
        id, previous = stable_id(f"turn {prompt.uuid}"), thread.root
        thread.phase, thread.last_ms, thread.responses, thread.tools = "working", prompt.at_ms, 0, {}
        thread.turn = thread.root = thread.call = thread.last_context = None
        known = changes.turns.get(id) or history.turn(id)
        if known:
            copied = copies.is_anothers(known, thread, history)
        else:
            copied = may_be_copy and copies.is_copied_turn(id, self._next_reply(), history)
        if copied:
            thread.copied_turns, thread.copied_turn_id = thread.copied_turns + 1, id
            self._file.forked = True
            return
        if thread.number is None:
            thread.number = history.last_number(thread.agent_id)
        number = known.number if known else max(thread.number, 0 if thread.agent_id else thread.copied_turns) + 1
        thread.number, thread.closed = max(thread.number, number), False
        kind: Kind = "agent" if thread.agent_id else "turn"
        name = f"Subagent Turn {number}" if thread.agent_id else f"Claude Code - Turn {number}"
        turn = known or Turn(id, history.session_id, thread.agent_id, number, name, prompt.at_ms)
        turn.branch, turn.cli_version = self._file.branch, self._file.cli_version
        thread.turn = changes.turns[id] = turn
        thread.root = Observation(id, id, kind, name, prompt.at_ms, prompt.at_ms)
        thread.root.subject, thread.root.input = prompt.text[:SUBJECT_CHARS], prompt.text
        changes.touch(thread.root)
        if thread.agent_id and not turn.root_id:
            thread.prompt_digest = calls.prompt_digest(prompt.text)
            waiting = Unlinked(id, thread.agent_id, number, prompt.at_ms, thread.prompt_digest, thread.tool_use_id)
            waiting.helper_type = prompt.text if prompt.text == "Warmup" else helper_type(thread.agent_id)
            if previous:
                waiting.previous_id, waiting.previous_end_ms = previous.id, previous.end_ms
                waiting.woken = prompt.source == "task"
            self._file.unlinked.append(waiting)

    def _announce(self, prompt: Prompt, key: str) -> None:
        if self.thread.root is None or (self.thread.agent_id and prompt.source != "task"):
            return
        if prompt.source == "person":
            event = self._event(key, USER_PROMPT, prompt.at_ms, "prompt")
            event.subject = event.input = prompt.text
        elif prompt.source == "task":
            event = self._event(key, TASK_NOTIFICATION, prompt.at_ms)
            event.input = prompt.text
            event.metadata = present(background_task=prompt.task_id, launched_by=prompt.tool_use_id)

    def _event(self, key: str, name: str, at_ms: int, kind: Kind = "event") -> Observation:
        turn_id = self.thread.turn.id if self.thread.turn else ""
        event = Observation(stable_id(key), turn_id, kind, name, at_ms, at_ms, True)
        self._changes.touch(event)
        return event


def present(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, "")}
