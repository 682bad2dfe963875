"""Chooses which nodes go next, and plays their drain and their return on paper."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.names import ZONE
from kube_rebalancer.model.policy.spec import Duration, Policy, PolicySpec, Strategy
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.model.values.quantity import CPU, MEMORY, PODS
from kube_rebalancer.planning.drain.evacuation import Evacuation
from kube_rebalancer.planning.drain.forecast import DrainPlan, describe_drain
from kube_rebalancer.planning.drain.replicas import Replicas
from kube_rebalancer.planning.drain.request import DrainRequest
from kube_rebalancer.planning.drain.simulation import Simulation
from kube_rebalancer.planning.protections.owners import workload_of
from kube_rebalancer.planning.protections.strategies import against_running_twice
from kube_rebalancer.planning.reasons import Reason
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.step_supply import StepSupply
from kube_rebalancer.scheduler.landing import forecast
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.no_fit import is_tied_to_its_node

# What a second move costs, in Surges.
_RESTART, _OUTAGE = 10, 30
# Pods do not fill nodes to the brim.
_FULLEST = 0.93
_MOST_NODES_COMPARED, _NODES_TRIED = 50, 6


def for_the_last_rebalance(spec: PolicySpec) -> PolicySpec:
    """Every pod is new by then, and has been seen to serve."""
    return structs.replace(spec, protect=structs.replace(spec.protect, min_pod_age=Duration()))


class Trial(NamedTuple):
    """The drain of some nodes, as it would go now."""

    nodes: list[str]
    evacuation: Evacuation
    pods: list[Pod]
    simulation: Simulation

    @property
    def troubled(self) -> set[str]:
        """The nodes with a pod that would stay, or have no replacement. A task is merely waited for."""
        troubles = self.simulation.troubles
        return {e.node for e in self.pods if e.uid in troubles and troubles[e.uid].reason != Reason.JOB}


class Waves:
    """It has a snapshot of its own, which `carry_out` advances."""

    def __init__(
        self,
        snapshot: Snapshot,
        policy: Policy,
        situation: Situation,
        request: DrainRequest,
        waiting: Collection[str],
        cordoned_by_us: Collection[str] = (),
    ) -> None:
        self.snapshot = snapshot.copy()
        self.waiting = set(waiting)
        self._policy = policy
        self._terms = request.terms(policy)
        self._situation = replace(situation, older_policies=())
        self._request = request
        self._in_service = {node.name: node.without_our_taint() for node in snapshot.all(kinds.NODE)}
        self._in_service |= {name: self._in_service[name].uncordoned() for name in cordoned_by_us}
        for name in waiting:
            self.snapshot.add(kinds.NODE, self._in_service[name].awaiting_its_turn())
        self.ledger = Ledger(self.snapshot)
        self._go_alone = {name for name in waiting if self._in_service[name].role == "control-plane"}
        self._zones = self.ledger.table.topology(ZONE)
        self._progress: dict[int, float] = {}
        self._weights: dict[str, int] = {}
        self._costs: dict[str, tuple[bool, int]] = {}

    def fork(self) -> "Waves":
        return Waves(self.snapshot, self._policy, self._situation, self._request, self.waiting)

    def goes_late(self, name: str) -> bool:
        return name in self._go_alone or self._cost(name)[0]

    def last_rebalance(self) -> StepSupply:
        return StepSupply(self.ledger, for_the_last_rebalance(self._policy.spec), self._situation)

    def next_wave(self, width: int, planned: Iterable[str] = ()) -> Trial:
        """Nodes go together only if nothing suffers for it. The cheapest go first, so the most land once.

        An order that was `planned` is kept to, unless its next node would run into trouble or should go late.
        """
        due = next((name for name in planned if name in self.waiting), None)
        if due and not self.goes_late(due) and not (trial := self.try_out([due])).troubled:
            return trial
        order = sorted(self.waiting, key=lambda name: (self._cost(name), name))
        sociable = [name for name in order if name not in self._go_alone]
        group = self._as_many_as_fit(sociable, width)
        while len(group) > 1:
            trial = self.try_out(group)
            if not (troubled := trial.troubled):
                return trial
            self._go_alone |= {e.node for e in trial.pods if e.node in troubled and self._is_stuck(trial, e)}
            worst = [name for name in group if name in troubled and name not in self._go_alone]
            dropped = self._go_alone.union(worst[len(worst) // 2 :])
            group = [name for name in group if name not in dropped]
        order.sort(key=lambda name: (name in self._go_alone, self._cost(name)[0], self._zone_progress(name)))
        few = _NODES_TRIED if len(self._in_service) <= _MOST_NODES_COMPARED else 1
        return min((self.try_out([name]) for name in order[:few]), key=self._regret)

    def try_out(self, nodes: list[str]) -> Trial:
        situation = replace(self._situation, leaving=frozenset(nodes))
        pods = self._request.pods_in(self.snapshot, situation.leaving, situation.now)
        with self._cordoned(nodes):
            evacuation = Evacuation(self.ledger, self._terms.policy.spec, situation, Replicas(self.snapshot))
            departures = [evacuation.departures.assess(pod, self._terms) for pod in pods if pod.active]
            return Trial(
                sorted(nodes), evacuation, pods, Simulation(evacuation, departures).replacements_first()
            )

    def describe(self, trial: Trial) -> DrainPlan:
        with self._cordoned(trial.nodes):
            return describe_drain(trial.evacuation, self._terms, trial.pods, trial.simulation, briefly=True)

    @contextmanager
    def _cordoned(self, nodes: list[str]) -> Iterator[None]:
        before = [self.ledger.table.nodes[self.ledger.table.index[name]] for name in nodes]
        self.ledger.remark(*(node.cordoned() for node in before))
        yield
        self.ledger.remark(*before)

    def carry_out(self, trial: Trial) -> None:
        """Whatever would stop the drain is taken to have been mended, so that later waves can be told."""
        moves = {move.candidate.pod.uid: move for move in trial.simulation.moves}
        for pod in trial.pods:
            self.ledger.drop(pod.uid)
            del self.snapshot.pods[pod.key]
        for move in (each for each in moves.values() if each.to):
            self._land(move.candidate.pod, move.replacement())
        self.waiting -= set(trial.nodes)
        self._progress.clear()
        for name in trial.nodes:
            self._in_service[name] = self._in_service[name].recovered()
            self.snapshot.add(kinds.NODE, self._in_service[name])
        self.ledger.remark(*(self._in_service[name] for name in trial.nodes))
        for each in trial.simulation.departures:
            planned, shape = moves.get(each.pod.uid), each.candidate.mobility.replacement
            if each.is_ready_replica and not (planned and planned.to):
                landings = (self.ledger.table.names[at] for at in forecast(self.ledger, shape).nodes)
                self._land(each.pod, structs.replace(shape.sample, node=next(landings, each.pod.node)))

    def cost_of_moving_again(self, trial: Trial) -> int:
        """For the pods that land on a node which is still to come."""
        again = (each for each in trial.simulation.moves if each.to in self.waiting)
        return sum(
            1 if e.strategy == Strategy.SURGE else max(self._weight(e.candidate.pod), _RESTART) for e in again
        )

    def _land(self, old: Pod, new: Pod) -> None:
        """It keeps its name, by which people know it."""
        pod = structs.replace(old, node=new.node, labels=new.labels, spec=new.spec, resize=None)
        self.snapshot.pods[pod.key] = pod
        self.ledger.put(pod)
        self._costs.pop(pod.node, None)

    def _leaving(self, name: str) -> list[Pod]:
        pods = self.ledger.pods_on[self.ledger.table.index[name]].values()
        return [pod for pod in pods if self._request.takes(pod)]

    def _cost(self, name: str) -> tuple[bool, int]:
        """A node with a task goes late, by when that may have finished."""
        if name not in self._costs:
            pods = self._leaving(name)
            self._costs[name] = any(pod.is_task for pod in pods), sum(map(self._weight, pods))
        return self._costs[name]

    def _weight(self, pod: Pod) -> int:
        owner = pod.owner.uid if pod.owner else pod.uid
        if owner not in self._weights:
            workload = workload_of(self.snapshot, pod)
            restart = _OUTAGE if workload.replicas < 2 else _RESTART
            self._weights[owner] = restart if against_running_twice(self.ledger, pod, workload) else 1
        return self._weights[owner]

    def _regret(self, trial: Trial) -> tuple[bool, bool, bool, float, int]:
        (name,) = trial.nodes
        return (
            bool(trial.troubled),
            name in self._go_alone,
            self._cost(name)[0],
            self._zone_progress(name),
            self.cost_of_moving_again(trial),
        )

    def _zone_progress(self, name: str) -> float:
        """Zones take turns. One that came last would have given up its pods, and its volumes their room."""
        zone = self._zones.domain == self._zones.domain[self.ledger.table.index[name]]
        if (key := int(zone.argmax())) not in self._progress:
            names = [self.ledger.table.names[each] for each in zone.nonzero()[0]]
            self._progress[key] = sum(each not in self.waiting for each in names) / len(names)
        return self._progress[key]

    def _as_many_as_fit(self, order: list[str], width: int) -> list[str]:
        """By the sums alone, which spares most of the trials that would fail."""
        ledger, table, resources = self.ledger, self.ledger.table, (CPU, MEMORY, PODS)
        is_open = ~table.cordoned
        free = {e: (_FULLEST * table.allocatable(e) - ledger.staying[e]).clip(0) * is_open for e in resources}
        room, group = {each: float(free[each].sum()) for each in resources}, list[str]()
        for name in order[:width]:
            at, shapes = table.index[name], [ledger.shape(pod) for pod in self._leaving(name)]
            for each in resources:
                room[each] -= free[each][at] + sum(shape.requests.get(each, 0) for shape in shapes)
            if min(room.values()) < 0:
                break
            group.append(name)
        return group

    def _is_stuck(self, trial: Trial, pod: Pod) -> bool:
        """Whether no more room would help it."""
        trouble = trial.simulation.troubles.get(pod.uid)
        if not trouble or trouble.reason == Reason.JOB:
            return False
        is_blocked = (
            trouble.reason != Reason.NO_FIT
            and not trial.simulation.pending[workload_of(self.snapshot, pod).key]
        )
        return is_blocked or is_tied_to_its_node(self.ledger, pod)
