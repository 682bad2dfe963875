"""A small threaded HTTP server, which stays responsive whatever the controller is doing."""

import logging
import socket
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from kube_rebalancer.model.errors import InputError, RebalancerError, quoted

logger = logging.getLogger(__name__)

_LARGEST_BODY = 8 * 2**20


class Answer(NamedTuple):
    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"


Routes = dict[tuple[str, str], Callable[[bytes], Answer]]
Wrap = Callable[[socket.socket], socket.socket]


def parse_address(text: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536):
        raise InputError(f"{quoted(text)} is not an address such as 127.0.0.1:8080 or :8080")
    return host.strip("[]"), int(port)


def serve(address: tuple[str, int], routes: Routes, wrap: Wrap = lambda plain: plain) -> None:
    dual_stack = not address[0] and socket.has_dualstack_ipv6()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        timeout = 30
        disable_nagle_algorithm = True

        def answer(self) -> None:
            length = self.headers.get("Content-Length", "0")
            route = routes.get((self.command, self.path.partition("?")[0]))
            if not length.isdecimal() or len(length) > 9 or int(length) > _LARGEST_BODY:
                self.close_connection, answer = True, Answer(400, b"bad Content-Length\n")
            else:
                body = self.rfile.read(int(length))
                answer = route(body) if route else Answer(404, b"not found\n")
            self.send_response(answer.status)
            self.send_header("Content-Type", answer.content_type)
            self.send_header("Content-Length", str(len(answer.body)))
            self.end_headers()
            self.wfile.write(answer.body)

        do_GET = do_POST = answer

        def log_message(self, format: str, *args: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if dual_stack or ":" in address[0] else socket.AF_INET
        request_queue_size = 128

        def finish_request(self, request: Any, client_address: Any) -> None:
            # In the connection's own thread, so that a stalled handshake holds up nobody else.
            request.settimeout(Handler.timeout)
            with wrap(request) as connection:
                super().finish_request(connection, client_address)

        def handle_error(self, request: Any, client_address: Any) -> None:
            logger.debug("A connection from %s failed.", client_address, exc_info=True)

    try:
        server = Server(address, Handler)
    except OSError as error:
        raise RebalancerError(f"cannot listen on {address[0]}:{address[1]}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, name=f"serve {address[1]}", daemon=True).start()
