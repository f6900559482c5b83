"""A scripted Messages API on loopback, which remembers what it served."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def text(words):
    return {"type": "text", "text": words}


def thinking(words):
    return {"type": "thinking", "thinking": words, "signature": "c2lnbmVk"}


def tool_use(id, name, **arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


@dataclass(frozen=True)
class Served:
    id: str
    # The key of its script; None for a call that Claude Code made for itself, such as for a title.
    prompt: str | None
    model: str
    blocks: list
    usage: dict


class MessagesApi(ThreadingHTTPServer):
    """`scripts` gives, for each prompt, the content blocks of each answer in turn."""

    daemon_threads = True

    def __init__(self, scripts, **more_usage):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.scripts, self.served, self._more_usage = scripts, [], more_usage
        # What it says, in turn, to the calls that Claude Code makes for itself.
        self.asides = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def answer(self, request):
        prompt, step = None, 0
        for message in request["messages"] if request.get("tools") else ():
            if message["role"] == "assistant":
                step += 1
            elif said := [one for one in self.scripts if one in json.dumps(message, ensure_ascii=False)]:
                prompt, step = said[-1], 0
        blocks = (
            self.scripts[prompt][step] if prompt else [text(self.asides.pop(0) if self.asides else "Nothing to add.")]
        )
        with self._lock:
            # Every figure differs from call to call, so that a mix-up cannot add up.
            n = len(self.served) + 1
            usage = {
                "input_tokens": 10 + n,
                "output_tokens": 100 + 3 * n,
                "cache_read_input_tokens": 5000 + 7 * n,
                "cache_creation_input_tokens": 300 + 11 * n,
                "cache_creation": {"ephemeral_5m_input_tokens": 100 + 11 * n, "ephemeral_1h_input_tokens": 200},
                **self._more_usage,
            }
            self.served.append(Served(f"msg_scripted_{n:03}", prompt, request["model"], blocks, usage))
            return self.served[-1]


def _events(call):
    message = {"id": call.id, "type": "message", "role": "assistant", "model": call.model, "content": []}
    yield "message_start", {"message": {**message, "stop_reason": None, "usage": {**call.usage, "output_tokens": 1}}}
    for index, block in enumerate(call.blocks):
        kind = block["type"]
        if kind.endswith("_tool_result"):
            empty, deltas = {}, []
        elif kind.endswith("tool_use"):
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        else:
            empty = {field: "" for field in block if field != "type"}
            deltas = [{"type": f"{field}_delta", field: block[field]} for field in empty]
        yield "content_block_start", {"index": index, "content_block": {**block, **empty}}
        for delta in deltas:
            yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    stop_reason = "tool_use" if call.blocks and call.blocks[-1]["type"] == "tool_use" else "end_turn"
    yield "message_delta", {"delta": {"stop_reason": stop_reason}, "usage": call.usage}
    yield "message_stop", {}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.partition("?")[0] != "/v1/messages" or not request.get("stream"):
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for name, event in _events(self.server.answer(request)):
            self.wfile.write(f"event: {name}\ndata: {json.dumps({'type': name, **event})}\n\n".encode())
