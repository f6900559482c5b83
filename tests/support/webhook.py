"""A webhook on loopback."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Webhook(ThreadingHTTPServer):
    """Answers with each (status, body) in `answers`, then as Feishu does on success. Status 0 hangs up."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook/made-up-token"
        self.messages, self.answers, self.may_answer = [], deque(), threading.Event()
        self.may_answer.set()

    @property
    def kinds(self):
        return [message["kind"] for message in self.messages]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        self.server.messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.may_answer.wait()
        status, body = self.server.answers.popleft() if self.server.answers else (200, b'{"code": 0}')
        if status:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)
