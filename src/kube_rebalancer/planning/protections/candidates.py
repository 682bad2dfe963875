"""Decides, for one pod, whether it may move and by which strategies."""

from typing import NamedTuple

from msgspec.structs import replace

from kube_rebalancer.model import names
from kube_rebalancer.model.kube.pod import Pod, belongs_to_its_node
from kube_rebalancer.model.policy.spec import Allow, PolicySpec, Strategy
from kube_rebalancer.planning.protections.order import (
    NEVER,
    NOT_NOW_FOR_THE_POD,
    NOT_NOW_FOR_THE_WORKLOAD,
    Rule,
)
from kube_rebalancer.planning.protections.owners import find_workload
from kube_rebalancer.planning.protections.strategies import Strategies
from kube_rebalancer.planning.protections.subject import Setting, Subject
from kube_rebalancer.planning.reasons import Lever, Lift, Reason, Refusal, first_of
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.planning.state.other_policies import owner_of_pod
from kube_rebalancer.planning.state.pools import Pools
from kube_rebalancer.planning.state.spare_room import cannot_leave
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.replacement import Admission
from kube_rebalancer.scheduler.shape import Shape
from kube_rebalancer.workloads.workload import Workload

_AUTO = (Strategy.SURGE, Strategy.EVICT)
_BY_BUDGETS = (Reason.DISRUPTION_BUDGET, Reason.MULTIPLE_BUDGETS)


class Mobility(NamedTuple):
    """What holds for every identical replica."""

    workload: Workload
    replacement: Shape
    strategies: tuple[Strategy, ...]
    replaced_late: bool
    """The replacement is created only once the old pod has gone."""
    waiting: Refusal | None
    against_surge: str
    """Why a move of it that is no Surge could not be one."""


class Candidate(NamedTuple):
    pod: Pod
    shape: Shape
    source: int
    mobility: Mobility
    waiting: Refusal | None
    """Why it may not move yet."""
    ailing: bool = False
    """It keeps restarting, and a sibling does not. Then neither it nor its workload need be Ready."""


class Candidates:
    def __init__(self, ledger: Ledger, pools: Pools, spec: PolicySpec, situation: Situation) -> None:
        self._ledger = ledger
        self._pools = pools
        self._spec = spec
        self._setting = Setting(ledger.snapshot, spec, situation)
        self._admission = Admission(ledger.snapshot)
        self.strategies = Strategies(ledger.snapshot)
        self._mobilities: dict[tuple[Shape, int, bool], Mobility | Refusal] = {}
        self._assessed: dict[Pod, Candidate | Refusal] = {}

    def assess(self, pod: Pod) -> Candidate | Refusal:
        """Workloads and budgets are judged as they were when first asked about."""
        assessed = self._assessed.get(pod)
        if assessed is None:
            assessed = self._assessed[pod] = self._assess(pod)
        return assessed

    def _assess(self, pod: Pod) -> Candidate | Refusal:
        shape = self._ledger.shape(pod)
        key = shape, id(pod.annotations), pod.resized
        mobility = self._mobilities.get(key)
        if mobility is None:
            mobility = self._mobilities[key] = self._mobility(pod)
        return self._candidate(pod, shape, mobility)

    def assess_afresh(self, pod: Pod) -> Candidate | Refusal:
        return self._candidate(pod, self._ledger.shape(pod), self._mobility(pod))

    def _candidate(self, pod: Pod, shape: Shape, mobility: Mobility | Refusal) -> Candidate | Refusal:
        source = self._ledger.table.index[pod.node]
        if why := self._pools.excluded.get(source):
            outside = Refusal(Reason.NODE_NOT_IN_POOL, f"its node is {why}")
            return mobility.along_with(outside) if isinstance(mobility, Refusal) else outside
        if isinstance(mobility, Refusal):
            return mobility
        older = self._setting.situation.older_policies
        if older and (
            owner := owner_of_pod(pod, self._ledger.table.nodes[source], self._ledger.snapshot, older)
        ):
            why = f"the older policy {owner.name} selects it too, and so owns it"
            return Refusal(
                Reason.NOT_SELECTED, why, remedy=f"Leave it to {owner.name}, or narrow that policy."
            )
        if service := self._setting.last_local_pods.get(pod.uid):
            return Refusal(
                Reason.LOCAL_TRAFFIC, f"the clients on its node reach the Service {service} only through it"
            )
        own = None
        for rule in NOT_NOW_FOR_THE_POD:
            if refusal := rule(pod, self._setting):
                own = first_of(own, refusal)
        waiting = own.along_with(mobility.waiting) if own else mobility.waiting
        if ailing := pod.restarts > 0 and self._is_ailing(pod):
            waiting = _apart_from_illness(waiting, mobility.workload)
        return Candidate(pod, shape, source, mobility, waiting, ailing)

    def _is_ailing(self, pod: Pod) -> bool:
        most = self._spec.recycle.max_restarts
        if not (most and pod.restarts >= most and pod.owner):
            return False
        siblings = self._ledger.pods_of[pod.owner.uid].values()
        return any(each.ready and each.restarts < most for each in siblings)

    def _mobility(self, pod: Pod) -> Mobility | Refusal:
        workload = find_workload(self._ledger.snapshot, pod)
        if isinstance(workload, Refusal):
            return workload
        subject = Subject(pod, workload, self._spec, self._ledger, self._setting)
        try:
            replacement = self._admission.replacement(pod, workload)
            shape = self._ledger.shape(replacement)
        except (ArithmeticError, LookupError, ValueError) as error:
            return Refusal(Reason.UNPREDICTABLE, f"its replacement cannot be modelled: {error}")
        tried = _AUTO if self._spec.strategy == Strategy.AUTO else (self._spec.strategy,)
        refusals = {each: self.strategies.refusal(each, subject, replacement) for each in tried}
        possible = [each for each, refusal in refusals.items() if not refusal or refusal.temporary]
        no_way = None if possible else self._no_way(subject, replacement, [r for r in refusals.values() if r])
        if refusal := first_of(*_refusals(NEVER, subject), no_way):
            return refusal
        return Mobility(
            workload,
            shape,
            strategies=(possible[0], *(each for each in possible[1:] if not refusals[each])),
            replaced_late=workload.keeps_pod_names
            or pod.spec.termination_grace_period_seconds == 0
            or self.strategies.quota_refusal(replacement) is not None,
            waiting=first_of(*_refusals(NOT_NOW_FOR_THE_WORKLOAD, subject), refusals[possible[0]]),
            against_surge=self._against_surge(refusals),
        )

    def _against_surge(self, refusals: dict[Strategy, Refusal | None]) -> str:
        if Strategy.SURGE not in refusals:
            return f"the policy's strategy is {self._spec.strategy}"
        refusal = refusals[Strategy.SURGE]
        return refusal.message if refusal else "no replacement can start beside the old pod"

    def _no_way(self, subject: Subject, replacement: Pod, refusals: list[Refusal]) -> Refusal:
        """Why no strategy serves, with every change that it would take to make one serve."""
        first, last = refusals[0], refusals[-1]
        if first.reason in _BY_BUDGETS or first.message == last.message:
            refusal = first
        else:
            refusal = last._replace(message=f"{last.message}, and {first.message}")
        strategy = subject.spec.strategy
        if strategy != Strategy.AUTO:
            by_auto = [self.strategies.refusal(each, subject, replacement) for each in _AUTO]
            lasting = [each for each in by_auto if each and not each.temporary]
            switch = refusal._replace(remedy="Use the strategy Auto.", lift=Lift(Lever.STRATEGY))
            if len(lasting) < len(_AUTO):
                return switch
            if strategy != Strategy.EVICT and refusal.reason not in _BY_BUDGETS:
                automatic = subject._replace(spec=replace(subject.spec, strategy=Strategy.AUTO))
                return switch.along_with(self._no_way(automatic, replacement, lasting))
        if refusal.reason != Reason.LAST_REPLICA:
            return refusal
        lenient = subject._replace(spec=replace(subject.spec, allow=(*subject.spec.allow, Allow.DOWNTIME)))
        behind = self.strategies.refusal(Strategy.EVICT, lenient, replacement)
        lifted = refusal._replace(
            remedy="Add a replica, or allow Downtime.", lift=Lift(Lever.ALLOW, Allow.DOWNTIME)
        )
        return lifted.along_with(behind)


