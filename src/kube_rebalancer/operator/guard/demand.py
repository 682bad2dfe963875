"""What the operator drains: the pods whose evictions are held, and those on cordoned nodes."""

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod, belongs_to_its_node
from kube_rebalancer.model.policy.spec import Occasion, Policy
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.operator.guard.holds import Decision
from kube_rebalancer.operator.services import Services
from kube_rebalancer.planning.drain.accepted_harm import Ceiling
from kube_rebalancer.planning.drain.terms import Cause, Terms, covers
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.run.sources.drain.leaving import Demand


class OperatorDemand(Demand):
    # The controller has other work, and tries again later.
    wait_seconds = 15

    def __init__(self, services: Services, ceiling: Ceiling) -> None:
        self.ceiling = ceiling
        self.policies: dict[str, str] = {}
        """The name of the policy that has asked for each pod, by UID."""
        self.seen_holds = services.guard.holds, services.guard.holds.revision
        self._guard = services.guard
        self._policies = services.policies
        self._clock = services.api.clock

    def pods(self, snapshot: Snapshot) -> list[tuple[Pod, Terms]]:
        policies, asked = self._policies, dict[str, tuple[Pod, Terms]]()
        live = (each for each in policies.on(Occasion.CORDON) if not each.dry_run)
        for policy in live:
            asked = {pod.uid: (pod, terms) for pod, terms in on_cordoned_nodes(snapshot, policy)} | asked
        holds = self._guard.holds
        self.seen_holds = holds, holds.revision
        for held in holds.wanted():
            pod, node = snapshot.pods.get(held.key), snapshot.get(kinds.NODE, "", held.node)
            if pod and pod.uid == held.uid and pod.active and node:
                guarding = policies.for_pod(Occasion.EVICTION, snapshot, pod, node)
                if guarding and not guarding.dry_run:
                    asked[pod.uid] = pod, Terms(guarding, Cause.EVICTION)
        self.ceiling.surging &= asked.keys()
        self.policies |= {uid: terms.policy.name for uid, (_, terms) in asked.items()}
        return list(asked.values())

    def is_still_asked_for(self, pod: Pod) -> bool:
        return self._guard.holds.was_just_asked_for(pod, self._clock.now())

    def give_up(self, pod: Pod, why: Refusal, *, failed: bool) -> None:
        unable = Decision.NO_FIT if why.reason == Reason.NO_FIT else Decision.CANNOT_SURGE
        self._guard.holds.release(
            pod, Decision.SURGE_FAILED if failed else unable, why.message, self._clock.now()
        )


def on_cordoned_nodes(snapshot: Snapshot, policy: Policy) -> list[tuple[Pod, Terms]]:
    nodes = {node.name: node for node in snapshot.all(kinds.NODE) if node.spec.unschedulable}
    return [
        (pod, Terms(policy, Cause.CORDON))
        for pod in (snapshot.pods.values() if nodes else ())
        if pod.node in nodes
        and pod.active
        and not belongs_to_its_node(pod)
        and covers(policy.spec, snapshot, pod, nodes[pod.node])
    ]
