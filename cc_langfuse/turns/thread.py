"""What each kind of row does to its thread."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cc_langfuse.model import (
    API_ERROR,
    CONTEXT_COMPACTED,
    MAX_STORED_CHARS,
    Observation,
    stable_id,
)
from cc_langfuse.transcripts import rows
from cc_langfuse.transcripts.content import tagged
from cc_langfuse.transcripts.layout import helper_type
from cc_langfuse.transcripts.rows import Prompt, Row
from cc_langfuse.turns import calls, copies
from cc_langfuse.turns.bounds import TurnBounds, present
from cc_langfuse.turns.requests import end_requests, note_request
from cc_langfuse.turns.state import OpenTool, Phase

MAX_PENDING = 100
MOST_EARLY_RESULTS = 10
# A command that reaches the model does so at once after its output.
COMMAND_ANSWERED_WITHIN_MS = 5000


class ThreadAssembler(TurnBounds):
    def feed(self, row: Row) -> None:
        _HANDLERS[type(row)](self, row, row.at_ms or self.thread.last_ms or self._history.fallback_ms)

    def prompt(self, row: Prompt, at_ms: int) -> None:
        thread = self.thread
        row.at_ms, thread.skips_replies = at_ms, False
        if row.source == "task":
            # The task's own id is the surer one: a notice may lack the other, or have it masked.
            row.tool_use_id = thread.tasks.pop(row.task_id, row.tool_use_id)
        running = thread.phase not in ("ended", "exited") and (row.queued or not thread.looks_finished)
        if running and (row.queued or (row.source != "person" and not row.certain)):
            self._announce(row, f"prompt {row.uuid}")
        else:
            # A command that the model never answered was local.
            thread.pending = [*(p for p in thread.pending[-MAX_PENDING:] if p.source != "person"), row]
            thread.pending_output_ms = 0
            if row.certain and not (thread.agent_id and helper_type(thread.agent_id)):
                self._start_pending()
        self._say(row.text, at_ms)

    def context(self, row: rows.Context, at_ms: int) -> None:
        thread = self.thread
        if thread.agent_id and not thread.last_ms:
            # A forked skill's or a fork's task comes as injected text.
            self.prompt(Prompt(row.uuid, at_ms, row.text), at_ms)
            return
        if row.role == "summary" and thread.compaction:
            thread.compaction.output = row.text
            self._finish_compaction()
        elif row.role == "command output":
            thread.pending_output_ms = at_ms
            unanswered = thread.phase == "working" and not (thread.call or thread.pending)
            if unanswered and thread.root and thread.root.subject.startswith("/"):
                # A skill that runs in an agent of its own answers without the main thread's model.
                thread.root.output, thread.phase = tagged(row.text, "local-command-stdout"), "answered"
                self._advance(at_ms)
            elif not thread.looks_finished:
                self._drop_command()
        elif thread.pending_output_ms and at_ms > thread.pending_output_ms + COMMAND_ANSWERED_WITHIN_MS:
            self._drop_command()
        if thread.phase in ("ended", "exited") and not row.role:
            thread.last_context = rows.Context(row.uuid, at_ms, row.text)
        self._say(row.text, at_ms)

    def request(self, row: rows.Request, at_ms: int) -> None:
        thread = self.thread
        row.at_ms = at_ms
        if not note_request(thread, row, self._changes):
            return
        # After a local command, it may be for a prompt whose row is yet to come.
        if not thread.pending_output_ms:
            self._start_pending()
        if thread.call and calls.is_complete(thread.call):
            calls.finish_call(thread, self._changes)

    def reply(self, row: rows.Reply, at_ms: int) -> None:
        thread, changes = self.thread, self._changes
        if thread.skips_replies:
            return
        call = thread.call
        if call is None or not calls.continues(call, row):
            calls.finish_call(thread, changes)
            self._start_pending()
            id = copies.original_call_id(row, thread, self._history)
            owned = not copies.is_left_to_original(row, self._history) and self._own(id, at_ms, new_work=True)
            self._finish_compaction()
            asked_ms = end_requests(thread, at_ms, changes, row.request_ref) or thread.last_ms
            call = thread.call = calls.open_call(thread, row, id, at_ms, asked_ms)
            call.copied = not owned
        elif row.uuid in call.row_uuids:
            return
        calls.extend_call(call, row, at_ms, changes)
        for use in () if copies.is_left_to_original(row, self._history) else row.tools:
            id = calls.tool_id(call, use)
            if id not in call.observation.calls and self._own(id, at_ms) and thread.turn:
                thread.call = call
                tool = calls.open_tool(call, use, id, thread.turn.id, at_ms, changes)
                thread.tools.setdefault(use.id, []).append(tool)
                call.observation.calls.append(id)
        if root := thread.root:
            root.output = call.observation.output or row.text or root.output
            root.level, root.status = "DEFAULT", ""
        thread.phase, thread.awaits_stop_hooks = _phase_after(row, call.observation), thread.has_stop_hooks
        self._advance(at_ms)
        if early := thread.early_results:
            # Each is tried again, until a row is later than it.
            thread.early_results = []
            for result in early:
                if result.at_ms >= at_ms:
                    self.tool_result(result, result.at_ms)

    def tool_result(self, row: rows.ToolResult, at_ms: int) -> OpenTool | None:
        thread = self.thread
        if thread.call:
            thread.call.followed = True
        tool = calls.finish_tool(thread, row, at_ms, self._changes)
        if thread.root and not tool:
            thread.early_results = [*thread.early_results[1 - MOST_EARLY_RESULTS :], row]
        else:
            if thread.phase in ("unsure", "answered") or (thread.phase == "stopped" and not thread.closed):
                thread.phase = "working"
            if tool or thread.last_ms:
                self._advance(at_ms)
        return tool

    def tool_began(self, row: rows.ToolBegan, at_ms: int) -> None:
        for tool in self.thread.tools.get(row.tool_use_id, ()):
            tool.observation.metadata["waited_ms"] = max(0, at_ms - tool.observation.start_ms)

    def api_error(self, row: rows.ApiError, at_ms: int) -> None:
        thread, key = self.thread, f"error {row.uuid}"
        self._start_pending()
        end_requests(thread, at_ms, self._changes)
        if self._own(stable_id(key), at_ms, new_work=True) and thread.root:
            event = self._event(key, API_ERROR, at_ms)
            event.level, event.status = "ERROR" if row.fatal else "WARNING", row.message[: calls.STATUS_CHARS]
            event.output = row.message
            event.metadata = present(status=row.status, error=row.error, attempt=row.attempt)
            if row.fatal:
                thread.root.level, thread.root.status = "ERROR", event.status
        thread.phase = "stopped" if row.fatal else "working"
        self._advance(at_ms)
        # A call that a broken stream got as far as is still run, and its result can set the model going again.
        if row.fatal and not thread.has_open_tools:
            self.close()

    def interrupt(self, _: rows.Interrupt, at_ms: int) -> None:
        thread = self.thread
        self._start_pending()
        if thread.phase in ("ended", "exited"):
            return
        if thread.root:
            thread.root.level, thread.root.status = "WARNING", "Interrupted"
        end_requests(thread, at_ms, self._changes)
        thread.phase = "stopped"
        self._advance(at_ms)
        self.close()

    def turn_ended(self, row: rows.TurnEnded, at_ms: int) -> None:
        thread = self.thread
        if thread.phase == "exited" and (row.answer or row.failure):
            # `--output-format json` without `--verbose` prints nothing but this.
            self._own(stable_id(f"result {row.uuid}"), at_ms - min(row.duration_ms, at_ms // 2), new_work=True)
        if root := thread.root:
            root.output = row.answer or root.output
            if row.failure:
                root.level, root.status = "ERROR", row.failure[: calls.STATUS_CHARS]
        end_requests(thread, at_ms, self._changes)
        thread.phase = "ended"
        self._advance(at_ms)
        self.close()

    def stop_hooks_ran(self, row: rows.StopHooksRan, _: int) -> None:
        thread = self.thread
        thread.has_stop_hooks, thread.awaits_stop_hooks = True, False
        if thread.phase in ("unsure", "answered"):
            thread.phase = "working" if row.blocked else "answered"

    def compacted(self, row: rows.Compacted, at_ms: int) -> None:
        thread, key = self.thread, f"compaction {row.uuid}"
        self._file.forked |= not thread.last_ms
        self._finish_compaction()
        # The model will see the summary in their place.
        thread.said, thread.results = [], []
        had_turn = thread.root is not None
        if self._own(stable_id(key), at_ms):
            thread.compaction = event = self._event(key, CONTEXT_COMPACTED, at_ms)
            event.metadata = present(trigger=row.trigger, pre_tokens=row.pre_tokens, post_tokens=row.post_tokens)
            event.final = thread.closed = False
            if not had_turn:
                thread.phase = "answered"
        thread.last_ms = max(thread.last_ms, at_ms)

    def forked_agent(self, _: rows.ForkedAgent, __: int) -> None:
        self.thread.skips_replies = True

    def _drop_command(self) -> None:
        self.thread.pending = [prompt for prompt in self.thread.pending if prompt.source != "person"]

    def _say(self, text: str, at_ms: int) -> None:
        thread = self.thread
        thread.said.append(text)
        while len(thread.said) > MAX_PENDING or (
            len(thread.said) > 1 and sum(map(len, thread.said)) > MAX_STORED_CHARS
        ):
            del thread.said[0]
        thread.last_ms = max(thread.last_ms, at_ms)
        if thread.call:
            thread.call.followed = True


def _phase_after(row: rows.Reply, call: Observation) -> Phase:
    if call.calls or row.tools or row.stop_reason == "tool_use" or not (call.output or row.text):
        return "working"
    return "answered" if row.stop_reason in ("end_turn", "stop_sequence") else "unsure"


_HANDLERS: dict[type[Row], Callable[[ThreadAssembler, Any, int], object]] = {
    Prompt: ThreadAssembler.prompt,
    rows.Context: ThreadAssembler.context,
    rows.Request: ThreadAssembler.request,
    rows.Reply: ThreadAssembler.reply,
    rows.ToolResult: ThreadAssembler.tool_result,
    rows.ToolBegan: ThreadAssembler.tool_began,
    rows.ApiError: ThreadAssembler.api_error,
    rows.Interrupt: ThreadAssembler.interrupt,
    rows.TurnEnded: ThreadAssembler.turn_ended,
    rows.StopHooksRan: ThreadAssembler.stop_hooks_ran,
    rows.Compacted: ThreadAssembler.compacted,
    rows.ForkedAgent: ThreadAssembler.forked_agent,
}
THREAD_ROWS = frozenset(_HANDLERS)
