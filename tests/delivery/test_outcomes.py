"""Every answer that Langfuse can give gets its right response, and no span is lost or doubled."""

import time
from email.utils import formatdate

import pytest

from tests.support.langfuse_double import OBSERVATIONS, PROJECTS, TRACES, Fault, parse_spans
from tests.support.rig import wait_until

HTML = Fault(200, headers={"Content-Type": "text/html"}, body=b"<html>Sign in</html>")


def holds_once(langfuse, count):
    assert len({span.id for span in langfuse.spans}) == len(langfuse.spans) == count


def exports(langfuse):
    return [request for request in langfuse.requests_to(TRACES) if parse_spans(request.body)]


@pytest.fixture
def session(rig):
    session = rig.transcript()
    session.turn()
    return session


def test_accepted_spans_are_never_sent_again(rig, session):
    rig.export()
    asked = len(rig.langfuse.requests)
    rig.drain()
    holds_once(rig.langfuse, 3)
    assert len(rig.langfuse.requests) == asked


@pytest.mark.parametrize("fault", [Fault(500, stored=True), Fault(0, stored=True)], ids=["500", "reset"])
def test_unknown_outcome_that_was_stored_is_read_back_and_not_resent(rig, session, fault):
    rig.langfuse.script(fault)
    rig.drain(CC_LANGFUSE_READBACK_DELAY_S="180")
    holds_once(rig.langfuse, 3)
    assert len(exports(rig.langfuse)) == 1


@pytest.mark.parametrize("fault", [Fault(502), Fault(0)], ids=["502", "reset"])
def test_unknown_outcome_that_was_lost_is_resent_after_the_delay(rig, session, fault):
    rig.langfuse.script(fault)
    rig.drain(CC_LANGFUSE_READBACK_DELAY_S="0.6")
    holds_once(rig.langfuse, 3)
    first, second = exports(rig.langfuse)
    assert second.body == first.body
    assert second.arrived - first.arrived >= 0.6


def test_only_the_absent_part_of_a_batch_is_resent(rig, session):
    rig.langfuse.script(Fault(500, stored=True))
    rig.langfuse.loses = lambda span: span.name == "User Prompt" and len(rig.langfuse.requests_to(TRACES)) == 1
    rig.drain()
    holds_once(rig.langfuse, 3)


def test_a_new_process_still_waits_out_the_delay(rig, session):
    rig.langfuse.script(Fault(500, stored=True))
    rig.langfuse.readable_after_s = 600
    for _ in range(2):
        done = rig.drain("--timeout", "0.2", check=False, CC_LANGFUSE_READBACK_DELAY_S="180")
        assert done.returncode
        assert "--timeout" in done.stderr
    rig.langfuse.readable_after_s = 0
    rig.drain()
    holds_once(rig.langfuse, 3)


def test_a_failing_read_back_never_counts_as_absent(rig, session):
    rig.export()
    session.turn()
    rig.langfuse.script(Fault(500, stored=True))
    rig.langfuse.script(Fault(503), Fault(404), path=OBSERVATIONS)
    rig.drain()
    holds_once(rig.langfuse, 6)


def test_other_spans_flow_while_one_batch_is_in_doubt(rig):
    rig.langfuse.script(Fault(502))
    rig.langfuse.script(None, Fault(delay_s=600), path=OBSERVATIONS)
    rig.watch(CC_LANGFUSE_READBACK_DELAY_S="180")
    session = rig.transcript()
    session.prompt("first")
    wait_until(lambda: len(rig.langfuse.requests_to(OBSERVATIONS)) == 2, "a read-back that hangs")
    session.bash("make")
    wait_until(lambda: rig.langfuse.named("Tool: Bash"), "the tool")
    assert not rig.langfuse.named("User Prompt")


def test_a_kill_in_flight_doubles_nothing(rig, session):
    rig.langfuse.script(Fault(200, stored=True, delay_s=600))
    process = rig.start("--once", "--finalize")
    wait_until(lambda: rig.langfuse.spans, "the request")
    process.kill()
    process.wait()
    rig.drain()
    holds_once(rig.langfuse, 3)


