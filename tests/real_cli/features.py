"""Newer features of the real Claude Code, one short run each. Like scenario.py, it is a program of its own.

Arguments: a scratch home, the `claude` program, and the name of a function here.
"""

import json
import math
import sys
from contextlib import closing
from pathlib import Path

from tests.real_cli.messages_api import MessagesApi, text, tool_use
from tests.real_cli.scenario import billed, start_claude, tokens
from tests.support.rig import Rig, wait_until

PROMPT = "Count the pears"


def run_claude(rig, claude, api, prompt, *options):
    """Gives its closing message."""
    with start_claude(claude, rig, rig.home, api, prompt, "--output-format", "json", *options) as process:
        printed = process.communicate(timeout=90)[0]
    assert process.returncode == 0, printed
    return json.loads(printed)


def sent(rig, api):
    """Whatever the feature, every row is known and the tokens are those that were served."""
    assert rig.langfuse
    rig.run("--once")
    spans = rig.langfuse.spans
    assert sum(sum(tokens(span)) for span in spans if span.usage) == sum(sum(billed(call)) for call in api.served)
    assert rig.json("status")["unknown_rows"] == 0
    return spans


def answers(spans):
    return [(span.output, span.level) for span in spans if span.kind == "agent"]


def json_schema(rig, claude):
    schema = {"type": "object", "properties": {"pears": {"type": "integer"}}}
    with MessagesApi({PROMPT: [[tool_use("toolu_object", "StructuredOutput", pears=3)], [text("Done.")]]}) as api:
        run_claude(rig, claude, api, PROMPT, "--json-schema", json.dumps(schema))
    assert answers(sent(rig, api)) == [('{"pears":3}', "DEFAULT")]


def brief(rig, claude):
    message = tool_use("toolu_message", "SendUserMessage", message="Three pears.", status="normal")
    with MessagesApi({PROMPT: [[message], [text("Sent.")]]}) as api:
        run_claude(rig, claude, api, PROMPT, "--brief")
    assert answers(sent(rig, api)) == [("Three pears.", "DEFAULT")]


def us_inference(rig, claude):
    with MessagesApi({PROMPT: [[text("Three.")]]}, inference_geo="us") as api:
        closing_message = run_claude(rig, claude, api, PROMPT, "--model", "claude-opus-4-6")
    assert math.isclose(sum(span.cost.get("total", 0) for span in sent(rig, api)), closing_message["total_cost_usd"])


def server_tool(rig, claude):
    use = tool_use("srvtoolu_advice", "advisor") | {"type": "server_tool_use"}
    advice = {"type": "advisor_result", "text": "Weigh them."}
    result = {"type": "advisor_tool_result", "tool_use_id": use["id"], "content": advice}
    with MessagesApi({PROMPT: [[use, result, text("Three.")]]}) as api:
        run_claude(rig, claude, api, PROMPT)
    assert answers(sent(rig, api)) == [("Three.", "DEFAULT")]
    assert [span.output for span in rig.langfuse.named("Tool: advisor")] == ["Weigh them."]


def goal(rig, claude):
    with MessagesApi({PROMPT: [[text("Some.")]], "That is no number": [[text("Three.")]]}) as api:
        api.asides += ['{"ok": false, "reason": "That is no number"}', '{"ok": true, "reason": "Counted."}']
        run_claude(rig, claude, api, f"/goal {PROMPT}")
    assert answers(sent(rig, api)) == [("Three.", "DEFAULT")]


def second_process(rig, claude):
    (rig.home / "wait.sh").write_text(
        "touch began; for _ in $(seq 600); do [ -e go ] && break; sleep 0.1; done; echo 3kg"
    )
    slow = tool_use("toolu_01slowslowslowslowslow", "Bash", command="sh wait.sh")
    scripts = {PROMPT: [[slow], [text("Three.")]], "And the plums?": [[text("None.")]]}
    with MessagesApi(scripts) as api, start_claude(claude, rig, rig.home, api, PROMPT) as first:
        try:
            wait_until((rig.home / "began").exists)
            wait_until(lambda: any(slow["id"] in path.read_text() for path in rig.projects.glob("*/*.jsonl")))
            run_claude(rig, claude, api, "And the plums?", "--continue")
        finally:
            (rig.home / "go").touch()
        assert first.wait(60) == 0
    assert sorted(answers(sent(rig, api))) == [("None.", "DEFAULT"), ("Three.", "DEFAULT")]
    assert [span.output for span in rig.langfuse.named("Tool Result (late)")] == ["3kg"]


if __name__ == "__main__":
    with closing(Rig(Path(sys.argv[1]))) as scratch:
        globals()[sys.argv[3]](scratch, sys.argv[2])
