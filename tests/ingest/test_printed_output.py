"""What `claude -p` prints as `stream-json` or `json`, piped in or saved."""

import json
import subprocess

import pytest

from tests.support.rig import wait_until
from tests.support.sessions import MODEL

BILL = (55, 130, 1200)


@pytest.fixture
def run(rig):
    """A run's transcript, moved out of sight, and the rows that it printed."""
    session = rig.transcript()
    session.prompt("Why does it fail?")
    session.bash("pytest", "1 failed", error=True)
    session.delegate()
    session.answer("A typo.")
    session.exit({MODEL: (BILL[0], BILL[1], BILL[2] + 300)})
    written = [json.loads(line) for line in session.path.read_text().splitlines()]
    printed = [{"type": "system", "subtype": "init", "cwd": "/home/dev/shop", "session_id": session.id}]
    for row in written[1:-1]:
        if row["type"] == "assistant":
            row["message"] |= {"stop_reason": None, "usage": row["message"]["usage"] | {"output_tokens": 1}}
        kept = {key: row[key] for key in ("type", "message", "uuid", "timestamp")}
        printed.append(
            kept | {"session_id": session.id, "request_id": row.get("requestId"), "parent_tool_use_id": None}
        )
    closing = {"result": "A typo.", "modelUsage": written[-1]["modelUsage"], "written_at": session.stamp()}
    printed.append({"type": "result", "session_id": session.id, "uuid": "last", "duration_ms": 60_000, **closing})
    rig.projects.rename(rig.home / "hidden")
    return printed


def as_stream(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def assert_counted_once(spans):
    totals = tuple(sum(span.usage.get(key, 0) for span in spans) for key in ("input", "output", "input_cache_read"))
    assert totals == (BILL[0], BILL[1], BILL[2] + 300)
    assert [span.output for span in spans if not span.parent_id] == ["A typo."]
    assert len({span.id for span in spans}) == len(spans)


FORMS = {
    "stream-json": as_stream,
    "json verbose": json.dumps,
    "indented": lambda rows: json.dumps(rows, indent=2),
    "json": lambda rows: json.dumps(rows[-1]),
}


@pytest.mark.parametrize("piped", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_the_closing_total_is_used_and_a_later_transcript_adds_nothing(rig, run, form, piped):
    langfuse, saved = rig.langfuse, rig.home / "output.json"
    saved.write_text(FORMS[form](run))

    rig.run("--transcript", "-" if piped else saved, "--once", "--no-watch", input=saved.read_text())
    assert_counted_once(langfuse.spans)

    (rig.home / "hidden").rename(rig.projects)
    assert_counted_once(rig.export())


def test_a_piped_run_that_is_also_on_disk_is_taken_from_its_transcript(rig, run):
    langfuse = rig.langfuse
    (rig.home / "hidden").rename(rig.projects)
    rig.transcript().turn("Another session")

    rig.run("--transcript", "-", input=as_stream(run))

    assert_counted_once(langfuse.spans)
    assert [span.input for span in langfuse.named("User Prompt")] == ["Why does it fail?"]


def test_saved_output_beside_its_transcript_counts_once(rig, run):
    (rig.home / "hidden").rename(rig.projects)
    (rig.projects / "a-saved-stream.jsonl").write_text(as_stream(run))

    assert_counted_once(rig.export())
    assert len(rig.langfuse.named("User Prompt")) == 1


def test_spans_go_while_the_pipe_is_open_and_a_killed_run_is_closed(rig, run):
    langfuse = rig.langfuse
    process = rig.start("--transcript", "-", stdin=subprocess.PIPE)

    process.stdin.write(as_stream(run[:4]).encode())
    process.stdin.flush()
    wait_until(lambda: langfuse.named("Tool: Bash"))
    process.stdin.close()

    assert process.wait(60) == 0
    assert [span.level for span in langfuse.spans if not span.parent_id] == ["WARNING"]


def test_other_text_on_standard_input_is_refused(rig):
    refused = rig.run("--transcript", "-", input="The test fails because of a typo.\n", check=False)

    assert refused.returncode == 1
    assert "--output-format stream-json --verbose" in refused.stderr
