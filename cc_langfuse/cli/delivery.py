"""`verify` and `preview`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from msgspec.structs import asdict, replace

from cc_langfuse.cli import options
from cc_langfuse.cli.common import open_store, print_json, print_lines, settings_for
from cc_langfuse.daemon.logs import start_logging
from cc_langfuse.delivery import otlp
from cc_langfuse.delivery.preview import traces_to_send, tree_lines
from cc_langfuse.delivery.sender import Drained
from cc_langfuse.delivery.verify import Audit, Discrepancy, Verifier
from cc_langfuse.errors import UserError
from cc_langfuse.ingest.reader import Reader
from cc_langfuse.model import Scope
from cc_langfuse.settings.parsers import moment
from cc_langfuse.store.sessions import sessions_changed

MOST_LISTED = 30

commands = click.Group()


@commands.command()
@click.option(
    "--since", metavar="WHEN", default="all", help="Only turns that began after this date, or within an age such as 7d."
)
@click.option("--repair", is_flag=True, help="Send what is missing or set aside.")
@options.as_json
@options.locations
def verify(since: str, repair: bool, as_json: bool) -> None:
    """Compare the store with what Langfuse really holds."""
    settings = settings_for()
    try:
        since_ms = moment(since)
    except ValueError as error:
        raise UserError(f"--since is {since!r}, but must be {error}.") from None
    if repair and not settings.trace:
        raise UserError("--repair sends spans, and nothing is sent unless TRACE_TO_LANGFUSE=true. Set it.")
    with open_store(settings) as store:
        verifier = Verifier(store, settings)
        audit = verifier.audit(since_ms, _show_progress) if verifier.can_read or not repair else None
        if audit and not as_json:
            print_lines(_audit_lines(audit, repair))
        repaired = verifier.repair(audit.missing if audit else []) if repair else None
        left = verifier.undelivered() if repair else 0
    ok = bool(audit and audit.clean) if repaired is None else not (left or (audit and audit.doubled))
    if as_json:
        print_json({"ok": ok, **(asdict(audit) if audit else {}), "repair": repaired})
    elif repaired:
        print_lines(_repair_lines(repaired, left))
    raise click.exceptions.Exit(0 if ok else 1)


def _show_progress(done: int, total: int) -> None:
    if done and sys.stderr.isatty():
        print(f"Read {done:,} of {total:,} traces, at up to 30 requests a minute.", file=sys.stderr)


def _audit_lines(audit: Audit, repairing: bool) -> Iterator[str]:
    counts = f"{len(audit.missing):,} missing, {len(audit.doubled):,} doubled"
    yield f"Checked {audit.checked:,} spans at {audit.host}: {counts}."
    yield from _listed([_describe(span) for span in audit.missing])
    yield from _listed([_describe(span) for span in audit.doubled])
    yield from _listed([f"set aside: {s.name} {s.span_id} in trace {s.trace_id}. {s.reason}" for s in audit.set_aside])
    if audit.waiting and not repairing:
        yield _waiting_line(audit.waiting)
    if audit.doubled:
        yield "Langfuse counts every copy until it merges them. Its API cannot delete one copy."
    if repairing and any(span.recent for span in audit.missing):
        yield "Recent spans are sent again only if they are still absent after the read-back delay."
    if not repairing and (audit.missing or audit.set_aside):
        yield "To send what Langfuse lacks, run `cc-langfuse verify --repair`."


def _describe(span: Discrepancy) -> str:
    state = f"{span.copies} copies" if span.copies else "missing, but sent just now" if span.recent else "missing"
    return f"{state}: {span.name} {span.span_id} in trace {span.trace_id}, session {span.session_id}"


def _listed(lines: list[str]) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:MOST_LISTED])
    if len(lines) > MOST_LISTED:
        yield f"  and {len(lines) - MOST_LISTED:,} more; --json lists them all"


def _repair_lines(repaired: Drained, left: int) -> Iterator[str]:
    yield f"Spans delivered by the repair: {repaired.delivered:,}."
    if repaired.problem:
        yield repaired.problem
    elif left:
        yield _waiting_line(left)


def _waiting_line(count: int) -> str:
    return f"Spans that are not delivered yet: {count:,}. The watcher, or its next --once, sends them."


@commands.command()
@click.argument("transcript", type=options.PATH)
@click.option("--json", "as_json", is_flag=True, help="Print the exact OTLP payload.")
@options.env_file
def preview(transcript: Path, as_json: bool) -> None:
    """Print a transcript's traces as they would be sent. Nothing is sent or kept."""
    transcript = transcript.expanduser()
    if not transcript.is_file():
        raise UserError(f"{transcript} is not a file. Name a transcript, such as ~/.claude/projects/*/SESSION.jsonl.")
    scope, count = Scope(transcripts=(str(transcript.resolve()),)), 0
    with TemporaryDirectory(prefix="cc-langfuse-") as folder:
        settings = replace(settings_for(), state_dir=Path(folder))
        with open_store(settings) as store:
            start_logging(settings, to_file=False)
            Reader(store, settings, scope, "finalize").catch_up()
            if not sessions_changed(store):
                raise UserError(f"No session was found in {transcript}. Name a transcript of Claude Code.")
            traces = traces_to_send(store, settings, scope)
            if as_json:
                spans = [span for trace in traces for span in trace]
                count = len(spans)
                sys.stdout.buffer.write(otlp.request(spans) + b"\n")
            for trace in traces:
                count += len(trace)
                print_lines([*tree_lines(trace), ""])
    none = " The file has no turn, or the settings or the project itself rule it out." * (not count)
    print(f"Spans that would be sent: {count:,}.{none}", file=sys.stderr)
