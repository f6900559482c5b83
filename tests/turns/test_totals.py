"""Totals reach the bill where the files allow it, and never pass it."""

import pytest

from tests.support.sessions import MODEL

ONE_CALL = (10, 20, 300)


def tokens(spans):
    return tuple(sum(span.usage.get(key, 0) for span in spans) for key in ("input", "output", "input_cache_read"))


def unlogged(spans):
    return {span.model: tokens([span]) for span in spans if span.name == "Unlogged Calls"}


def test_calls_without_rows_are_taken_from_the_closing_total_by_model(rig, session):
    session.turn()
    for _ in range(2):
        session.exit({f"{MODEL}[1m]": (15, 20, 300), "claude-haiku-4-5": (100, 9, 0)})

    assert unlogged(rig.export()) == {MODEL: (5, 0, 0), "claude-haiku-4-5": (100, 9, 0)}


@pytest.mark.parametrize("read_between", [False, True])
def test_a_resumed_total_adds_only_what_is_new(rig, session, read_between):
    session.prompt("Look.")
    session.delegate()
    session.exit({MODEL: (31, 60, 900)})
    if read_between:
        rig.export()
    session.turn()
    session.exit({MODEL: (43, 80, 1200)})

    assert tokens(rig.export()) == (43, 80, 1200)


def test_models_are_pooled_where_a_gateway_renames_them(rig, session):
    session.turn(model="kimi-k2")
    session.exit({"glm-4.6": (14, 20, 300)})

    assert unlogged(rig.export()) == {"glm-4.6": (4, 0, 0)}


def test_nothing_is_added_where_the_figures_cannot_be_trusted(rig):
    short, cut, fork, unsynced = (rig.transcript() for _ in range(4))
    short.turn()
    short.exit({MODEL: (500, 19, 300)})
    cut.turn(stop=None)
    fork.turn(requestSessionId="the-parent")
    unsynced.prompt("Look.")
    call = unsynced.start_tool("Agent", {"prompt": "Look"})
    unsynced.result(call, "Seen.", toolUseResult={"status": "completed", "agentId": "a-file-still-to-come"})
    for session in (cut, fork, unsynced):
        session.exit({MODEL: (500, 500, 5000)})

    assert tokens(rig.export()) == tuple(4 * count for count in ONE_CALL)


def test_a_compaction_is_a_call_of_the_turn_before_it(rig, session):
    session.turn("First")
    record = session.agent()
    record.path = record.path.with_name("model-calls") / "calls.jsonl.record"
    record.row("attachment", attachment={"type": "model_call", "source": "compact", "sent": {"model": MODEL}})
    came = {"usage": {"input_tokens": 1, "output_tokens": 2}}
    record.row("attachment", attachment={"type": "model_call", "source": "compact", "came": came})
    session.turn("Second")
    session.exit({MODEL: (21, 42, 600)})

    spans = rig.export()

    (compaction,) = rig.langfuse.named("Compaction")
    assert [span.input for span in spans if span.id == compaction.parent_id] == ["First"]
    assert (tokens(spans), unlogged(spans)) == ((21, 42, 600), {})


def test_cache_writes_fast_mode_and_other_models_keep_their_own_buckets(rig, session):
    refused = {"type": "message", "model": "claude-opus-4-1", "input_tokens": 2, "output_tokens": 3}
    own = {"input_tokens": 4, "output_tokens": 5, "cache_creation_input_tokens": 100}
    split = {"ephemeral_5m_input_tokens": 30, "ephemeral_1h_input_tokens": 60}
    iterations = [refused, {"type": "fallback_message", "model": MODEL, **own}]
    session.turn(usage={**own, "cache_creation": split, "speed": "fast", "iterations": iterations})

    calls = {span.model: span for span in rig.export() if span.kind == "generation"}

    assert {key: count for key, count in calls[MODEL].usage.items() if count and key != "total"} == {
        "input": 4,
        "output": 5,
        "input_cache_creation_5m": 30,
        "input_cache_creation_1h": 60,
        "input_cache_creation": 10,
    }
    assert "fast" in calls[MODEL].attributes["langfuse.observation.model.parameters"]
    assert (tokens([calls["claude-opus-4-1"]]), str(calls["claude-opus-4-1"].metadata["iteration"])) == ((2, 3, 0), "0")


def test_rows_of_a_call_that_was_sent_add_only_what_it_lacked(rig, session):
    session.prompt("Go.")
    id = session.answer("Thinking aloud.", stop=None, usage={"input_tokens": 10, "output_tokens": 1})
    rig.export()
    session.answer("The answer.", id=id, usage={"input_tokens": 10, "output_tokens": 90})

    spans = rig.export()

    assert tokens(spans) == (10, 90, 0)
    assert [span.output for span in rig.langfuse.named("Claude Response (continued)")] == ["The answer."]
    assert len({span.id for span in spans}) == len(spans)
    assert len({span.trace_id for span in spans}) == 1


def test_calls_that_the_next_process_makes_before_its_first_row_are_on_its_bill(rig, session):
    session.turn()
    session.exit({MODEL: (11, 21, 300)})
    skill = session.agent()
    skill.prompt("Audit the shop.", isMeta=True)
    skill.answer("All is well.")
    session.prompt("/audit")
    session.row("system", subtype="local_command", content="<local-command-stdout>All is well.</local-command-stdout>")
    session.exit({MODEL: (21, 41, 600)})

    rig.export()

    assert [span.usage["input"] for span in rig.langfuse.named("Unlogged Calls")] == [1]
    [turn] = rig.langfuse.named("Claude Code - Turn 2")
    assert (turn.input, turn.output, turn.level) == ("/audit", "All is well.", "DEFAULT")


def test_a_row_that_runs_ahead_does_not_move_calls_to_the_bill_before(rig, session):
    session.turn()
    session.exit({MODEL: (110, 220, 3300)})
    typed, replied = session.stamp(), session.stamp()
    session.write({"type": "call-started", "toolUseId": "toolu_1", "timestamp": session.stamp()})
    session.prompt("Again.", timestamp=typed)
    session.answer("Done.", timestamp=replied)
    session.exit({MODEL: (120, 240, 3600)})

    rig.export()

    assert [span.usage["input"] for span in rig.langfuse.named("Unlogged Calls")] == [100]
