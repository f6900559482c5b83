"""Whatever a transcript holds stays text."""

import pytest
from playwright.sync_api import expect

from tests.page.stories import an_hour_ago, view
from tests.support.sessions import text

MARK = "<img src=x class=planted onerror=alert(1)>"
HOSTILE = f"{MARK}</script><!--<script>alert(2)</script>\"'><a class=planted href=javascript:alert(3)>a</a> $& {{n}}"


@pytest.fixture
def session(rig):
    session = rig.transcript(cwd=f"/home/dev/{MARK}", branch=HOSTILE, start=an_hour_ago())
    session.title(HOSTILE)
    session.prompt(HOSTILE)
    session.call({"type": "thinking", "thinking": HOSTILE}, text(HOSTILE), model=HOSTILE, stop="end_turn")
    session.tool("<a href='#planted'>x</a>", {HOSTILE: HOSTILE, "description": HOSTILE}, HOSTILE)
    session.tool("__proto__", {"constructor": [HOSTILE]}, HOSTILE)
    session.bash(f"rm -rf '{MARK}'", HOSTILE, error=True)
    session.edit(f"/etc/{MARK}", HOSTILE, HOSTILE * 2)
    session.delegate(HOSTILE, HOSTILE, type=MARK)
    session.api_error(message=HOSTILE, fatal=True)
    return session


def assert_only_text(page):
    expect(page.locator("main")).to_contain_text(MARK)
    assert page.locator("img, .planted, main script, main svg a").count() == 0


def walk_through_the_session(page, canvas):
    canvas.find("<img")
    assert_only_text(page)
    page.keyboard.press("2")
    expect(page.locator(".entry.turn p")).to_have_text(HOSTILE)
    for line in page.locator(".entry .line").all():
        line.click()
        expect(page.locator(".inspector .content section").first).to_be_visible()
        assert_only_text(page)
    page.keyboard.press("Escape")
    page.keyboard.press("3")
    canvas.click("rm")
    assert_only_text(page)


def test_on_the_page(session, served, page, canvas):
    link = served()
    page.goto(view(link, session))
    walk_through_the_session(page, canvas)

    page.locator(".title a").click()
    canvas.find("<img")
    assert_only_text(page)
    page.keyboard.press("s")
    expect(page.locator("a.row")).to_contain_text(MARK)
    assert_only_text(page)
    page.keyboard.press("d")
    expect(page.locator(".ytick", has_text="href='#planted'>x</a>")).to_be_visible()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    assert_only_text(page)


def test_in_the_exported_file(rig, session, page, canvas):
    file = rig.home / "session.html"
    rig.run("export", "--format", "html", session.id, "--output", file)
    page.goto(file.as_uri())

    walk_through_the_session(page, canvas)
