"""Transcripts are not only appended to: they are truncated, rewritten, moved, copied and deleted."""

import shutil

from tests.support.recording import record


def outputs(found, kind):
    return sorted(one.get("output", "") for one in found.values() if one.get("kind") == kind)


def test_a_restart_reads_only_what_is_new(rig, session):
    session.turn("First")
    rig.export()
    # Damage before the checked bytes would show if the file were read from its start again.
    session.turn("Second " * 300)
    rig.export()
    session.path.write_bytes(b"#" + session.path.read_bytes()[1:])
    session.turn("Third")

    said = rig.drain().stdout

    assert "1 new turn recorded, 3 spans sent." in said
    (status,) = rig.json("status")["sessions"]
    assert (status["offset"], status["turn_count"]) == (session.path.stat().st_size, 3)


def test_rows_withdrawn_by_a_rewrite_in_place_leave_nothing(rig, session):
    session.prompt("Count the mugs.")
    before = session.path.read_bytes()
    session.answer("Broken str", stop=None)
    record(rig, "watch")
    session.path.write_bytes(before)
    session.answer("There are four mugs, which makes the file longer than it was.")

    found = record(rig)

    assert found == record(rig, state="fresh")
    assert len(outputs(found, "generation")) == 1


def test_a_file_that_starts_over_keeps_the_old_turns_and_counts_on(rig, session):
    session.turn("Old")
    session.prompt("Cut short")
    session.start_tool("Bash", {"command": "make"})
    record(rig, "watch")
    session.path.write_bytes(b"")
    record(rig, "watch")
    session.turn("New")

    spans = rig.export()

    roots = {span.name: span.input for span in spans if not span.parent_id}
    assert roots == {f"Claude Code - Turn {n}": said for n, said in enumerate(("Old", "Cut short", "New"), 1)}
    assert len(rig.langfuse.named("Tool: Bash")) == 1


def test_a_file_that_moves_in_mid_turn_goes_on_as_one(rig, session):
    session.prompt("Enter a worktree.")
    call = session.start_tool("EnterWorktree", {})
    record(rig, "watch")
    (rig.projects / "worktree").mkdir()
    session.path = session.path.rename(rig.projects / "worktree" / session.path.name)
    session.result(call, "Entered")
    session.answer("Inside.")

    found = record(rig)

    assert found == record(rig, state="fresh")
    assert (outputs(found, "tool"), outputs(found, "turn")) == (["Entered"], ["Inside."])


def test_a_stale_copy_beside_the_original_changes_nothing(rig, session):
    session.prompt("Build.")
    call = session.start_tool("Bash", {"command": "make"})
    shutil.copytree(session.path.parent, rig.projects / "a backup")
    session.result(call, "built")
    session.answer("Built.")

    found = record(rig)

    shutil.rmtree(rig.projects / "a backup")
    assert found == record(rig, state="fresh")


def test_what_was_read_outlives_its_transcript(rig, session):
    session.prompt("Build.")
    session.bash("make")
    record(rig, "watch")
    session.path.unlink()

    assert sorted(span.kind for span in rig.export()) == ["agent", "event", "generation", "tool"]
