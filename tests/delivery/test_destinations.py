"""Who gets what: new keys, new projects, old history, a lost store, collectors, proxies and private CAs."""

import shutil
import ssl
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from cc_langfuse.delivery import pending
from cc_langfuse.delivery.langfuse import check_connection
from cc_langfuse.errors import UserError
from cc_langfuse.model import DAY_MS, now_ms
from cc_langfuse.settings.endpoint import require_endpoint
from cc_langfuse.store.database import Store
from tests.support.langfuse_double import COLLECTOR_TRACES, OBSERVATIONS, TRACES, Fault, LangfuseDouble
from tests.support.rig import wait_until


def session_aged(rig, days):
    session = rig.transcript(start=datetime.now(UTC) - timedelta(days=days, hours=1))
    session.turn()
    return session


def sessions_at(langfuse):
    return {span.session_id for span in langfuse.spans}


def test_new_keys_for_the_same_project_resend_nothing_and_a_new_project_gets_all(rig):
    rig.transcript().turn()
    rig.export()
    rig.langfuse.public_key = "pk-lf-rotated"
    assert len(rig.export(LANGFUSE_PUBLIC_KEY="pk-lf-rotated")) == 3
    rig.langfuse.public_key, rig.langfuse.project_id = "pk-lf-other", "project-two"
    spans = rig.export(LANGFUSE_PUBLIC_KEY="pk-lf-other")
    assert [span.project for span in spans] == ["project-one"] * 3 + ["project-two"] * 3


def test_another_url_for_the_same_project_resends_nothing(rig):
    rig.drain()
    rig.transcript().turn()
    rig.export()
    assert len(rig.export(LANGFUSE_BASE_URL=rig.langfuse.url.replace("127.0.0.1", "localhost"))) == 3


def test_old_history_is_sent_only_on_request(rig):
    recent, last_week, last_month = (session_aged(rig, days) for days in (0, 5, 30))
    langfuse = rig.langfuse
    done = rig.drain()
    assert sessions_at(langfuse) == {recent.id}
    assert "2 older sessions" in done.stdout + done.stderr
    rig.drain("--since", "7d")
    rig.drain()
    assert sessions_at(langfuse) == {recent.id, last_week.id}
    rig.drain("--since", "all")
    assert sessions_at(langfuse) == {recent.id, last_week.id, last_month.id}
    assert len(langfuse.spans) == 9


def test_since_can_shorten_a_new_destinations_first_day_for_good(rig):
    recent, _ = session_aged(rig, 0), session_aged(rig, 0.5)
    rig.export("--since", "1h")
    rig.export()
    assert sessions_at(rig.langfuse) == {recent.id}


def test_an_old_session_is_sent_whole_once_it_goes_on_or_is_named(rig):
    resumed, named = session_aged(rig, 5), session_aged(rig, 5)
    assert rig.export() == []
    resumed.wait(5 * 86_400)
    resumed.turn()
    assert len(rig.export()) == 6
    assert len(rig.export("--no-watch", "--transcript", named.path)) == 9


def test_the_window_is_fixed_by_a_first_attempt_that_fails(rig, monkeypatch):
    langfuse = rig.langfuse
    assert rig.drain(check=False, LANGFUSE_PUBLIC_KEY="pk-lf-mistyped").returncode
    attempted_ms = now_ms()
    monkeypatch.setattr(pending, "now_ms", lambda: attempted_ms + 5 * DAY_MS)
    settings = rig.settings(LANGFUSE_PUBLIC_KEY=langfuse.public_key)
    with Store(settings.store_path) as store:
        assert pending.destination_of(store, require_endpoint(settings), None).since_ms <= attempted_ms - DAY_MS


def test_after_a_lost_store_only_what_is_new_is_sent(rig):
    sessions = [session_aged(rig, 0) for _ in range(200)]
    rig.export()
    shutil.rmtree(rig.state)
    sessions[0].turn()
    rig.langfuse.requests.clear()
    rig.langfuse.page_size = 200
    spans = rig.export()
    assert len(spans) == len({span.id for span in spans}) == 603
    assert len(rig.langfuse.requests_to(OBSERVATIONS)) <= 10


def test_after_a_lost_store_a_fork_does_not_repeat_its_deleted_original(rig):
    original = session_aged(rig, 0)
    original.turn()
    rig.export()
    fork = rig.transcript()
    fork.append(original.path.read_bytes().replace(original.id.encode(), fork.id.encode()))
    fork.last_uuid = original.last_uuid
    fork.turn()
    original.path.unlink()
    shutil.rmtree(rig.state)
    spans = rig.export()
    assert len(spans) == len({span.id for span in spans}) == 9


