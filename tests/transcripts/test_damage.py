"""Bad input costs its own row at most, and a file as people save it reads like a clean one."""

import io
import json
import tracemalloc

import pytest

from cc_langfuse.transcripts import tail
from cc_langfuse.transcripts.lines import decode_lines
from tests.support.recording import record


def prompts(rig):
    return sorted(one["input"] for one in record(rig).values() if one.get("kind") == "prompt")


@pytest.mark.parametrize(
    "line",
    [
        b"not json",
        b"\x00" * 100,
        b"\xff\xfe\x80",
        b"42",
        b'{"type": "user", "message": {"content": 7}}',
        b'{"type": "assistant", "timestamp": "yesterday"}',
        b'{"type": "assistant", "message": {"usage": {"input_tokens": 1e400}}}',
        b'{"type": "user", "uuid": "u", "message": {"content": "cut of',
        b"[" * 100_000,
        b'{"a":' * 100_000,
    ],
    ids=lambda line: repr(line[:24]),
)
def test_a_damaged_line_is_counted_and_its_neighbours_arrive(rig, session, line):
    session.turn("Before")
    session.append(line + b"\n")
    session.write({"type": "from-the-future", "message": {"content": "hello"}})
    session.turn("After")

    said = rig.drain().stdout

    assert "1 damaged line, 1 unknown row skipped" in said
    assert prompts(rig) == ["After", "Before"]


def test_a_row_without_a_message_is_no_call(rig):
    (rig.projects / "timeline.jsonl").write_text('{"type": "assistant", "at": 1}\n{"type": "user", "at": 2}\n')

    assert record(rig) == {}


def test_whole_records_are_saved_from_a_line_that_holds_more():
    def row(name):
        return json.dumps({"type": "user", "uuid": name, "message": {"content": [{"type": "text", "text": "x"}]}})

    cuts = [row("lost")[:length] for length in range(1, len(row("lost")))]
    for data, saved in [(row("a") + row("b"), ["a", "b"]), *((cut + row("b"), ["b"]) for cut in cuts)]:
        lines, damaged = decode_lines(data.encode() + b"\n")
        assert ([line.uuid for line in lines], damaged) == (saved, 1), data


def test_text_that_is_not_unicode_is_kept_with_replacement_characters(rig, session):
    session.prompt("half \ud83d emoji\u2028same line")
    session.bash("echo \udc00", "BYTE")
    session.path.write_bytes(session.path.read_bytes().replace(b"BYTE", b"bad \xff byte"))

    spans = {span.name: span for span in rig.export()}

    assert spans["User Prompt"].input == "half \ufffd emoji\u2028same line"
    assert (json.loads(spans["Tool: Bash"].input)["command"], spans["Tool: Bash"].output) == (
        "echo \ufffd",
        "bad \ufffd byte",
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
        lambda data: data.rstrip(),
        lambda data: json.dumps([json.loads(line) for line in data.splitlines()], indent=2).encode(),
    ],
    ids=["bom", "crlf", "blank lines", "no last newline", "one indented array"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(rig, session, save):
    session.prompt("商店")
    session.bash("ls")
    session.answer("Listed.")
    clean = record(rig, state="clean")

    session.path.write_bytes(save(session.path.read_bytes()))

    assert record(rig, state="saved") == clean
    assert "damaged" not in rig.drain().stdout


@pytest.mark.parametrize("save", [lambda text: text.encode("utf-16"), lambda _: b'{"name": "other data"}\n'])
def test_a_named_file_without_any_row_is_refused(rig, session, save):
    session.turn()
    session.path.write_bytes(save(session.path.read_text()))

    refused = rig.drain("--transcript", session.path, "--no-watch", check=False)

    assert refused.returncode == 1
    assert "holds no rows of Claude Code" in refused.stderr


def test_folders_may_be_symlinks_with_any_name(rig, session, tmp_path):
    session.turn("Through two links")
    real = tmp_path / "我的 项目"
    session.path.parent.rename(real)
    (rig.projects / "linked").symlink_to(real)
    (real / "loop").symlink_to(rig.projects)
    (rig.home / "my projects").symlink_to(rig.projects)

    assert len(rig.export("--watch-dir", "~/my projects/")) == 3


def test_a_line_past_the_limit_is_skipped_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(tail, "MAX_LINE_BYTES", 3_000_000)
    path, position, chunks = tmp_path / "long.jsonl", tail.Position(), []
    long_but_allowed = b"y" * 2_000_000 + b"\n"
    tracemalloc.start()
    for more in ([b"first\n", *[b"x" * 1_000_000] * 20], [b"x" * 1_000_000, b"\n", long_but_allowed, b"last\n"]):
        with path.open("ab") as file:
            file.writelines(more)
        while True:
            chunks.append(chunk := tail.read_lines(str(path), position))
            position = chunk.position
            if chunk.at_end:
                break
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert b"".join(chunk.data for chunk in chunks) == b"first\n" + long_but_allowed + b"last\n"
    assert sum(chunk.skipped_line for chunk in chunks) == 1
    assert peak < 12_000_000


def test_a_piped_line_past_the_limit_is_skipped(monkeypatch):
    monkeypatch.setattr(tail, "MAX_LINE_BYTES", 10)

    assert list(tail.piped_lines(io.BytesIO(b"first\n" + b"x" * 50 + b"\nlast"))) == [b"first\n", None, b"last"]


def test_rows_of_no_use_are_not_counted_as_unknown(rig, session):
    session.turn()
    for type in ("api-request-route", "api-request-shape", "file-history-snapshot", "permission-mode", "brand-new"):
        session.write({"type": type})

    assert "1 unknown row skipped" in rig.drain().stdout
