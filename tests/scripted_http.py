"""A plain HTTP server whose every answer the test writes. It shares no code with the lab."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Seen:
    method: str
    target: str
    headers: object
    body: bytes


@contextmanager
def serving(answer):
    """`answer(seen)` gives (status, body, headers), or a function that writes to the socket. Yields (url, requests)."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self):
            seen = Seen(
                self.command, self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0))
            )
            requests.append(seen)
            reply = answer(seen)
            if callable(reply):
                self.close_connection = True
                with suppress(OSError):
                    reply(self.wfile)
                return
            status, body, headers = (*reply, {})[:3]
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
