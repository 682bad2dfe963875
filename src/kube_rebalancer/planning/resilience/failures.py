"""What the sudden loss of each node and each zone would do. Nothing surges, and no budget applies."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import StrEnum

import numpy as np

from kube_rebalancer.model import names
from kube_rebalancer.model.base import Document, Record
from kube_rebalancer.model.kube.pod import Pod, belongs_to_its_node
from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.model.values.words import counted
from kube_rebalancer.planning.output.notes import future_notes, snapshot_notes
from kube_rebalancer.planning.output.plan import WorkloadName
from kube_rebalancer.planning.protections.owners import workload_of
from kube_rebalancer.planning.resilience.rescheduling import Displaced, Rescheduling
from kube_rebalancer.planning.state.node_autoscalers import is_autoscaled
from kube_rebalancer.scheduler.arrays import Mask
from kube_rebalancer.scheduler.filters import Lost
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.no_fit import is_tied_to_its_node
from kube_rebalancer.scheduler.replacement import Admission
from kube_rebalancer.scheduler.shape import Shape
from kube_rebalancer.workloads.known_operators import operator_of
from kube_rebalancer.workloads.workload import Stray, Workload

_PLACEMENTS, _PLACEMENTS_IN_PASSING = 30_000, 2000


class Domain(StrEnum):
    ZONE = "Zone"
    NODE = "Node"


class DownWorkload(Record):
    """Every Ready replica is there."""

    namespace: str
    kind: str
    name: str
    message: str
    remedy: str


class StrandedPod(Record):
    """Its replacement fits nowhere."""

    namespace: str
    pod: str
    workload: WorkloadName
    message: str
    remedy: str
    certain: bool
    """False if that depends on the order of scheduling, on preemption, or on when the nodes are deleted."""


class Failure(Record):
    domain: Domain
    name: str
    down: list[DownWorkload]
    pending: list[StrandedPod]


class Resilience(Document):
    failures: list[Failure]
    """One for each zone and each node, the gravest first."""
    notes: list[str]

    def verdict(self) -> str:
        return " ".join(filter(None, map(self._verdict_on, Domain))) or "There is no node."

    def _verdict_on(self, domain: Domain) -> str:
        if not (failures := [each for each in self.failures if each.domain == domain]):
            return ""
        harms = {
            "leave pods Pending": sum(bool(each.pending) for each in failures),
            "take a workload down": sum(bool(each.down) for each in failures),
        }
        all_of_them = counted(len(failures), domain.lower())
        found = " and ".join(f"{count} would {harm}" for harm, count in harms.items() if count)
        return f"Of {all_of_them}, each lost alone, {found or 'none would do harm'}."


def assess_resilience(snapshot: Snapshot) -> Resilience:
    losses = _Losses(Ledger(snapshot))
    table = losses.ledger.table
    zones = table.topology(names.ZONE)
    zone_names = zones.values if len(zones.values) > 1 else []
    placements = _PLACEMENTS // max(table.size + len(zone_names), 1)
    failures = [
        *(losses.of(Domain.ZONE, name, zones.domain == at, placements) for at, name in enumerate(zone_names)),
        *(
            losses.of(Domain.NODE, e, np.arange(table.size) == at, placements)
            for at, e in enumerate(table.names)
        ),
    ]
    failures.sort(key=lambda each: (-len(each.pending), -len(each.down)))
    notes = [*future_notes(losses.ledger), *snapshot_notes(snapshot)]
    if not zone_names:
        notes.append("The nodes are not in several zones, so the loss of a zone is not looked at.")
    if any(each.pending for each in failures) and is_autoscaled(snapshot, PolicySpec()):
        notes.append("An autoscaler may add nodes. Only those that are there now are counted.")
    return Resilience(failures, notes)


def indispensable_nodes(ledger: Ledger, gone: Mask) -> list[str]:
    """Once the `gone` are, the nodes whose loss would leave a pod Pending."""
    losses, table = _Losses(ledger), ledger.table
    placements = _PLACEMENTS_IN_PASSING // max(table.size, 1)
    return [
        name
        for at, name in enumerate(table.names)
        if not gone[at]
        and losses.of(Domain.NODE, name, np.arange(table.size) == at, placements, gone).pending
    ]


class _Losses:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._admission = Admission(ledger.snapshot)
        self._alike: dict[Shape, tuple[Workload, Shape]] = {}
        self._pods_on: dict[int, list[Pod]] = defaultdict(list)
        self._displaced_from: dict[int, list[Displaced]] = defaultdict(list)
        self._ready: Counter[str] = Counter()
        self._lowest_priority = min((each.spec.priority for each in ledger.pods.values()), default=0)
        for pod in ledger.pods.values():
            node = ledger.table.index[pod.node]
            self._pods_on[node].append(pod)
            if pod.active and not self._goes_with_its_node(pod):
                self._displaced_from[node].append(displaced := self._displaced(pod))
                self._ready[displaced.workload.key] += pod.ready

    def of(
        self, domain: Domain, name: str, nodes: Mask, placements: int, gone: Mask | bool = False
    ) -> Failure:
        ledger, positions = self.ledger, np.flatnonzero(nodes).tolist()
        displaced = [each for node in positions for each in self._displaced_from[node]]
        lost, replaced = (
            Lost(nodes | gone, domain == Domain.ZONE, False),
            [e for e in displaced if e.pod.owner],
        )
        with ledger.supposing(absent=[pod for node in positions for pod in self._pods_on[node]]):
            stranded = list(Rescheduling(ledger, lost, replaced, self._lowest_priority).stranded(placements))
        pending = [
            StrandedPod(*pod.key, WorkloadName(workload.kind, workload.name), cause, remedy, certain)
            for (pod, workload, _), cause, remedy, certain in stranded
        ]
        pending.sort(key=lambda each: not each.certain)
        return Failure(domain, name, list(self._down(domain, displaced)), pending)

    def _down(self, domain: Domain, displaced: list[Displaced]) -> Iterator[DownWorkload]:
        serving = [each for each in displaced if each.pod.ready and not (each.pod.is_task and each.pod.owner)]
        samples = {each.workload.key: each for each in serving}
        for key, count in sorted(Counter(each.workload.key for each in serving).items()):
            pod, workload, _ = samples[key]
            if count == self._ready[key] and not ((operator := operator_of(pod)) and operator.stays_down):
                why = _why_down(domain, pod, workload, count)
                yield DownWorkload(pod.namespace, workload.kind, workload.name, *why)

    def _goes_with_its_node(self, pod: Pod) -> bool:
        if (operator := operator_of(pod)) and operator.stays_down:
            return operator.one_for_each_node or is_tied_to_its_node(self.ledger, pod)
        return belongs_to_its_node(pod)

    def _displaced(self, pod: Pod) -> Displaced:
        shape = self.ledger.shape(pod)
        if not pod.owner:
            return Displaced(pod, Stray(pod), shape)
        if shape not in self._alike:
            workload = workload_of(self.ledger.snapshot, pod)
            self._alike[shape] = workload, self.ledger.shape(self._admission.replacement(pod, workload))
        return Displaced(pod, *self._alike[shape])


def _why_down(domain: Domain, pod: Pod, workload: Workload, ready: int) -> tuple[str, str]:
    if not pod.owner:
        return "no controller would replace it", "Run it from a Deployment."
    if ready < workload.replicas:
        return "its other replicas are not Ready", "Mend the replicas that are not Ready."
    if ready == 1:
        return "it has one replica", "Add a replica."
    key = names.ZONE if domain == Domain.ZONE else names.HOSTNAME
    return (
        "all its replicas are there",
        f"Spread them by a rebalance, or by a topology spread constraint on {key}.",
    )