def test_an_empty_project_is_asked_once_and_never_probed(rig):
    for days in (0, 30):
        session_aged(rig, days)
    rig.export("--since", "all")
    assert len(rig.langfuse.spans) == 6
    assert len(rig.langfuse.requests_to(OBSERVATIONS)) == 1


def test_a_session_that_the_watcher_saw_begin_is_not_probed(rig):
    rig.transcript().turn()
    rig.export()
    shutil.rmtree(rig.state)
    rig.export()
    rig.transcript().turn()
    rig.watch()
    wait_until(lambda: len(rig.langfuse.spans) == 6, "the session from before the start")
    rig.langfuse.requests.clear()
    rig.transcript().turn()
    wait_until(lambda: len(rig.langfuse.spans) == 9, "the new session")
    assert not rig.langfuse.requests_to(OBSERVATIONS)


def test_a_store_that_knows_the_project_does_not_repeat_what_another_store_sent(rig):
    rig.transcript().turn()
    rig.export()
    session = rig.transcript()
    session.turn()
    rig.export("--state-dir", rig.home / "runner")
    session.turn()
    spans = rig.export()
    assert len(spans) == len({span.id for span in spans}) == 9


@pytest.mark.parametrize("path", ["", COLLECTOR_TRACES])
def test_a_collector_gets_its_headers_and_no_langfuse_key(rig, path):
    rig.transcript().turn()
    with LangfuseDouble() as collector:
        collector.script(Fault(503), path=COLLECTOR_TRACES)
        rig.export(
            CC_LANGFUSE_OTLP_ENDPOINT=collector.url + path,
            CC_LANGFUSE_OTLP_HEADERS="X-Team=red%20team",
            CC_LANGFUSE_READBACK_DELAY_S="180",
        )
    assert len(collector.spans) == 3
    assert {(r.path, r.headers["x-team"], r.headers.get("authorization")) for r in collector.requests} == {
        (COLLECTOR_TRACES, "red team", None)
    }
    assert not rig.langfuse.requests


def test_a_collector_needs_no_keys(rig):
    rig.transcript().turn()
    with LangfuseDouble() as collector:
        rig.drain(TRACE_TO_LANGFUSE="true", CC_LANGFUSE_OTLP_ENDPOINT=collector.url)
    assert len(collector.spans) == 3


def test_missing_keys_are_named(rig):
    done = rig.drain(check=False, TRACE_TO_LANGFUSE="true", LANGFUSE_PUBLIC_KEY="pk-lf-alone")
    assert done.returncode
    assert "LANGFUSE_SECRET_KEY" in done.stderr


def test_requests_go_through_the_proxy(rig):
    rig.transcript().turn()
    proxy = rig.langfuse
    with LangfuseDouble() as bypassed:
        rig.drain(LANGFUSE_BASE_URL=bypassed.url, HTTP_PROXY=proxy.url)
    assert proxy.requests_to(TRACES)[0].target == bypassed.url + TRACES
    assert (len(proxy.spans), bypassed.requests) == (3, [])


@pytest.mark.parametrize("variable", ["CC_LANGFUSE_CA_BUNDLE", "SSL_CERT_FILE"])
def test_a_private_ca_is_trusted_only_when_named(rig, variable):
    rig.transcript().turn()
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(rig.home / "ca.pem")
    with LangfuseDouble(tls=context) as private:
        assert not rig.langfuse.spans
        rig.env["LANGFUSE_BASE_URL"] = private.url
        assert "CC_LANGFUSE_CA_BUNDLE" in rig.drain(check=False).stderr
        assert f"{variable} must name a PEM" in rig.drain(check=False, **{variable: str(rig.home / "none")}).stderr
        assert not private.requests
        rig.drain(**{variable: str(rig.home / "ca.pem")})
    assert len(private.spans) == 3


def test_the_connection_check_names_the_project_or_the_fault(rig):
    langfuse = rig.langfuse
    found = check_connection(rig.settings())
    assert (found.project, found.version, langfuse.spans) == (langfuse.project_name, langfuse.version, [])
    with pytest.raises(UserError, match="refused the keys"):
        check_connection(rig.settings(LANGFUSE_SECRET_KEY="sk-lf-wrong"))
    langfuse.version = "3.60.1"
    with pytest.raises(UserError, match=r"3\.98\.2 or later"):
        check_connection(rig.settings())
