"""Notices the pods that the scheduler refuses, without following every pod."""

import math
from datetime import datetime, timedelta

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.model.kube import kinds

_LOOK_EVERY_SECONDS = 10


class PendingPods:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: set[str] = set()
        self._looked = -math.inf

    def has_news(self, least_age: timedelta) -> bool:
        clock = self._api.clock
        if clock.monotonic() - self._looked < _LOOK_EVERY_SECONDS:
            return False
        self._looked, born_by = clock.monotonic(), clock.now() - least_age
        # From the server's cache, which has an index of pods by node.
        unbound = self._api.items(kinds.POD.path(), fieldSelector="spec.nodeName=", resourceVersion=0)
        refused = {
            pod["metadata"]["uid"]
            for pod in unbound
            if datetime.fromisoformat(pod["metadata"]["creationTimestamp"]) <= born_by
            and any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions") or ())
        }
        news, self._known = not refused <= self._known, refused
        return news
