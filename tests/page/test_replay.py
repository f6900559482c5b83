"""One playhead for all views, served or exported."""

from playwright.sync_api import expect

from tests.page.stories import fixing_a_test, view


def test_the_playhead_rules_every_view_and_the_cost(rig, served, page, canvas):
    session = fixing_a_test(rig)
    page.goto(view(served(), session))
    canvas.find("It passes now.")
    cost = page.locator(".replay .cost")
    total = cost.inner_text()

    page.locator(".marks .error").click()
    canvas.loses("It passes now.")
    canvas.find("1 failed")
    expect(page.locator(".replay .counts")).to_have_text("1 call · 1 error")
    assert (cost.inner_text(), total) == ("<$0.001", "$0.003")
    page.get_by_label("Step back").click()
    canvas.find("running…")
    page.get_by_label("Step forward").click()

    page.keyboard.press("2")
    expect(page.locator(".entry.tool")).to_have_count(1)
    page.keyboard.press("3")
    canvas.find("1 run · 1 failed")
    assert not canvas.has("cart.py")
    page.get_by_role("button", name="Back to live").click()
    canvas.find("cart.py")
    expect(cost).to_have_text(total)


def test_playing_skips_idle_time_and_ends_at_the_live_edge(rig, served, page, canvas):
    session = fixing_a_test(rig)
    session.wait(86_400)
    session.turn("A day later.", "Still fine.")
    page.goto(view(served(), session))
    canvas.find("Still fine.")

    page.get_by_label("Speed").select_option("1")
    page.get_by_label("Play", exact=True).click()
    canvas.loses("Still fine.")
    page.get_by_label("Pause").click()
    expect(page.locator(".replay .live")).to_have_text("Back to live")
    page.get_by_label("Speed").select_option("64")
    page.get_by_label("Play", exact=True).click()

    expect(page.locator(".replay .live")).to_have_text("Live")
    canvas.find("Still fine.")


def test_the_page_saves_the_same_file_as_the_command(rig, served, page):
    session = fixing_a_test(rig)
    page.goto(view(served(), session))

    with page.expect_download() as saved:
        page.get_by_text("Save as HTML").click()

    assert saved.value.path().read_text() == rig.run("export", "--format", "html", session.id).stdout


def test_the_exported_file_has_all_of_it_offline(rig, page, canvas):
    session = fixing_a_test(rig)
    file = rig.home / "session.html"
    rig.run("export", "--format", "html", session.id[:8], "--output", file)
    page.context.set_offline(True)
    page.goto(file.as_uri())

    canvas.click("1 failed")
    expect(page.locator(".inspector")).to_contain_text("E assert 3 == 4")
    page.get_by_role("link", name="Timeline").click()
    expect(page.locator("p.thinking")).to_have_text("Run it first.")
    page.get_by_role("link", name="Files and commands").click()
    canvas.find("cart.py")
    page.locator(".marks .error").click()
    canvas.loses("cart.py")
