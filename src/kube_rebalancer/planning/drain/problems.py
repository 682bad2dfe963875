"""What would go wrong in a drain, how gravely and how surely, and what is merely a wait."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator

from kube_rebalancer.model.kube.node import OUT_OF_SERVICE
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.planning.drain.budgets import remedy_for_budget
from kube_rebalancer.planning.drain.departures import Departure
from kube_rebalancer.planning.drain.evacuation import Evacuation
from kube_rebalancer.planning.drain.eviction_risk import Mishap, Risk
from kube_rebalancer.planning.drain.simulation import Simulation
from kube_rebalancer.planning.drain.terms import Cause, Terms
from kube_rebalancer.planning.output.plan import Problem, Severity, WorkloadName
from kube_rebalancer.planning.protections.owners import workload_of
from kube_rebalancer.planning.reasons import REMEDIES, Reason, Refusal
from kube_rebalancer.scheduler.no_fit import may_preempt
from kube_rebalancer.workloads.workload import Workload

_SURGE_FIRST = "Drain with `kube-rebalancer drain`, or under the guard."
_SEVERITIES = {
    **dict.fromkeys((Reason.BARE_POD, Reason.LOCAL_STORAGE, Reason.JOB), Severity.LOSS),
    Reason.DOWNTIME: Severity.OUTAGE,
}
_AWAITS_NODE = Refusal(
    Reason.AWAITS_NODE, "its replacement fits on no node yet, so it serves until an autoscaler has added one"
)


class Findings:
    def __init__(
        self,
        evacuation: Evacuation,
        terms: Terms,
        pods: list[Pod],
        by_workload: Iterable[list[Departure]],
        ours: Simulation,
        risks: dict[Mishap, Risk],
    ) -> None:
        self._evacuation = evacuation
        self._ours = ours
        self._risks = risks
        self.problems = [*self._unreadable(), *self._never_ending(terms, pods)]
        self.without_surges: list[Problem] = []
        self.waits: list[Problem] = []
        for replicas in by_workload:
            self._of_our_drain(replicas)
            if going := [each for each in replicas if not (each.kept or each.stays_down)]:
                self._of_evictions(going)
        for each in (self.problems, self.without_surges):
            each.sort(key=gravest_first)

    def _of_our_drain(self, replicas: list[Departure]) -> None:
        ours, named = self._ours, Counter[Reason]()
        for each in replicas:
            uid, key = each.pod.uid, each.workload.key
            if each.kept:
                self.problems += (self._problem(each, why, certain=True) for why in each.kept.blockers)
                continue
            self.problems += (self._problem(each, loss, certain=True) for loss in each.losses)
            if wait := ours.waits.get(uid) or (_AWAITS_NODE if uid in ours.awaiting_nodes else None):
                self.waits.append(_describe(each.pod, each.workload, wait))
            why = ours.troubles.get(uid)
            if why and why.reason == Reason.NO_FIT and each.stays_down and each.operator:
                message = f"it stays down until its node returns, as {each.operator.name} expects"
                stays = Refusal(Reason.NO_FIT, message, remedy="Return the node before you drain another.")
                self.waits.append(_describe(each.pod, each.workload, stays))
            elif why and why.reason != Reason.NODE_UNREACHABLE:
                named[why.reason] += 1
                found = self._risks.get((key, why.reason))
                certain = found is not None and named[why.reason] <= found.certain
                self.problems.append(self._problem(each, self._explained(each, why), certain=certain))
            if uid in ours.evicted and each.is_last_replica and not each.is_redundant:
                down = f"{_only_replica(each)}, and {each.candidate.mobility.against_surge}"
                held = (key, Reason.DISRUPTION_BUDGET) in self._risks or (bool(wait) and not each.operator)
                certain = not (held or _may_heal(replicas))
                self.problems.append(self._problem(each, Refusal(Reason.DOWNTIME, down), certain=certain))

    def _of_evictions(self, replicas: list[Departure]) -> None:
        """Those that our own drain was not found to have."""
        ours, key = self._ours, replicas[0].workload.key
        for reason in (each for each in Reason if each != Reason.NODE_UNREACHABLE):
            if not (found := self._risks.get((key, reason))):
                continue
            troubled = {
                e.pod.uid for e in replicas if (t := ours.troubles.get(e.pod.uid)) and t.reason == reason
            }
            spared = (each for each in replicas if each.pod.uid not in troubled)
            for number, each in zip(range(len(troubled) + 1, found.most + 1), spared, strict=False):
                why, by_chance = found.refusal, number > found.least
                if by_chance:
                    why = why._replace(message=f"in some orders of eviction: {why.message}")
                elif not each.against_surge:
                    why = why._replace(remedy=_SURGE_FIRST)
                # Unless we pick the nodes or get new ones, ties may fall so that our order ends the same way.
                is_ours = by_chance and not (
                    self._evacuation.state.steering or self._evacuation.may_await_node(each)
                )
                problem = self._problem(each, why, certain=number <= found.certain)
                (self.problems if is_ours else self.without_surges).append(problem)
        blocked = self._risks.get((key, Reason.DISRUPTION_BUDGET))
        for each in replicas:
            surged = each.pod.uid not in ours.evicted and each.pod.uid not in ours.troubles
            if surged and each.is_last_replica and not (blocked and blocked.least):
                why = Refusal(Reason.DOWNTIME, _only_replica(each), remedy=_SURGE_FIRST)
                self.without_surges.append(
                    self._problem(each, why, certain=not (blocked or _may_heal(replicas)))
                )

    def _explained(self, departure: Departure, why: Refusal) -> Refusal:
        if why.reason == Reason.NO_FIT and departure.terms.cause == Cause.COMMAND:
            message = f"its replacement would stay Pending: {why.message.rstrip('.')}."
            if may_preempt(self._evacuation.ledger, departure.candidate.mobility.replacement):
                message += " It may preempt pods of a lower priority."
            elif self._evacuation.may_get_node(departure):
                message += " An autoscaler may add a node for it."
            return why._replace(message=message)
        if why.others:
            return why._replace(
                message=f"{why.message}; no replacement can start first: {why.others[0].message}"
            )
        return why

    def _problem(self, departure: Departure, why: Refusal, *, certain: bool) -> Problem:
        if why.reason == Reason.DISRUPTION_BUDGET and not why.remedy:
            why = why._replace(remedy=remedy_for_budget(self._evacuation, departure.pod))
        stays = departure.kept and departure.terms.cause == Cause.CORDON
        severity = Severity.STUCK if stays else _SEVERITIES.get(why.reason, Severity.STUCK)
        return _describe(departure.pod, departure.workload, why, severity, certain=certain)

    def _never_ending(self, terms: Terms, pods: list[Pod]) -> Iterator[Problem]:
        """Only a kubelet ends a pod's termination. Those that are terminating already count too."""
        ledger, ours = self._evacuation.ledger, self._ours
        for pod in pods:
            goes = pod.uid in ours.evicted or pod.uid in ours.surged or pod.deleted
            if pod.finished or not (goes and ledger.table.nodes[ledger.table.index[pod.node]].ends_no_pod):
                continue
            workload = workload_of(ledger.snapshot, pod)
            if pod.spec.termination_grace_period_seconds and (workload.keeps_pod_names or terms.awaits_end):
                unreplaced = f", and {workload.title} would not replace it" * workload.keeps_pod_names
                message = f"{pod.node} is unreachable, so it would stay Terminating{unreplaced}"
                taint = shlex.join(["kubectl", "taint", "node", pod.node, f"{OUT_OF_SERVICE}=:NoExecute"])
                why = Refusal(Reason.NODE_UNREACHABLE, message, remedy=f"{taint}  # once it is surely off")
                yield _describe(pod, workload, why, Severity.STUCK, certain=True)

    def _unreadable(self) -> Iterator[Problem]:
        for each in self._evacuation.ledger.snapshot.unreadable:
            if each.node in self._evacuation.state.situation.leaving:
                where = each.namespace, each.name, each.node, WorkloadName(each.kind, each.name)
                message, remedy = f"it cannot be read, and would stay: {each.error}", "Move it by hand."
                yield Problem(*where, Reason.UNPREDICTABLE, message, remedy, True, Severity.STUCK)


def _describe(
    pod: Pod, workload: Workload, why: Refusal, severity: Severity | None = None, *, certain: bool = False
) -> Problem:
    where = pod.namespace, pod.name, pod.node, WorkloadName(workload.kind, workload.name)
    return Problem(*where, why.reason, why.message, why.remedy or REMEDIES[why.reason], certain, severity)


def _may_heal(replicas: list[Departure]) -> bool:
    """The replacement of one that is not Ready may be, and then serve while the last Ready one goes."""
    return any(each.is_replaced and not each.pod.ready for each in replicas)


def _only_replica(departure: Departure) -> str:
    return f"it is the only Ready replica of {departure.workload.title}"


def gravest_first(problem: Problem) -> tuple[int, bool, bool, str, str, str]:
    """A pod that fits nowhere is often why a budget blocks, so it comes before that."""
    rank = list(Severity).index(problem.severity or Severity.STUCK)
    is_budget = problem.reason == Reason.DISRUPTION_BUDGET
    return rank, not problem.certain, is_budget, problem.reason, problem.namespace, problem.pod
