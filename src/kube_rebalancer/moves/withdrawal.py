"""Takes a pod out of its Services before it is stopped, since proxies learn of a deletion too late.

It sets the pod's Ready condition to False. The kubelet puts that right within ten seconds, so a crash of
ours leaves nothing to recover.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

import msgspec

from kube_rebalancer.cluster.client.api import Api, ApiError, has_status
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.decoding import decode_fresh
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.podspec import PodSpec
from kube_rebalancer.model.kube.services import Service, heeding_readiness, needs_withdrawal
from kube_rebalancer.moves.marks import is_active
from kube_rebalancer.moves.replica_set import is_ready

logger = logging.getLogger(__name__)

_LOOK_SECONDS = 0.25
# The kubelet cuts in once in ten seconds, so the second wait is normally whole.
_MOST_WAITS = 3
_ENDPOINTS_READ = 50


@contextmanager
def withdrawn(
    api: Api,
    path: str,
    uid: str,
    span: timedelta,
    *,
    ask_budgets: Callable[[], None] = lambda: None,
    watch: Callable[[], None] = lambda: None,
) -> Iterator[Json | None]:
    """Gives the pod once it has been out for `span`, or None if it is not withdrawn.

    A budget lets an unready pod go more easily, so `ask_budgets` comes first. It and `watch` may raise.
    After any error, the body's too, the pod serves again at once.
    """
    pod = api.find(path) if span else None
    if not (pod and pod["metadata"]["uid"] == uid and _would_spare_requests(api, pod, span)):
        yield None
        return
    try:
        out = None
        for _ in range(_MOST_WAITS):
            ask_budgets()
            if not _take_out(api, path, uid) or (out := _stays_out(api, path, span, watch)):
                break
        yield out
    except BaseException:
        with suppress(RebalancerError):
            _set_ready(api.impatient(), path, uid, _ready_condition(pod), when=is_withdrawn)
        raise


def is_withdrawn(pod: Json) -> bool:
    return not is_ready(pod) and _ready_condition(pod).get("reason") == names.WITHDRAWN


def spec_of(pod: Json) -> PodSpec:
    return decode_fresh(msgspec.json.encode(pod["spec"]), PodSpec)


def services_of(api: Api, namespace: str, labels: dict[str, str]) -> list[Service]:
    listed = msgspec.convert(api.items(kinds.SERVICE.path(namespace)), list[Service])
    return heeding_readiness(listed, labels)


def _would_spare_requests(api: Api, pod: Json, span: timedelta) -> bool:
    if not (is_active(pod) and is_ready(pod)):
        return False
    services = services_of(api, pod["metadata"]["namespace"], pod["metadata"].get("labels", {}))
    if not needs_withdrawal(services, spec_of(pod), span):
        return False
    # A Service's last pod would only be missing for longer.
    return all(_has_another_endpoint(api, each, pod) for each in services)


def _has_another_endpoint(api: Api, service: Service, pod: Json) -> bool:
    others = api.items(
        kinds.POD.path(service.metadata.namespace),
        labelSelector=",".join(f"{key}={value}" for key, value in service.spec.selector.items()),
        fieldSelector=f"status.phase=Running,metadata.name!={pod['metadata']['name']}",
        limit=_ENDPOINTS_READ,
    )
    return any(is_active(each) and is_ready(each) for each in others)


def _take_out(api: Api, path: str, uid: str) -> bool:
    condition = {
        "type": "Ready",
        "status": "False",
        "reason": names.WITHDRAWN,
        "message": f"{names.PRODUCT} is about to stop this pod",
        "lastTransitionTime": api.clock.now().isoformat(timespec="seconds"),
    }
    try:
        pod = _set_ready(api, path, uid, condition, when=is_ready)
    except ApiError as error:
        if not has_status(error, 400, 403, 422):
            raise
        logger.info("A pod is stopped while it is still in its Services: %s", error)
        return False
    return pod is not None and is_withdrawn(pod)


def _stays_out(api: Api, path: str, span: timedelta, watch: Callable[[], None]) -> Json | None:
    deadline = api.clock.monotonic() + span.total_seconds()
    while True:
        api.clock.sleep(min(_LOOK_SECONDS, max(deadline - api.clock.monotonic(), 0)))
        watch()
        pod = api.find(path)
        if not (pod and is_active(pod) and is_withdrawn(pod)):
            return None
        if api.clock.monotonic() >= deadline:
            return pod


def _set_ready(
    api: Api, path: str, uid: str, condition: Json, *, when: Callable[[Json], bool]
) -> Json | None:
    def change(pod: Json) -> Json | None:
        if not (pod["metadata"]["uid"] == uid and is_active(pod) and when(pod)):
            return None
        conditions = pod["status"]["conditions"]
        return {"status": {"conditions": [condition if e["type"] == "Ready" else e for e in conditions]}}

    return api.amend(path, change, subresource="status")


def _ready_condition(pod: Json) -> Json:
    conditions = pod.get("status", {}).get("conditions", ())
    return next((each for each in conditions if each["type"] == "Ready"), {})
