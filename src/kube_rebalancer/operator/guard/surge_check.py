"""Whether holding a pod helps, from a ledger that is kept ready, so that the cluster need not be asked."""

import logging
import math
import threading

from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster.watch.cache import PODS_KEPT_SECONDS, ClusterCache
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.operator.memory import return_free_memory
from kube_rebalancer.planning.drain.triage import has_unknown_owner, why_not_held
from kube_rebalancer.planning.reasons import Refusal
from kube_rebalancer.run.live_ledger import LiveLedger
from kube_rebalancer.scheduler.replacement import Admission

logger = logging.getLogger(__name__)

_REST_PER_SECOND_OF_WORK = 10
_RETRY_SECONDS = 2


class SurgeCheck:
    """One thread tends it, and any may ask."""

    def __init__(self, cache: ClusterCache, clock: Clock) -> None:
        self.trouble = ""
        self._cache = cache
        self._clock = clock
        self._known: tuple[LiveLedger, Admission] | None = None
        self._lock = threading.Lock()
        self._read_again_at = self._rest_until = -math.inf

    @property
    def live(self) -> LiveLedger | None:
        known = self._known
        return known[0] if known else None

    def why_not_held(self, pod: Pod, spec: PolicySpec) -> Refusal | None:
        with self._lock:
            if not self._known:
                return None
            live, admission = self._known
            if not live.outdated:  # Otherwise a new ledger may be in the making, from the same snapshot.
                live.sync()
            if has_unknown_owner(live.snapshot, pod):
                self._read_again_at = -math.inf
            return why_not_held(live.ledger, admission, pod, spec, self._clock.now(), fit=not live.outdated)

    def tend(self) -> None:
        try:
            self._tend()
        except RebalancerError as error:
            if str(error) != self.trouble:
                logger.error("The guard lets every eviction through for now: %s", error)
            self.forget()
            self.trouble, self._rest_until = str(error), self._clock.monotonic() + _RETRY_SECONDS

    def forget(self) -> None:
        self._replace(None)
        self.trouble, self._rest_until = "", -math.inf

    def _tend(self) -> None:
        live, began = self.live, self._clock.monotonic()
        if live:
            live.feed.check_alive()
            with self._lock:
                live.sync()
        if began < self._rest_until:
            return
        if not live or began > self._read_again_at:
            live = LiveLedger(*self._cache.follow())
            self.trouble, self._read_again_at = "", self._clock.monotonic() + PODS_KEPT_SECONDS
            self._replace((live, Admission(live.snapshot)))
        elif live.outdated:
            live.rebuild()
        else:
            return
        ended = self._clock.monotonic()
        self._rest_until = ended + _REST_PER_SECOND_OF_WORK * (ended - began)

    def _replace(self, known: tuple[LiveLedger, Admission] | None) -> None:
        with self._lock:
            old, self._known = self._known, known
        if old:
            old[0].feed.close()
            del old
            return_free_memory()
