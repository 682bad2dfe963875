"""Raw calls through the Kubernetes client, each with a timeout, and retried through tenacity.

The client's models are bypassed: they take seven times the time and five times the memory.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3

from kube_rebalancer import __version__
from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster.auth.access import Access
from kube_rebalancer.cluster.auth.credentials import Credentials
from kube_rebalancer.cluster.auth.exec_plugin import PluginFailed
from kube_rebalancer.cluster.auth.login import Login
from kube_rebalancer.cluster.client.retry import TurnedAway, retrying
from kube_rebalancer.cluster.marked_pod_index import MarkedPodIndex
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.names import PRODUCT

Query = dict[str, str | int]

MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
WRITE_TIMEOUT = 5
"""The server is told to give up by then too, so that no write outlives the Lease that allowed it."""
RETRY_SECONDS = 60
_CONNECT_TIMEOUT = 5
_READ_TIMEOUT = 30
_START_BYTES = 2048
_PIECE_BYTES = 2**20


class Unreachable(RebalancerError):
    """No answer. A write may or may not have happened."""


class ApiError(TurnedAway):
    def __init__(self, status: int, body: bytes, request: str, retry_after: str | None = None) -> None:
        self.status = status
        self.may_recover = False
        """For a 401: whether fresh credentials may be about to appear."""
        try:
            details = msgspec.json.decode(body, type=_Status)
        except msgspec.DecodeError:
            details = _Status(body[:200].decode(errors="replace"))
        self.by_budget = any(cause.reason == "DisruptionBudget" for cause in details.details.causes)
        self.message = details.message
        # A budget or a webhook speaks of one object and not of load, and its caller knows when to ask again.
        verdict = self.by_budget or details.message.startswith("admission webhook ")
        if retry_after and (status == 429 or status >= 500) and not verdict:
            with suppress(urllib3.exceptions.InvalidHeader, ValueError):
                self.retry_after = urllib3.Retry().parse_retry_after(retry_after)
        prefixes = {401: "the cluster rejected the credentials", 403: "not permitted"}
        super().__init__(f"{prefixes.get(status, f'{request} failed with {status}')}: {details.message}")


class _Cause(msgspec.Struct):
    reason: str = ""


class _Details(msgspec.Struct):
    causes: list[_Cause] = []


class _Status(msgspec.Struct):
    message: str = ""
    details: _Details = msgspec.field(default_factory=_Details)


def is_transient(error: BaseException) -> bool:
    if isinstance(error, ApiError):
        return error.status >= 500 or (error.status == 429 and not error.by_budget) or error.may_recover
    return isinstance(error, Unreachable)


def has_status(error: BaseException, *statuses: int) -> bool:
    return isinstance(error, ApiError) and error.status in statuses


def _signed(headers: dict[str, str], login: Login) -> urllib3.HTTPHeaderDict:
    signed = urllib3.HTTPHeaderDict(headers)
    for name, value in login.headers():
        signed.add(name, value.encode().decode("latin-1"))  # It sends Latin-1, and the server reads UTF-8.
    return signed


class Api:
    def __init__(
        self, configuration: Access, clock: Clock, read_again: Callable[[], Access] | None = None
    ) -> None:
        from kubernetes.client.exceptions import ApiException

        self._transport_errors = (urllib3.exceptions.HTTPError, ApiException, OSError)
        self.clock = clock
        self.credentials = Credentials(configuration, clock, read_again)
        self.host = configuration.host
        self.server_version = ""
        self.state_flag = ""
        """The namespace that --state-namespace names, if it is given."""
        self.state_home = ""
        """In the view that a Lease guards, that Lease's namespace."""
        self.marked_pods = MarkedPodIndex(clock)
        self._accept = "application/json"
        self._retry_seconds: float = RETRY_SECONDS
        self._read_timeout: float = _READ_TIMEOUT
        self._before_write: Callable[[], None] = lambda: None

    @property
    def configuration(self) -> Access:
        return self.credentials.login.access

    def authorization(self) -> urllib3.HTTPHeaderDict:
        """The headers that say who we are, some of which may repeat. An exec plugin may be run for them."""
        with self._translating_errors():
            return _signed({}, self.credentials.current(self._read_timeout))

    def check_credentials(self) -> None:
        """For those who only wait: a watch that is open outlives the credentials that opened it."""
        if error := self.credentials.loss:
            raise RebalancerError(str(error))

    def guarded(self, check: Callable[[], None]) -> "Api":
        """A view that calls `check` before every attempt at a write."""
        view = copy.copy(self)
        view._before_write = check
        return view

    def impatient(self, timeout: float = 10) -> "Api":
        """A view that tries once, for callers that must look again before they repeat themselves."""
        view = copy.copy(self)
        view._retry_seconds, view._read_timeout = 0, timeout
        return view

    def metadata_only(self) -> "Api":
        """A view for lists, whose objects come without spec and status."""
        view = copy.copy(self)
        view._accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
        return view

    def get_raw(self, path: str, **query: str | int) -> bytes:
        return self._call("GET", path, query)

    def get_page(self, path: str, query: Query, on_start: Callable[[bytes], None] | None) -> bytes:
        """`on_start` is shown the first bytes of each answer while the rest is on its way."""

        def attempt() -> bytes:
            with self._translating_errors():
                response = self._open("GET", path, query, self._read_timeout)
                start = response.read(_START_BYTES)
                if on_start:
                    on_start(start)
                return b"".join([start, *iter(lambda: response.read(_PIECE_BYTES), b"")])

        return self._patiently(attempt)

    def get(self, path: str, **query: str | int) -> Json:
        return self._decode(self.get_raw(path, **query))

    def find(self, path: str) -> Json | None:
        try:
            return self.get(path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def find_by_list(self, path: str, name: str) -> Json | None:
        """It needs no permission beyond those for planning."""
        return next(iter(self.items(path, fieldSelector=f"metadata.name={name}")), None)

    def items(self, path: str, **query: str | int) -> list[Json]:
        """For short lists only."""
        return self.get(path, **query).get("items") or []

    def write(
        self, method: str, path: str, body: object, content_type: str = "application/json", **query: str
    ) -> Json:
        query |= {"fieldManager": PRODUCT, "timeout": f"{WRITE_TIMEOUT}s"}
        return self._decode(self._call(method, path, query, body, content_type))

    def amend(
        self, path: str, change: Callable[[Json], Json | None], *, subresource: str = ""
    ) -> Json | None:
        """Reads an object and merges in what `change` makes of it, unless it has changed meanwhile.

        A conflict starts over from the read. So does a write whose answer was lost, so `change` must
        recognise its own work and return None. Gives the object as it ends up, or None if it is gone.
        """

        def attempt() -> Json | None:
            current = self.find(path)
            if current is None or (patch := change(current)) is None:
                return current
            same = {key: current["metadata"][key] for key in ("uid", "resourceVersion")}
            patch = {**patch, "metadata": {**patch.get("metadata", {}), **same}}
            return self.write("PATCH", f"{path}/{subresource}".rstrip("/"), patch, MERGE_PATCH)

        return retrying(self.clock, lambda error: has_status(error, 404, 409), RETRY_SECONDS)(attempt)

    @contextmanager
    def stream(self, path: str, *, timeout: float, **query: str | int) -> Iterator[urllib3.BaseHTTPResponse]:
        with self._translating_errors():
            response = self._open("GET", path, query, timeout)
            try:
                yield response
            finally:
                response.close()
                response.release_conn()

    def _call(self, method: str, path: str, query: Any, body: object = None, content_type: str = "") -> bytes:
        timeout = self._read_timeout if method == "GET" else min(self._read_timeout, WRITE_TIMEOUT)

        def attempt() -> bytes:
            with self._translating_errors():
                return self._open(method, path, query, timeout, body, content_type).data

        return self._patiently(attempt, writing=method != "GET")

    def _patiently(self, attempt: Callable[[], bytes], *, writing: bool = False) -> bytes:
        def may_pass(error: BaseException) -> bool:
            return is_transient(error) and not self.credentials.loss

        patiently = retrying(self.clock, may_pass, self._retry_seconds)
        if writing:
            patiently.sleep = self._wait_to_write
        return patiently(attempt)

    def _wait_to_write(self, seconds: float) -> None:
        """The server may ask for a long wait, which is pointless once the Lease has passed on."""
        while seconds > 1:
            self.clock.sleep(1)
            seconds -= 1
            with suppress(Unreachable):  # The Lease is in doubt, but may yet be renewed.
                self._before_write()
        self.clock.sleep(seconds)

    def _open(
        self, method: str, path: str, query: Any, timeout: float, body: object = None, content_type: str = ""
    ) -> urllib3.BaseHTTPResponse:
        headers = {"Accept": self._accept, "User-Agent": f"{PRODUCT}/{__version__}"}
        if content_type:
            headers["Content-Type"] = content_type
        if "limit" in query:
            # On loopback too: a plain list comes in small pieces, which take longer to read than to inflate.
            headers["Accept-Encoding"] = "gzip"
        url = f"{self.host}{path}?{urlencode(query)}".rstrip("?")
        # A request that was answered with 401 did nothing, so even a write may be sent again.
        for _ in range(2):
            login = self.credentials.current(timeout)
            signed = _signed(headers, login)
            if method != "GET":
                self._before_write()  # Last of all, since a plugin may have taken long.
            response: urllib3.BaseHTTPResponse = login.client.call_api(
                method, url, signed, body, _request_timeout=(_CONNECT_TIMEOUT, timeout)
            ).response
            self.credentials.note_answer(response.status)
            if 200 <= response.status < 300:
                return response
            error = ApiError(
                response.status, response.data, f"{method} {path}", response.headers.get("Retry-After")
            )
            if response.status != 401 or not self.credentials.note_rejected(login, error, timeout):
                break
        error.may_recover = error.status == 401 and self.credentials.may_recover
        raise error

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except PluginFailed as error:
            raise Unreachable(str(error)) from None
        except self._transport_errors as error:
            cause = " ".join(str(error.__cause__ or getattr(error, "reason", None) or error).split())
            raise Unreachable(f"cannot reach the cluster at {self.host}: {cause}") from None

    def _decode(self, body: bytes) -> Json:
        try:
            return msgspec.json.decode(body, type=Json)
        except msgspec.DecodeError:
            raise Unreachable(f"{self.host} does not answer like a Kubernetes API server") from None
