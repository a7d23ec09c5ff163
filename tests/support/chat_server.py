"""A mock of an OpenAI-compatible server, on a loopback port of its own."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def build_completion(content):
    """Return the body of a chat completion whose message is `content`."""
    return json.dumps({"choices": [{"message": {"role": "assistant", "content": content}}]}).encode()


class _ChatHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({"path": self.path, "key": self.headers["Authorization"], **body})
        self.server.may_respond.wait(10)
        with suppress(ConnectionError):
            self.send_response(self.server.status)
            self.send_header("Location", "/redirected")
            self.end_headers()
            self.wfile.write(self.server.body)

    def do_GET(self):
        self.server.requests.append({"path": self.path})
        self.send_error(404)

    def log_message(self, *arguments):
        pass


@contextmanager
def run_chat_server(content='["Left name", "Right name"]'):
    """Yield a server with `url` and `requests`. Its `status`, `body` and `may_respond` set the response."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _ChatHandler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.requests = []
        server.status = 200
        server.body = build_completion(content)
        server.may_respond = threading.Event()
        server.may_respond.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.may_respond.set()
            server.shutdown()
