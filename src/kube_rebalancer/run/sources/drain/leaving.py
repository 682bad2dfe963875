"""The pods that a drain has yet to move, and their workloads, as of its last look at the cluster."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress

from kube_rebalancer.cluster.client.api import Api, ApiError
from kube_rebalancer.model.base import ApiObject
from kube_rebalancer.model.decoding import decode_fresh
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.drain.accepted_harm import Ceiling
from kube_rebalancer.planning.drain.replicas import Replicas
from kube_rebalancer.planning.drain.terms import Terms
from kube_rebalancer.planning.drain.triage import has_unknown_owner
from kube_rebalancer.planning.protections.owners import workload_of
from kube_rebalancer.planning.reasons import Refusal
from kube_rebalancer.run.live_ledger import LiveLedger
from kube_rebalancer.run.sources.drain.account import Account


class Demand(ABC):
    """What a drain is asked to do. It is asked again and again, and may change."""

    ceiling: Ceiling
    wait_seconds: float
    """For how many seconds the drain waits, with nothing in flight, for something to change."""
    patient = False
    """Whether a budget, a Job and a terminating pod are waited for without end."""
    cordoned: frozenset[str] = frozenset()
    """The nodes that were cordoned for it. The drain stops if one is uncordoned."""
    wanted_kinds: Sequence[kinds.Kind[ApiObject]] = kinds.PLANNING_KINDS

    @abstractmethod
    def pods(self, snapshot: Snapshot) -> list[tuple[Pod, Terms]]:
        """Those that have yet to go."""

    def is_still_asked_for(self, pod: Pod) -> bool:
        """Whether whoever evicts the pod is still at it."""
        return True

    def give_up(self, pod: Pod, why: Refusal, *, failed: bool) -> None:  # noqa: B027
        """Hears of a pod that this drain will not move as things stand."""


class Leaving:
    """Pods go by their UIDs."""

    def __init__(self, api: Api, demand: Demand, account: Account) -> None:
        self.pods: list[tuple[Pod, Terms]] = []
        self.replicas = Replicas(Snapshot())
        self.seen: dict[str, Pod] = {}
        """Those that have gone as well."""
        self.stopped: set[str] = set()
        """By us, which the feed may not show yet."""
        self._api = api
        self._demand = demand
        self._account = account
        self._workload_of: dict[str, str] = {}
        self._owners_read: set[str] = set()

    @property
    def nodes(self) -> frozenset[str]:
        return self._demand.cordoned.union(pod.node for pod, _ in self.pods)

    @property
    def all_nodes(self) -> frozenset[str]:
        """Those that are empty by now as well."""
        return self._demand.cordoned.union(pod.node for pod in self.seen.values())

    def is_going(self, pod: Pod) -> bool:
        return pod.deleted is not None or pod.uid in self.stopped

    def ready_pods_of(self, workload: str) -> set[str]:
        return {pod.uid for pod, _ in self.pods if pod.ready and self._workload_of[pod.uid] == workload}

    def counted_rightly(self, pods: list[tuple[Pod, Terms]]) -> list[tuple[Pod, Terms]]:
        """Until the feed shows that a pod has been stopped, its workload's count is too high."""
        stale = {self._workload_of[pod.uid] for pod, _ in self.pods if pod.active and pod.uid in self.stopped}
        return [each for each in pods if self._workload_of[each[0].uid] not in stale]

    def look(self, cache: LiveLedger) -> None:
        snapshot, account = cache.snapshot, self._account
        cache.sync()
        if cache.outdated:
            cache.rebuild()
        self.pods = [each for each in self._demand.pods(snapshot) if each[0].node in cache.ledger.table.index]
        self.replicas = Replicas(snapshot)
        for namespace in account.namespaces.union(pod.namespace for pod, _ in self.pods):
            for pod in self.replicas.one_of_each_owner(namespace):
                self._read_owner(snapshot, pod)
        accepted = self._demand.ceiling.workloads or {}
        for pod in (pod for pod, _ in self.pods if pod.uid not in self.seen):
            key = self._workload_of[pod.uid] = workload_of(snapshot, pod).key
            self.seen[pod.uid] = pod
            if pod.owner and pod.active and not pod.is_task:
                account.open(key, self.replicas, accepted.get(key))
        account.watch_replacements(snapshot)

    def look_last(self, cache: LiveLedger) -> None:
        """It takes on no further pod, and asks the cluster nothing."""
        cache.sync()
        self.pods = [(latest, terms) for pod, terms in self.pods if (latest := cache.feed.latest(pod))]
        self.replicas = Replicas(cache.snapshot)

    def _read_owner(self, snapshot: Snapshot, pod: Pod) -> None:
        """ReplicaSets are not watched, and a rollout makes a new one."""
        owner, kind = pod.owner, kinds.REPLICA_SET
        is_new = owner and owner.kind == kind.name and owner.uid not in self._owners_read
        if owner and is_new and has_unknown_owner(snapshot, pod):
            self._owners_read.add(owner.uid)
            with suppress(ApiError, ValueError):
                raw = self._api.get_raw(kind.path(pod.namespace, owner.name))
                snapshot.add_or_set_aside(kind, decode_fresh(raw, kind.type))
