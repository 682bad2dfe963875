"""Each pod's usage from Prometheus, as a quantile over a window."""

import json
import math
import os
from datetime import datetime
from pathlib import Path

import msgspec
import urllib3

from kube_rebalancer.model.base import Metadata
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.policy.spec import Prometheus
from kube_rebalancer.model.usage import ContainerMetrics, PodMetrics
from kube_rebalancer.model.values.quantity import CPU, MEMORY, ResourceList

TOKEN_FILE_VARIABLE = "KUBE_REBALANCER_PROMETHEUS_TOKEN_FILE"
CA_FILE_VARIABLE = "KUBE_REBALANCER_PROMETHEUS_CA_FILE"

_SECONDS = 15
_LARGEST_ANSWER = 64 * 2**20
_LONGEST_MESSAGE = 200
# Far more than is shown, so that a token is not cut before it is redacted.
_LONGEST_TEXT = 2**16
_SAMPLES, _LEAST_STEP_SECONDS = 60, 15
# The inner `max` drops the repeats of a second job or replica, and of a container that has restarted.
_OF_PODS = "sum by (namespace, pod) (max by (namespace, pod, container) ({}))"
_SERIES = {
    CPU: "rate(container_cpu_usage_seconds_total{}[5m])",
    MEMORY: "container_memory_working_set_bytes{}",
}


class _Sample(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[float, str]


class _Vector(msgspec.Struct):
    result: list[_Sample]


class _Answer(msgspec.Struct, rename="camel"):
    data: _Vector | None = None
    error: str = ""
    warnings: list[str] = []
    is_partial: bool = False
    """VictoriaMetrics' way of warning."""


def pod_metrics(settings: Prometheus, now: datetime) -> list[PodMetrics]:
    token, usage = _token(), dict[tuple[str, str], ResourceList]()
    for resource in (CPU, MEMORY):
        for sample in _ask(settings, query_for(settings, resource), token):
            key = sample.metric.get("namespace", ""), sample.metric.get("pod", "")
            if all(key) and (size := _size(sample)) is not None:
                known = usage.setdefault(key, {})
                known[resource] = max(size, float(known.get(resource, 0)))
    return [
        PodMetrics(Metadata(name, namespace), now, (ContainerMetrics(usage=sizes),))
        for (namespace, name), sizes in usage.items()
    ]


def query_for(settings: Prometheus, resource: str) -> str:
    """A pod that has no recent sample is left out, however many the window holds."""
    # A JSON string is a PromQL string too, so no value can end its quotes.
    labels = "".join(
        f",{name}={json.dumps(value, ensure_ascii=False)}" for name, value in settings.labels.items()
    )
    series = _SERIES[resource].format(f'{{container!="",container!="POD",pod!=""{labels}}}')
    instant = getattr(settings.queries, resource) or _OF_PODS.format(series)
    window = round(settings.window.total_seconds())
    step = min(max(window // _SAMPLES, _LEAST_STEP_SECONDS), window)
    # The line breaks end a comment that a user's query may close with.
    over_time = f"quantile_over_time({settings.quantile:f}, ({instant}\n)[{window}s:{step}s])"
    return f"{over_time} and on (namespace, pod) ({instant}\n)"


def _size(sample: _Sample) -> float | None:
    try:
        size = float(sample.value[1])
    except ValueError:
        return None
    return round(size, 6) if math.isfinite(size) and size >= 0 else None


def _token() -> str:
    if not (path := os.environ.get(TOKEN_FILE_VARIABLE)):
        return ""
    try:
        token = Path(path).read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise RebalancerError(f"its token file cannot be read: {error.strerror}") from None
    if not (token.isascii() and token.isprintable()):
        raise RebalancerError("its token file holds more than a token")
    return token


def _ask(settings: Prometheus, query: str, token: str) -> list[_Sample]:
    def failure(message: str) -> RebalancerError:
        """An answer may repeat what it was sent."""
        redacted = message.replace(token, "[token]") if token else message
        return RebalancerError(" ".join(redacted.split())[:_LONGEST_MESSAGE])

    headers = {"Authorization": token and f"Bearer {token}", "X-Scope-OrgID": settings.tenant}
    authority, timeout = os.environ.get(CA_FILE_VARIABLE) or None, urllib3.Timeout(total=_SECONDS)
    try:
        # Following a redirect would take the token along.
        with urllib3.PoolManager(retries=False, timeout=timeout, ca_certs=authority) as http:
            response = http.request(
                "POST",
                f"{settings.url.rstrip('/')}/api/v1/query",
                fields={"query": query, "timeout": f"{_SECONDS}s"},
                headers={name: value for name, value in headers.items() if value},
                encode_multipart=False,
                preload_content=False,
            )
            body = response.read(_LARGEST_ANSWER)
    except (urllib3.exceptions.HTTPError, OSError) as error:
        slow = isinstance(error, urllib3.exceptions.ReadTimeoutError)
        raise failure(
            f"it did not answer within {_SECONDS} s"
            if slow
            else f"it cannot be reached: {error.__cause__ or error}"
        ) from None
    try:
        answer = msgspec.json.decode(body, type=_Answer)
    except (msgspec.DecodeError, RecursionError):
        is_words = response.status != 200 and response.headers.get("Content-Type", "").startswith(
            "text/plain"
        )
        words = (
            f": {body[:_LONGEST_TEXT].decode(errors='replace')}" if is_words else ", with no list of samples"
        )
        raise failure(f"it answered {response.status}{words}") from None
    # Thanos passes PromQL's mere notices on as warnings.
    for warning in (each for each in answer.warnings if not each.startswith("PromQL info")):
        raise failure(f"its answer may be partial: {warning}")
    if answer.is_partial:
        raise failure("its answer is partial")
    if response.status != 200 or answer.data is None:
        raise failure(f"it answered {response.status}: {answer.error}")
    return answer.data.result
