"""The planner as a preview or a run uses it: it supplies steps, checks them again, and keeps the books."""

from kube_rebalancer.model.base import ApiObject
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.kinds import Kind
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.planning.judge import Judge
from kube_rebalancer.planning.output.findings import Findings
from kube_rebalancer.planning.protections.candidates import Movable
from kube_rebalancer.planning.recheck import recheck
from kube_rebalancer.planning.search.search import Groundwork, Search
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.planning.steps import Hold, Proposal, Restrictions, Step, Traffic
from kube_rebalancer.planning.work_meter import WorkMeter
from kube_rebalancer.scheduler.ledger import Ledger


class StepSupply:
    def __init__(
        self,
        ledger: Ledger,
        spec: PolicySpec,
        situation: Situation,
        meter: WorkMeter | None = None,
        groundwork: Groundwork | None = None,
    ) -> None:
        self.state = ClusterState(ledger, spec, situation)
        self.judge = Judge(self.state, meter or WorkMeter())
        self.movable = Movable(self.state, groundwork.candidates if groundwork else None)
        self.search = Search(self.judge, self.movable, groundwork)
        self._restrictions = Restrictions()

    def next_step(self) -> Step | None:
        return self.search.next_step()

    def recheck(self, move: Proposal, traffic: Traffic) -> Proposal | Hold:
        """The move as it would go if it started now, or what it must wait for."""
        return recheck(self.judge, self.movable.candidates, move, traffic)

    def accepts(self, move: Proposal, node: str) -> bool:
        """Whether the move is still worth finishing, now that its replacement has landed there."""
        place = self.state.ledger.table.index.get(node)
        return place is not None and self.judge.accepts(move, place)

    def note_move(self, move: Proposal, replacement: Pod) -> None:
        """Enters a move in the books as though it had finished."""
        self.movable.settled_pods.add(replacement.uid)
        self.state.replace(move.candidate.pod, replacement)

    def note_pod(self, before: Pod | None, after: Pod | None) -> None:
        ledger, uids = self.state.ledger, {each.uid for each in (before, after) if each}
        if after and after.uid in self.state.pending and after.active and not after.node:
            return  # It keeps the room that is booked for it.
        for uid in uids:
            self.state.pending.pop(uid, None)
        if usage := self.state.loads.usage:
            for uid in uids:
                usage.drop(uid)
            if after:
                usage.put(after)
        known = [_standing(ledger.pods.get(uid)) for uid in uids]
        if before:
            ledger.drop(before.uid)
        if after:
            ledger.put(after)
        if known != [_standing(ledger.pods.get(uid)) for uid in uids]:
            self.state.changed()

    def note_object(self, kind: Kind[ApiObject], before: ApiObject | None, after: ApiObject | None) -> None:
        snapshot = self.state.ledger.snapshot
        if after:
            snapshot.add(kind, after)
        elif before:
            snapshot.remove(kind, before.key)
        if kind is kinds.BUDGET and getattr(before, "spec", None) != getattr(after, "spec", None):
            self.movable.candidates.strategies.index_budgets()

    def findings(self) -> Findings:
        findings = Findings()
        for goal in self.judge.verdicts.goals:
            goal.report(findings, self.movable)
        return findings

    def restrict(self, restrictions: Restrictions) -> None:
        """In place of the earlier ones."""
        if restrictions != self._restrictions:
            self._restrictions = restrictions
            self.movable.settled_pods |= restrictions.pods
            self.movable.settled_workloads = restrictions.workloads
            self.state.destinations.impose(restrictions.nodes)
            self.state.steering &= not restrictions.steering
            self.state.unsteerable |= restrictions.unsteerable
            self.search.look_afresh()
            self.state.changed()


def _standing(pod: Pod | None) -> tuple[object, ...] | None:
    """All that the scheduler or the search could tell."""
    return (pod.node, pod.spec, pod.labels, pod.deleted is None, pod.resize is None) if pod else None
