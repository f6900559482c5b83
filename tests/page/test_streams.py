"""Event streams carry changes only, and go on after a drop."""

import time

from cc_langfuse.page.streams import SessionListSource
from tests.page.client import client_for, first_change, next_change
from tests.page.stories import fixing_a_test, many_turns
from tests.support.rig import wait_until


def labels(events):
    return {node.get("label") for event in events for node in event.get("nodes", [])} - {None}


def places(events):
    return {node["id"]: node["place"] for event in events for node in event.get("nodes", []) if "place" in node}


def test_a_resumed_stream_gives_just_what_is_new_in_the_places_that_a_fresh_one_would(rig, served):
    session = fixing_a_test(rig)
    path = f"sessions/{session.id}/stream"
    with client_for(served()) as client:
        position, before = first_change(client, path)
        session.prompt("One more.")
        session.delegate("Look.", "Seen.")
        rig.drain()
        _, after = first_change(client, path, position)
        _, fresh = first_change(client, path)

    assert not after[0].get("reset")
    assert labels(after) == {"One more.", "Look", "Look.", "cart.py", "Seen."}
    assert places(before + after) == places(fresh)
    assert len(before[0]["links"] + after[0]["links"]) == len(fresh[0]["links"])


def test_a_position_that_does_not_fit_starts_over(rig, served):
    session = fixing_a_test(rig)
    with client_for(served()) as client:
        position, whole = first_change(client, f"sessions/{session.id}/stream")
        for wrong in (f"{position}1", f"99{position}", "nonsense", "1.2"):
            assert first_change(client, f"sessions/{session.id}/stream", wrong) == (position, whole)


def test_a_long_session_comes_in_parts_and_a_new_row_alone(rig, served):
    session = many_turns(rig, turns=3, calls=200)
    with client_for(served()) as client, client.stream("GET", f"sessions/{session.id}/stream") as stream:
        lines = stream.iter_lines()
        _, parts = next_change(lines)
        session.turn("One more.", "Done.")
        rig.drain()
        _, change = next_change(lines)

    assert len(parts) > 1
    assert len(labels(parts)) == 3 * 202
    assert labels(change) == {"One more.", "Done."}


def test_the_list_gives_changed_sessions_and_starts_over_when_one_is_forgotten(rig, served):
    first, second = fixing_a_test(rig), fixing_a_test(rig)
    with client_for(served()) as client:
        position, _ = first_change(client, "stream")
        second.turn()
        rig.drain()
        position, [changed] = first_change(client, "stream", position)
        rig.run("forget", second.id)
        _, [left] = first_change(client, "stream", position)
        _, [gone] = first_change(client, f"sessions/{second.id}/stream")

    assert (changed["reset"], [row["id"] for row in changed["sessions"]]) == (False, [second.id])
    assert (left["reset"], [row["id"] for row in left["sessions"]]) == (True, [first.id])
    assert gone["gone"]


def test_the_store_is_polled_only_while_a_browser_listens(rig, served, monkeypatch):
    polls, mark = [], SessionListSource.mark
    monkeypatch.setattr(SessionListSource, "mark", lambda source, store: polls.append(1) or mark(source, store))

    def has_stopped():
        before = len(polls)
        time.sleep(0.3)
        return len(polls) == before

    with client_for(served()) as client, client.stream("GET", "stream"):
        wait_until(lambda: len(polls) > 4)
    wait_until(has_stopped, "the polling to stop", timeout=10)
