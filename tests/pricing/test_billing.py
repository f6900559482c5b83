"""What a call is billed beyond its model's list price, and what several processes are billed together."""

import pytest

from cc_langfuse.model import now_ms
from tests.support.sessions import MODEL, text

# $0.003 and $0.0015 at the list price.
USAGE = {"input_tokens": 1000, "output_tokens": 100}
BEDROCK = "anthropic.claude-sonnet-4-5-20250929-v1:0"


def costs(rig):
    return [span.cost["total"] for span in rig.export() if span.kind == "generation"]


@pytest.mark.parametrize(
    ("geo", "requested", "usd"),
    [
        ("us", MODEL, 0.00495),
        ("global", MODEL, 0.0045),
        ("", f"eu.{BEDROCK}", 0.00495),
        ("", f"global.{BEDROCK}", 0.0045),
        ("", "us.anthropic.claude-opus-4-6-v1", 0.0045),
        ("", "arn:aws:bedrock:us-east-1:1:application-inference-profile/x", 0.0045),
    ],
)
def test_a_region_costs_a_tenth_more_also_after_repricing(rig, session, geo, requested, usd):
    session.turn(usage=USAGE | {"inference_geo": geo}, requestedModel=requested)

    assert costs(rig) == [pytest.approx(usd)]
    (rig.home / "other.toml").write_text("[other]\ninput = 1\noutput = 1\n")
    assert rig.json("usage", CC_LANGFUSE_PRICES="other.toml")["total"]["cost_usd"] == pytest.approx(usd)


@pytest.mark.parametrize(
    ("category", "output", "usd"), [("cyber", 0, 0), (None, 2, 0), ("bio", 0, 0.003), ("cyber", 100, 0.0045)]
)
@pytest.mark.parametrize("fell_back", [False, True])
def test_a_refusal_before_any_output_is_billed_only_in_some_categories(rig, session, category, output, usd, fell_back):
    attempt, why = USAGE | {"output_tokens": output}, {"category": category}
    message = {"id": "msg_1", "model": MODEL, "stop_reason": "refusal", "stop_details": why, "usage": attempt}
    if fell_back:
        iterations = [attempt | {"type": "message", "model": MODEL}, USAGE | {"type": "fallback_message"}]
        blocks = [{"type": "fallback", "from": {"model": MODEL}, "trigger": why}, text("Yes.")]
        message = {"id": "msg_1", "model": "claude-haiku-4-5", "stop_reason": "end_turn", "content": blocks}
        message["usage"] = USAGE | {"iterations": iterations}
    session.prompt("Is there a login?")
    session.row("assistant", message=message)

    assert sum(costs(rig)) == pytest.approx(usd + 0.0015 * fell_back)


def output_sent(rig):
    return sum(span.usage.get("output", 0) for span in rig.export())


def total(session, calls, process):
    session.exit({MODEL: (10 * calls, 20 * calls, 300 * calls)}, start_time=process)


@pytest.mark.parametrize("read_between", [False, True])
@pytest.mark.parametrize(("unlogged_first", "unlogged_second"), [(0, 0), (1, 0), (0, 1), (1, 3)])
def test_two_processes_with_one_session_open_add_up_to_their_bills(
    rig, session, unlogged_first, unlogged_second, read_between
):
    for _ in range(3):
        session.turn()
    total(session, 1 + unlogged_second, process=2)
    if read_between:
        rig.export()
    session.turn()
    total(session, 3 + unlogged_first, process=1)

    assert output_sent(rig) == 20 * (4 + unlogged_first + unlogged_second)


def test_two_processes_that_resumed_one_total_do_not_pass_the_bill(rig, session):
    session.turn()
    total(session, 1, process=1)
    for _ in range(3):
        session.turn()
    total(session, 2, process=1)
    session.turn()
    total(session, 4, process=1)

    assert output_sent(rig) == 100


def test_nothing_is_added_for_a_process_whose_calls_were_set_against_a_doubtful_total(rig):
    session = rig.transcript()
    began_ms = now_ms() - 5000
    session.turn()
    session.turn(stop=None)
    session.turn()
    total(session, 1, process=began_ms + 4000)
    session.turn()
    total(session, 3, process=began_ms)

    assert output_sent(rig) == 80


def test_an_entry_without_cache_rates_takes_the_models_listed_ratios(rig, session):
    (rig.home / "own.toml").write_text('["claude-opus-5-6"]\ninput = 2\noutput = 10\n')
    session.turn(model="claude-opus-5-6", usage={"cache_read_input_tokens": 1_000_000})

    # It is listed at $4 for input and $0.20 for a cache read.
    assert rig.json("usage", CC_LANGFUSE_PRICES="own.toml")["total"]["cost_usd"] == pytest.approx(0.1)


@pytest.mark.parametrize(("model", "told"), [("claude-novel-99", True), ("house-model", False)])
def test_a_claude_model_without_a_price_brings_the_command_that_upgrades_the_list(rig, session, model, told):
    session.turn(model=model)
    rig.drain()

    assert ["genai-prices" in rig.run(command).stdout for command in ("status", "doctor")] == [told] * 2
