"""Tells the rows that a fork or a helper agent copied from those that are its own."""

from __future__ import annotations

from cc_langfuse.model import Turn
from cc_langfuse.transcripts.layout import helper_type
from cc_langfuse.transcripts.rows import Reply
from cc_langfuse.turns.calls import call_id
from cc_langfuse.turns.changes import History
from cc_langfuse.turns.state import Thread


def is_left_to_original(reply: Reply, history: History) -> bool:
    """In a synced folder, a fork can arrive before the last rows of the session that it copied."""
    return bool(reply.copied_from) and history.is_followed(reply.copied_from)


def is_anothers(turn: Turn, thread: Thread, history: History) -> bool:
    if turn.session_id != history.session_id:
        return True
    return turn.agent_id != thread.agent_id and bool(helper_type(thread.agent_id))


def is_copied_turn(turn_id: str, first_reply: Reply | None, history: History) -> bool:
    """A fork of a fork has uuids that we never saw, but the same model calls."""
    if first_reply is None:
        return history.is_copy(turn_id, 0)
    return is_left_to_original(first_reply, history) or history.is_copy(call_id(first_reply), first_reply.at_ms)


def original_call_id(reply: Reply, thread: Thread, history: History) -> str:
    """1.0 copies a response without its request id, which the original's id was made from."""
    id = call_id(reply)
    if reply.key or thread.root or not thread.copied_turn_id or history.is_copy(id, reply.at_ms):
        return id
    return history.call_in(thread.copied_turn_id, reply.message_id) or id