def test_a_stop_does_not_wait_for_a_server_that_hangs(rig, session):
    rig.langfuse.script(Fault(200, delay_s=600))
    daemon = rig.watch()
    wait_until(lambda: exports(rig.langfuse), "the request")
    daemon.terminate()
    assert daemon.wait(20) == 0
    rig.drain()
    holds_once(rig.langfuse, 3)


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(rig, session, as_date):
    rig.langfuse.script(
        Fault(429, headers={"Retry-After": formatdate(time.time() + 2, usegmt=True) if as_date else "1"})
    )
    began = time.monotonic()
    rig.drain()
    first, second = exports(rig.langfuse)
    assert second.arrived - (began if as_date else first.arrived) >= 1
    holds_once(rig.langfuse, 3)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (Fault(401), "refused the keys"),
        (Fault(403), "organization"),
        (Fault(403, body=b'{"message": "Ingestion suspended"}'), "suspended"),
        (Fault(404), "3.98.2 or later"),
        (Fault(400), "refused the request"),
        (Fault(307, headers={"Location": "/elsewhere"}), "redirect"),
        (HTML, "login page"),
    ],
    ids=["401", "403", "suspended", "404", "all-400", "307", "html"],
)
def test_a_configuration_error_fails_at_once_and_drops_nothing(rig, session, fault, cause):
    rig.langfuse.always[TRACES] = fault
    done = rig.drain(check=False)
    assert done.returncode
    assert cause in done.stderr
    assert len(exports(rig.langfuse)) == 1
    assert not rig.langfuse.requests_to("/elsewhere")
    session.path.unlink()
    rig.langfuse.always.clear()
    rig.drain()
    holds_once(rig.langfuse, 3)


def test_wrong_keys_are_named_but_never_shown(rig, session):
    secret = rig.langfuse.secret_key + "-wrong"
    done = rig.drain(check=False, LANGFUSE_SECRET_KEY=secret, CC_LANGFUSE_DEBUG="true")
    assert done.returncode
    assert "LANGFUSE_SECRET_KEY" in done.stderr
    assert rig.drain(check=False, LANGFUSE_SECRET_KEY=secret).stderr.count("refused the keys") == 1
    assert secret not in done.stdout + done.stderr + rig.log


def test_an_unreachable_host_fails_long_before_the_timeout(rig, session):
    rig.langfuse.go_down()
    done = rig.drain(check=False)
    assert done.returncode
    assert "cannot be reached" in done.stderr
    assert "--timeout" not in done.stderr
    rig.langfuse.come_back()
    holds_once(rig.langfuse, 0)
    rig.drain()
    holds_once(rig.langfuse, 3)


def test_the_daemon_rides_out_an_outage(rig, session):
    rig.langfuse.go_down()
    rig.watch()
    wait_until(lambda: "cannot be reached" in rig.log, "the warning")
    rig.langfuse.come_back()
    wait_until(lambda: "emitted" in rig.log, "the turn")
    holds_once(rig.langfuse, 3)
    assert "streaming trace started" in rig.log


def test_a_long_outage_puts_no_further_batches_in_doubt(rig):
    rig.langfuse.always[TRACES] = Fault(503)
    rig.watch(CC_LANGFUSE_READBACK_DELAY_S="180")
    session = rig.transcript()
    for count in range(1, 4):
        session.bash("make") if count > 1 else session.prompt("go")
        wait_until(lambda count=count: len(rig.langfuse.requests_to(TRACES)) >= count, "a try")
    assert len(exports(rig.langfuse)) == 2


def test_only_the_refused_span_is_set_aside(rig):
    session = rig.transcript()
    session.prompt("go")
    for command in ("ls", "poison", "pwd"):
        session.bash(command)
    session.answer("done")
    rig.langfuse.refuses = lambda span: span.kind == "tool" and "poison" in span.input
    done = rig.drain(check=False)
    assert done.returncode
    assert "set aside" in done.stderr
    assert "partial emit" in rig.log
    holds_once(rig.langfuse, 8)
    rig.langfuse.refuses = lambda span: False
    rig.drain()
    holds_once(rig.langfuse, 9)


def test_a_firewall_that_dislikes_one_span_holds_up_no_other(rig, session):
    rig.langfuse.refusal_status = 403
    rig.langfuse.refuses = lambda span: span.name == "User Prompt"
    assert "set aside: 1" in rig.drain(check=False).stderr
    holds_once(rig.langfuse, 2)


