"""Servers on loopback, for what the sandbox cannot be made to do."""

import json
import select
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Answer(NamedTuple):
    status: int = 200
    body: dict = {}
    headers: dict = {}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    def __init__(self, handler, tls=None):
        super().__init__(("127.0.0.1", 0), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # Handshakes fail and connections are cut on purpose.


class Seen(NamedTuple):
    method: str
    path: str
    headers: object
    certificate: dict | None

    @property
    def token(self):
        return self.headers.get("Authorization", "").removeprefix("Bearer ")


class StubApi(_Server):
    """Records each request, and gives what `answer` makes of it."""

    def __init__(self, answer=lambda request: Answer(), tls=None):
        self.answer, self.requests = answer, []
        stub = self

        class Handler(_Handler):
            def respond(self):
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                seen = Seen(self.command, self.path, self.headers, tls and self.connection.getpeercert())
                stub.requests.append(seen)
                status, body, headers = stub.answer(seen)
                text = json.dumps(body).encode() + b"\n"
                self.send_response(status)
                for header in {"Content-Type": "application/json", **headers}.items():
                    self.send_header(*header)
                self.send_header("Content-Length", str(len(text)))
                self.end_headers()
                self.wfile.write(text)

            do_GET = do_POST = respond

        super().__init__(Handler, tls)


class Tunnel(_Server):
    """An HTTP proxy. Whatever host it is asked for, it leads to one port of loopback."""

    def __init__(self, port, *, authorization=None):
        self.asked_for = []
        tunnel = self

        class Handler(_Handler):
            def do_CONNECT(self):
                self.close_connection = True
                if self.headers.get("Proxy-Authorization") != authorization:
                    self.send_error(407)
                    return
                tunnel.asked_for.append(self.path)
                with socket.create_connection(("127.0.0.1", port)) as upstream, suppress(OSError):
                    self.send_response(200)
                    self.end_headers()
                    _relay(self.connection, upstream)

        super().__init__(Handler)


def _relay(one, other):
    while True:
        for source in select.select([one, other], [], [])[0]:
            if not (data := source.recv(65536)):
                return
            (other if source is one else one).sendall(data)
