"""Which nodes and pods the `drain` command takes, and what it refuses without a flag."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from kube_rebalancer.model import names
from kube_rebalancer.model.errors import InputError, quoted
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod, belongs_to_its_node, is_daemon
from kube_rebalancer.model.kube.selectors import Selector, selects
from kube_rebalancer.model.policy.spec import Policy
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.model.values.words import a_few
from kube_rebalancer.planning.drain.forecast import DrainPlan
from kube_rebalancer.planning.drain.terms import Cause, Terms
from kube_rebalancer.planning.output.findings import Savings
from kube_rebalancer.planning.reasons import Reason

_OBJECTIONS = {
    "--ignore-daemonsets": "pods of DaemonSets, which would stay",
    "--delete-emptydir-data": "pods with an emptyDir that is not declared disposable, which would be lost",
    "--force": "pods that no controller would replace",
    "--allow-pending": "workloads that would be left with no replica that can start",
}


@dataclass(frozen=True, kw_only=True)
class DrainRequest:
    node_names: Sequence[str]
    node_selector: Selector | None
    pod_selector: Selector = ()
    ignore_daemonsets: bool = False
    delete_emptydir_data: bool = False
    force: bool = False
    allow_pending: bool = False
    ignore_cooldowns: bool = False
    skip_terminating_after: timedelta | None = None
    savings: Savings | None = None
    """If the nodes were chosen because they can be spared."""

    def terms(self, policy: Policy) -> Terms:
        return Terms(policy, Cause.COMMAND, self.force, awaits_end=not self.skip_terminating_after)

    def nodes_in(self, snapshot: Snapshot) -> frozenset[str]:
        known = {node.name: node.metadata.labels for node in snapshot.all(kinds.NODE)}
        if self.node_selector is not None:
            chosen = frozenset(name for name, labels in known.items() if selects(self.node_selector, labels))
            if not chosen:
                raise InputError("the selector matches no node")
            return chosen
        chosen = frozenset(name.removeprefix("node/").removeprefix("nodes/") for name in self.node_names)
        for name in sorted(chosen - known.keys()):
            close = difflib.get_close_matches(name[:300], sorted(known), n=1)
            raise InputError(
                f"there is no node {quoted(name)}" + (f"; did you mean {close[0]}?" if close else "")
            )
        return chosen

    def pods_in(self, snapshot: Snapshot, nodes: frozenset[str], now: datetime) -> list[Pod]:
        return [
            pod
            for pod in self._considered(snapshot, nodes, now)
            if pod.finished or not belongs_to_its_node(pod)
        ]

    def takes(self, pod: Pod) -> bool:
        return selects(self.pod_selector, pod.labels) and not belongs_to_its_node(pod)

    def missing_flags(self, snapshot: Snapshot, plan: DrainPlan, now: datetime) -> dict[str, list[str]]:
        """Each with the names of what needs it."""
        pods = [pod for pod in self._considered(snapshot, frozenset(plan.nodes), now) if not pod.finished]
        bare = (each for each in plan.problems if each.reason == Reason.BARE_POD)
        needs = (
            (self.ignore_daemonsets, (pod.key for pod in pods if is_daemon(pod))),
            (self.delete_emptydir_data, ((each.namespace, each.pod) for each in plan.lost_volumes)),
            (self.force, ((each.namespace, each.pod) for each in bare)),
            (self.allow_pending, ((each.namespace, each.name) for each in plan.workloads if each.stranded)),
        )
        wanting = {
            flag: ["/".join(key) for key in dict.fromkeys(found)]
            for flag, (given, found) in zip(_OBJECTIONS, needs, strict=True)
            if not given
        }
        return {flag: found for flag, found in wanting.items() if found}

    def is_overdue(self, pod: Pod, now: datetime) -> bool:
        """Whether it has been terminating for so long that it is not waited for."""
        limit = self.skip_terminating_after
        return bool(limit and pod.deleted and now - pod.deleted > limit)

    def _considered(self, snapshot: Snapshot, nodes: frozenset[str], now: datetime) -> list[Pod]:
        return [
            pod
            for _, pod in sorted(each for each in snapshot.pods.items() if each[1].node in nodes)
            if selects(self.pod_selector, pod.labels)
            and names.MIRROR not in pod.annotations
            and not self.is_overdue(pod, now)
        ]


def refusal_for(missing: dict[str, list[str]]) -> str:
    needs = (f"{flag} for {_OBJECTIONS[flag]} ({a_few(names)})" for flag, names in missing.items())
    return f"the drain needs {'; '.join(needs)}"
