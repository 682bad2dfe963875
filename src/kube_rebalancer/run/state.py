"""What a run has done and learned so far. The executor keeps it, and a source reads it."""

import threading

import msgspec

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.lease.cooldown_store import load_cooldowns, save_cooldowns
from kube_rebalancer.cluster.watch.cache import ClusterCache
from kube_rebalancer.model.cooldowns import Cooldowns
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.workloads import ResourceQuota
from kube_rebalancer.moves.steering.method import Steering
from kube_rebalancer.planning.steps import Proposal
from kube_rebalancer.run.flight import Flight
from kube_rebalancer.run.node_trust import NodeTrust
from kube_rebalancer.run.result import MoveResult
from kube_rebalancer.scheduler.quota import exceeded_quota

_SAVE_EVERY_SECONDS = 2


class RunState:
    def __init__(
        self,
        api: Api,
        interrupt: threading.Event,
        steering: Steering | None,
        cache: ClusterCache | None = None,
    ) -> None:
        """`api` is guarded by the Lease."""
        self.api = api
        self.cache = cache or ClusterCache(api)
        self.clock = api.clock
        self.interrupt = interrupt
        self.steering = steering
        self.steering_failed = False
        self.unsteerable: dict[str, str] = {}
        self.unprobed: set[str] = set()
        """The UIDs of the workloads whose port did not open under a startup probe of ours."""
        self.started: list[Flight] = []
        self.flights: list[Flight] = []
        """Those that have not ended."""
        self.slow: list[Flight] = []
        self.results: dict[Flight, MoveResult] = {}
        self.cooldowns: Cooldowns = {}
        self.trust = NodeTrust(self.cooldowns, api.clock)
        self._vetted: set[str] = set()
        self._saved: Cooldowns = {}
        self._saved_at = 0.0

    @property
    def left_behind(self) -> list[str]:
        """The old pods whose moves could not be undone."""
        return ["/".join(each.move.pod.key) for each in self.started if each.left_behind]

    def is_steerable(self, move: Proposal) -> bool:
        workload = move.candidate.mobility.workload.key
        if self.steering and workload not in self._vetted:
            self._vetted.add(workload)
            if why := self.steering.objection(self.api, move.candidate.pod):
                self.unsteerable[workload] = why
        return workload not in self.unsteerable

    def over_quota(self, surge: Proposal) -> str | None:
        """Quotas are not watched, so they are read afresh."""
        replacement = surge.replacement()
        quotas = msgspec.convert(self.api.items(kinds.QUOTA.path(replacement.namespace)), list[ResourceQuota])
        return exceeded_quota(quotas, replacement.spec)

    def load_cooldowns(self) -> None:
        self._saved = load_cooldowns(self.api)
        self.cooldowns.clear()
        self.cooldowns.update(self._saved)

    def save_cooldowns(self, *, now: bool = False) -> None:
        due = now or self.clock.monotonic() - self._saved_at > _SAVE_EVERY_SECONDS
        if due and self.cooldowns != self._saved:
            save_cooldowns(self.api, self.cooldowns)
            self._saved, self._saved_at = dict(self.cooldowns), self.clock.monotonic()

    def save_cooldowns_soon(self) -> None:
        self._saved_at = 0
