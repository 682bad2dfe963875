"""A loopback proxy in front of the sandbox's API server, to watch requests and to make them fail."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import urllib3

from tests.support.stubs import Answer

STALL = "stall"
LOSE_ANSWER = "lose the answer"


class Request(NamedTuple):
    method: str
    path: str
    body: bytes
    token: str
    impersonating: str = ""
    accept: str = ""

    @property
    def is_move_step(self):
        on_workload = "/pods/" in self.path or "/pods?" in self.path or "/deployments/" in self.path
        return (
            self.method != "GET" and on_workload and "dryRun" not in self.path and b"dryRun" not in self.body
        )


class Proxy:
    """`before` may return a status code, an Answer, STALL or LOSE_ANSWER.

    `after` runs before the client is answered.
    """

    def __init__(self, sandbox, before=lambda request: None, after=lambda request: None):
        self.before, self.after = before, after
        self.requests = []
        self.answers = []
        """Each request that reached the server, with the status, and the body if it was refused."""
        self.frozen = set()
        """The plurals whose watches stay open, but pass nothing on."""
        self._watches = set()
        self._upstream = urllib3.HTTPSConnectionPool(
            "127.0.0.1", sandbox.port, ca_certs=str(sandbox.authority), maxsize=64, retries=False
        )
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def forward(self):
                proxy._handle(self)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, *_):
                pass  # Clients are killed and connections cut on purpose.

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self.cut_watches()

    def cut_watches(self):
        for connection, upstream in list(self._watches):
            with suppress(OSError, ValueError, RuntimeError):
                connection.shutdown(socket.SHUT_RDWR)
                upstream.shutdown()

    def _handle(self, client):
        body = client.rfile.read(int(client.headers.get("Content-Length", 0)))
        token = client.headers.get("Authorization", "").rpartition(" ")[2]
        told = (client.headers.get(name, "") for name in ("Impersonate-User", "Accept"))
        request = Request(client.command, client.path, body, token, *told)
        self.requests.append(request)
        fault = self.before(request)
        if fault == STALL:
            client.close_connection = True
            client.connection.recv(1)  # Until the client gives up.
            return
        if isinstance(fault, int):
            self._answer(
                client, fault, json.dumps({"kind": "Status", "code": fault, "message": "injected"}).encode()
            )
            return
        if isinstance(fault, Answer):
            self._answer(client, fault.status, json.dumps(fault.body).encode(), fault.headers)
            return
        headers = urllib3.HTTPHeaderDict()
        for key, value in client.headers.items():
            if key.lower().startswith(("authorization", "content-type", "impersonate-")):
                headers.add(key, value)
        upstream = self._upstream.urlopen(*request[:2], request.body or None, headers, preload_content=False)
        self.answers.append((request, upstream.status, upstream.data if upstream.status >= 400 else b""))
        if "watch=true" in request.path and upstream.status == 200:
            self._stream(client, upstream)
            return
        body = upstream.data
        self.after(request)
        if fault == LOSE_ANSWER:
            client.close_connection = True
        else:
            self._answer(client, upstream.status, body)

    def _answer(self, client, status, body, headers=None):
        client.send_response(status)
        for header in (headers or {}).items():
            client.send_header(*header)
        client.send_header("Content-Type", "application/json")
        client.send_header("Content-Length", str(len(body)))
        client.end_headers()
        client.wfile.write(body)

    def _stream(self, client, upstream):
        client.send_response(200)
        client.send_header("Content-Type", "application/json")
        client.send_header("Transfer-Encoding", "chunked")
        client.end_headers()
        self._watches.add((client.connection, upstream))
        try:
            for chunk in upstream.stream(None):
                if not any(f"/{plural}?" in client.path for plural in self.frozen):
                    client.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            client.wfile.write(b"0\r\n\r\n")
        finally:
            self._watches.discard((client.connection, upstream))
            upstream.close()