@pytest.mark.parametrize("status", [400, 403])
def test_a_passing_refusal_sets_nothing_aside(rig, status):
    rig.transcript().prompt("go")
    rig.langfuse.script(Fault(status))
    rig.run("--once")
    holds_once(rig.langfuse, 1)


@pytest.fixture
def poisoned(rig):
    """43 spans, of which the server fails on one."""
    session = rig.transcript()
    session.prompt("go")
    for n in range(20):
        session.bash("poison" if n == 3 else f"ls {n}")
    session.answer("done")
    session.end_turn()
    rig.langfuse.chokes_on = lambda span: span.kind == "tool" and "poison" in span.input
    return session


@pytest.mark.parametrize("collector", [False, True], ids=["langfuse", "collector"])
def test_a_span_that_always_draws_a_500_holds_up_no_other(rig, poisoned, collector):
    daemon = rig.watch(CC_LANGFUSE_OTLP_ENDPOINT=rig.langfuse.url if collector else "")
    wait_until(lambda: len(rig.langfuse.spans) == 42, "the others")
    poisoned.turn()
    wait_until(lambda: len(rig.langfuse.spans) == 45, "a later turn")
    wait_until(lambda: (status := rig.json("status"))["backlog"] == 1 and status["failing"], "status to say so")
    rig.langfuse.chokes_on = lambda span: False
    wait_until(lambda: len(rig.langfuse.spans) == 46, "the last span")
    assert daemon.poll() is None
    holds_once(rig.langfuse, 46)


def test_many_such_spans_do_not_hide_the_good_ones_between_them(rig, poisoned):
    rig.langfuse.chokes_on = lambda span: span.kind == "tool"
    rig.watch(CC_LANGFUSE_READBACK_DELAY_S="0.05")
    wait_until(lambda: len(rig.langfuse.spans) == 23, "all but the tool calls")
    holds_once(rig.langfuse, 23)


def test_the_search_for_such_a_span_carries_on_in_the_next_run(rig, poisoned):
    for _ in range(4):
        # Each run gives up before a failed request is due again.
        assert rig.drain("--timeout", "0.1", check=False, CC_LANGFUSE_READBACK_DELAY_S="0.3").returncode
        time.sleep(0.3)
    assert len(rig.langfuse.spans) >= 32
    holds_once(rig.langfuse, len(rig.langfuse.spans))


def test_a_413_splits_the_batch_and_then_cuts_the_one_large_span(rig):
    session = rig.transcript()
    session.prompt("go")
    for n in range(10):
        session.bash(f"cat {n}", "word " * 1000)
    session.bash("cat large", "词语 " * 30_000)
    session.answer("done")
    rig.langfuse.max_body_bytes = 30_000
    rig.drain(CC_LANGFUSE_MAX_CHARS="100000")
    holds_once(rig.langfuse, 25)
    *small, large = (span.output for span in rig.langfuse.named("Tool: Bash"))
    assert small == ["word " * 1000] * 10
    assert large.startswith("词语 词语")
    assert "truncated" in large


def test_no_request_is_over_the_cloud_limit(rig):
    session = rig.transcript()
    session.prompt("go")
    calls = [session.start_tool("Bash", {"command": "cat"}, id="msg_one") for _ in range(6)]
    for call in calls:
        session.result(call, "word " * 180_000)
    session.answer("done")
    rig.export(CC_LANGFUSE_MAX_CHARS="1000000")
    holds_once(rig.langfuse, 10)
    assert max(len(request.body) for request in rig.langfuse.requests) < 5_000_000


def test_v3_is_simply_sent_the_batch_again(rig, session):
    rig.langfuse.version = "3.150.0"
    rig.langfuse.script(None, Fault(502, stored=True))
    rig.drain(CC_LANGFUSE_READBACK_DELAY_S="180")
    assert len(exports(rig.langfuse)) == 2
    holds_once(rig.langfuse, 3)


def test_a_proxy_that_lets_only_spans_through_is_enough(rig, session):
    rig.langfuse.always |= {PROJECTS: Fault(404), OBSERVATIONS: Fault(403)}
    rig.drain()
    rig.drain()
    holds_once(rig.langfuse, 3)
