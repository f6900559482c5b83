"""The graphs as data, through `export`."""

import json
import re

from tests.page.stories import CART, an_hour_ago, fixing_a_test, in_parallel
from tests.support.sessions import text, tool_use


def graph_of(rig, session, **env):
    rig.drain(**env)
    return json.loads(rig.run("export", "--format", "graph", session.id, **env).stdout)


def places(graph):
    return {node["label"]: node["place"] for node in graph["nodes"] if "place" in node and "label" in node}


def file_edges(graph, fix=False):
    names = {node["id"]: node["label"] for node in graph["files"]["nodes"]}
    edges = (edge for edge in graph["files"]["edges"] if edge.get("fix", False) == fix)
    return {(names[edge["source"]], edge["kind"], names[edge["target"]]) for edge in edges}


def test_a_failing_test_its_edit_and_its_rerun_form_a_marked_cycle(rig):
    graph = graph_of(rig, fixing_a_test(rig))

    cycle = {("pytest", "failed", "1 failed"), ("1 failed", "write", "cart.py"), ("cart.py", "retry", "pytest")}
    prompt = "Make the test pass."
    calls = {(prompt, "call", "pytest"), (prompt, "write", "cart.py")}
    assert file_edges(graph) == cycle | calls | {("cart.py", "read", prompt), ("tax.py", "read", prompt)}
    assert file_edges(graph, fix=True) == cycle


def test_a_search_that_finds_nothing_or_a_mere_rerun_is_no_fix(rig):
    session = rig.transcript(start=an_hour_ago())
    session.prompt("Look.")
    session.bash("grep total cart.py", "Exit code 1", error=True)
    session.edit(CART)
    session.bash("grep total cart.py")
    session.bash("cd shop && python3 scripts/flaky.py | tail", "timed out", error=True)
    session.bash("python3 scripts/flaky.py")

    graph = graph_of(rig, session)

    assert not file_edges(graph, fix=True)
    assert ("timed out", "retry", "python3 flaky.py") in file_edges(graph)


def test_subagents_side_by_side_get_lanes_in_the_order_of_their_calls_and_give_them_back(rig):
    session = rig.transcript(start=an_hour_ago())
    session.prompt("Split up.")
    uses = [tool_use("Agent", {"prompt": side, "description": f"Go {side}"}) for side in ("left", "right")]
    session.call(*uses)
    agents = {use["input"]["prompt"]: session.agent(use["id"]) for use in reversed(uses)}
    for side, agent in agents.items():
        agent.prompt(side)
    for side, agent in agents.items():
        in_parallel(agent, *(f"{side}-{number}" for number in range(3)))
        agent.answer(f"{side} done")
    for use in uses:
        session.result(use["id"], [text("done")])
    session.delegate("later")
    session.answer("Together again.")

    graph = graph_of(rig, session)

    placed = places(graph)
    assert [placed[label]["lane"] for label in ("Split up.", "left", "right", "later")] == [0, 1, 2, 1]
    assert placed["left"]["row"] == placed["right"]["row"] == placed["Go left"]["row"] + 1
    assert len({(place["row"], place["lane"], place["slot"]) for place in placed.values()}) == len(placed)
    ids = {node["id"] for node in graph["nodes"]}
    assert all({edge["source"], edge["target"]} <= ids for edge in graph["edges"])
    kinds = [edge["kind"] for edge in graph["edges"]]
    assert (kinds.count("spawn"), kinds.count("result")) == (3, 3)


def test_exports_are_masked_again_under_stricter_settings(rig):
    secret = "Zebra" + "9921"
    session = rig.transcript(start=an_hour_ago(), branch=secret)
    session.title(secret)
    session.prompt(f"{'long ' * 35}{secret}")
    session.bash(f"rm -rf /srv/{secret}", secret, error=True)
    session.edit(f"/etc/{secret}", secret, "new")
    session.delegate(secret, secret, type=secret)
    session.api_error(message=secret, fatal=True)
    rig.drain()

    for kind in ("html", "graph"):
        assert secret in rig.run("export", "--format", kind, session.id).stdout
        stricter = rig.run("export", "--format", kind, session.id, CC_LANGFUSE_REDACT_PATTERNS=r"Zebra\d+").stdout
        assert not re.findall(".{60}Zebr.{20}", stricter)
