"""Sessions that several tests look at."""

from datetime import UTC, datetime, timedelta

from tests.support.sessions import text, tool_use

CART = "/home/dev/shop/cart.py"


def an_hour_ago():
    return datetime.now(UTC) - timedelta(hours=1)


def in_parallel(session, *paths):
    uses = [tool_use("Read", {"file_path": f"/home/dev/shop/{path}"}) for path in paths]
    session.call(*uses)
    for use in uses:
        session.result(use["id"], "one\ntwo")


def fixing_a_test(rig, **options):
    session = rig.transcript(start=an_hour_ago(), **options)
    session.title("Mend the cart")
    session.prompt("Make the test pass.")
    session.call({"type": "thinking", "thinking": "Run it first."}, text("Running the test."), stop="end_turn")
    session.bash("pytest -q", "Exit code 1\nE assert 3 == 4\n1 failed", error=True)
    in_parallel(session, "cart.py", "tax.py")
    session.edit(CART, "def total():\n    return 3", "def total():\n    return 4")
    session.bash("pytest -q", "1 passed")
    session.answer("It passes now.")
    session.end_turn()
    return session


def many_turns(rig, turns, calls):
    session = rig.transcript(start=an_hour_ago())
    for turn in range(1, turns + 1):
        session.prompt(f"Task {turn}.")
        for call in range(1, calls + 1):
            session.bash(f"step {turn}.{call};")
        session.answer(f"Finished {turn}.")
        session.end_turn()
    return session


def view(link, session, name="flow"):
    return f"{link}#/session/{session.id}/{name}"
