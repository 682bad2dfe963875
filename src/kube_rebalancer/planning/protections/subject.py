"""What the rules are shown: a pod, with what its workload, its namespace and the moment say about it."""

from functools import cached_property
from typing import NamedTuple

from kube_rebalancer.model import names
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.selectors import selects
from kube_rebalancer.model.kube.workloads import Budget
from kube_rebalancer.model.policy.spec import Allow, PolicySpec
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.model.values.duration import format_duration
from kube_rebalancer.planning.protections.owners import unfinished_workloads
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.workloads.workload import Workload


class Setting:
    """What is the same for every pod of one plan, worked out once."""

    def __init__(self, snapshot: Snapshot, spec: PolicySpec, situation: Situation) -> None:
        self.situation = situation
        self.namespace_selector = spec.namespace_selector.compile()
        self.pod_selector = spec.pod_selector.compile()
        self._snapshot = snapshot
        min_age = spec.protect.min_pod_age
        self.min_age = format_duration(min_age)
        self.born_by = situation.now - min_age if min_age else None

    @cached_property
    def unfinished(self) -> frozenset[str]:
        return frozenset(unfinished_workloads(self._snapshot))

    @cached_property
    def _budgets(self) -> dict[str, list[Budget]]:
        return self._snapshot.by_namespace(kinds.BUDGET)

    @cached_property
    def last_local_pods(self) -> dict[str, str]:
        """For each Service that keeps requests on their node, a pod on each: its UID, and that name."""
        services = [e for e in self._snapshot.all(kinds.SERVICE) if e.spec.internal_traffic_policy == "Local"]
        pods = sorted(self._snapshot.pods.items()) if services else []
        kept = {
            (service.key, pod.node): pod.uid
            for service in services
            for (namespace, _), pod in pods
            if namespace == service.metadata.namespace and pod.serving and service.selects(pod.labels)
        }
        return {uid: name for ((_, name), _), uid in kept.items()}

    def has_budget(self, pod: Pod) -> bool:
        """Each is looked up again, since it may have been changed or deleted during a run."""
        current = (
            self._snapshot.get(kinds.BUDGET, *each.key) for each in self._budgets.get(pod.namespace, ())
        )
        selectors = (each.spec.selector for each in current if each)
        return any(each is not None and selects(each.compile(), pod.labels) for each in selectors)


class Subject(NamedTuple):
    pod: Pod
    workload: Workload
    spec: PolicySpec
    ledger: Ledger
    setting: Setting

    @property
    def annotated(self) -> dict[str, dict[str, str]]:
        namespace = self.ledger.snapshot.get(kinds.NAMESPACE, "", self.pod.namespace)
        return {
            self.workload.title: self.workload.object.metadata.annotations,
            f"namespace {self.pod.namespace}": namespace.metadata.annotations if namespace else {},
        }

    def granted(self, annotation: str) -> list[str]:
        return [word for each in self.annotated.values() for word in names.words(each.get(annotation))]

    def allows(self, permission: Allow) -> bool:
        return permission in self.spec.allow or permission in self.granted(names.ALLOW)
