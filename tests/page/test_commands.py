"""`open` and `demo`."""

import pytest
from playwright.sync_api import expect

from tests.page.client import client_for, first_change
from tests.page.stories import fixing_a_test
from tests.support.rig import wait_until


def test_open_uses_the_running_watchers_page_and_keeps_the_token_off_the_command_line(rig, watched, page):
    session = fixing_a_test(rig)
    link = watched()
    opened, browser = rig.home / "opened", rig.home / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > "{opened}"\n')
    browser.chmod(0o700)

    printed = wait_until(lambda: rig.run("open", session.id[:8], check=False, BROWSER=str(browser)).stdout)

    assert printed == f"{link}#/session/{session.id}/flow\n"
    address = wait_until(lambda: opened.exists() and opened.read_text().strip(), "the browser")
    assert link.partition("token=")[2] not in address
    page.goto(address)
    expect(page.locator("h1")).to_have_text("Mend the cart")


def test_open_alone_keeps_the_store_current_sends_nothing_and_lets_a_watcher_start(rig, printed_link):
    langfuse = rig.langfuse
    process = rig.start("open", "--no-browser")
    with client_for(printed_link()) as client:
        session = fixing_a_test(rig)
        [row] = wait_until(lambda: first_change(client, "stream")[1][0]["sessions"], "the session")

    assert row["id"] == session.id
    assert not langfuse.requests
    rig.watch()
    process.terminate()
    assert process.wait() == 0


def test_the_demo_plays_live_sends_nothing_and_leaves_nothing(rig, printed_link, page, canvas, tmp_path):
    langfuse = rig.langfuse
    (scratch := tmp_path / "scratch").mkdir()
    fixing_a_test(rig)
    process = rig.start("demo", "--no-browser", "--speed", "60", TMPDIR=str(scratch))

    page.goto(printed_link())
    expect(page.locator(".activity")).to_have_text("Ended")
    canvas.find("git push")
    page.keyboard.press("s")
    expect(page.locator("a.row")).to_have_count(1)
    process.terminate()

    assert process.wait() == 0
    assert not langfuse.requests
    assert not rig.state.exists()
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("arguments", "named"),
    [(["open", "nosuch"], "nosuch"), (["open", "--port", "many"], "many"), (["demo", "--speed", "0"], "--speed")],
)
def test_bad_arguments_are_named(rig, arguments, named):
    done = rig.run(*arguments, "--no-browser", check=False)
    assert done.returncode
    assert named in done.stderr