def _apart_from_illness(waiting: Refusal | None, workload: Workload) -> Refusal | None:
    only_short = workload.unsettled == workload.shortage
    symptoms = (f"{workload.title} {workload.shortage}",) * only_short
    blockers = waiting.blockers if waiting else ()
    return first_of(
        *(
            each._replace(others=())
            for each in blockers
            if each.reason != Reason.NOT_READY and each.message not in symptoms
        )
    )


def _refusals(rules: tuple[Rule, ...], subject: Subject) -> list[Refusal]:
    return [refusal for rule in rules for refusal in rule(subject)]


class Movable:
    def __init__(self, state: ClusterState, assessed: Candidates | None = None) -> None:
        self.candidates = assessed or Candidates(state.ledger, state.pools, state.spec, state.situation)
        self.settled_pods: set[str] = set()
        """UIDs that are not to be moved (again)."""
        self.settled_workloads: frozenset[str] = frozenset()
        self.closed_pools = set(state.situation.held_pools)
        self.ignore_waiting = False
        self._state = state

    def of(self, pod: Pod) -> Candidate | None:
        if pod.uid in self.settled_pods:
            return None
        candidate = self.candidates.assess(pod)
        if isinstance(candidate, Refusal) or (candidate.waiting and not self.ignore_waiting):
            return None
        if self.settled_workloads and candidate.mobility.workload.key in self.settled_workloads:
            return None
        if self.closed_pools and self._state.pools.of(candidate.source).key in self.closed_pools:
            return None
        return candidate

    def on(self, node: int) -> list[Candidate]:
        return [each for pod in self._state.ledger.pods_on[node].values() if (each := self.of(pod))]

    def all_on(self, node: int) -> list[Candidate] | Refusal:
        """All that must leave for the node to be empty, or why it cannot be."""
        ledger = self._state.ledger
        if ledger.table.nodes[node].metadata.annotations.get(names.SCALE_DOWN_DISABLED) == "true":
            return Refusal(Reason.OPTED_OUT, f"it is annotated {names.SCALE_DOWN_DISABLED}")
        pods = [pod for pod in ledger.pods_on[node].values() if not belongs_to_its_node(pod)]
        if len(found := [each for pod in pods if (each := self.of(pod))]) == len(pods):
            return found
        assessed = ((pod, self.candidates.assess(pod)) for pod in pods if pod.uid not in self.settled_pods)
        refusals = [(pod, why) for pod, e in assessed if (why := e if isinstance(e, Refusal) else e.waiting)]
        if not refusals:
            return Refusal(Reason.NODE_KEPT, "it takes pods from other nodes")
        return cannot_leave(*min(refusals, key=lambda each: (each[1].temporary, each[0].key)))
