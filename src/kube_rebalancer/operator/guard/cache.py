"""What the guard knows of the cluster, so that it can answer without asking."""

import logging
import math
import threading

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.operator.memory import return_free_memory
from kube_rebalancer.planning.drain.triage import has_unknown_owner, why_no_surge
from kube_rebalancer.planning.reasons import Refusal
from kube_rebalancer.run.cache import ClusterCache
from kube_rebalancer.scheduler.replacement import Admission

logger = logging.getLogger(__name__)

# That also frees what it has kept of pods that are long gone.
_READ_AGAIN_SECONDS = 900
_REST_PER_SECOND_OF_WORK = 10
_RETRY_SECONDS = 2


class GuardCache:
    """One thread tends it, and any may ask."""

    def __init__(self, api: Api) -> None:
        self.trouble = ""
        self._api = api
        self._known: tuple[ClusterCache, Admission] | None = None
        self._lock = threading.Lock()
        self._has_gaps = False
        self._rest_until = -math.inf

    @property
    def cache(self) -> ClusterCache | None:
        known = self._known
        return known[0] if known else None

    def why_no_surge(self, pod: Pod, spec: PolicySpec) -> Refusal | None:
        with self._lock:
            if not self._known:
                return None
            cache, admission = self._known
            if not cache.outdated:  # Otherwise new books may be in the making, from the same snapshot.
                cache.sync()
            self._has_gaps |= has_unknown_owner(cache.snapshot, pod)
            return why_no_surge(
                cache.ledger, admission, pod, spec, self._api.clock.now(), fit=not cache.outdated
            )

    def tend(self) -> None:
        try:
            self._tend()
        except RebalancerError as error:
            if str(error) != self.trouble:
                logger.error("The guard lets every eviction through for now: %s", error)
            self.forget()
            self.trouble, self._rest_until = str(error), self._api.clock.monotonic() + _RETRY_SECONDS

    def forget(self) -> None:
        self._replace(None)
        self.trouble, self._rest_until = "", -math.inf

    def _tend(self) -> None:
        cache, began = self.cache, self._api.clock.monotonic()
        if cache:
            cache.feed.check_alive()
            with self._lock:
                cache.sync()
        if began < self._rest_until:
            return
        if not cache or self._has_gaps or began - cache.read_at > _READ_AGAIN_SECONDS:
            self._has_gaps, fresh = False, ClusterCache(self._api)
            self._replace((fresh, Admission(fresh.snapshot)))
            self.trouble = ""
        elif cache.outdated:
            cache.rebuild()
        else:
            return
        ended = self._api.clock.monotonic()
        self._rest_until = ended + _REST_PER_SECOND_OF_WORK * (ended - began)

    def _replace(self, known: tuple[ClusterCache, Admission] | None) -> None:
        with self._lock:
            old, self._known = self._known, known
        if old:
            old[0].close()
            del old
            return_free_memory()
