from tests.operate.stores import busy_turn
from tests.support.rig import wait_until


def test_status_makes_no_store_and_reads_no_transcript(rig):
    rig.transcript().turn()
    status = rig.json("status")
    assert (status["running"], status["sessions"], status["folders"]) == (False, [], [str(rig.projects)])
    assert "not made yet" in rig.run("status").stdout
    assert not rig.state.exists()


def test_status_follows_an_outage_without_asking_the_server(rig):
    transcript = busy_turn(rig.transcript(cwd="/home/dev/\x1b[2Jshop"))
    transcript.append(b"{broken\n")
    rig.export()
    transcript.turn()
    rig.langfuse.go_down()
    rig.drain("--timeout", "0", check=False)
    rig.langfuse.come_back()
    asked = len(rig.langfuse.requests)

    status, text = rig.json("status"), rig.run("status").stdout

    [session] = status["sessions"]
    assert (session["transcript"], session["offset"]) == (str(transcript.path), transcript.path.stat().st_size)
    assert (session["turn_count"], status["backlog"], status["skipped_lines"], status["failing"]) == (1, 3, 1, True)
    assert "cannot be reached" in text
    assert "\x1b" not in text
    assert len(rig.langfuse.requests) == asked
    rig.drain()
    status = rig.json("status")
    assert (status["sessions"][0]["turn_count"], status["backlog"], status["failing"]) == (2, 0, False)


def test_status_shows_the_running_watcher_with_its_own_folders(rig):
    watcher = rig.watch("--no-web", "--watch-dir", "elsewhere")
    status = rig.json("status")
    assert (status["pid"], status["folders"]) == (watcher.pid, [str(rig.home / "elsewhere")])
    watcher.kill()
    wait_until(lambda: not rig.json("status")["running"], "the watcher to be gone")
