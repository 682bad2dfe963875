"""Chooses the few workloads on which writes are rehearsed."""

from itertools import zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from kube_rebalancer.model import names
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import Mode, Strategy
from kube_rebalancer.planning.protections.candidates import Candidate, Candidates
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.pools import Pools
from kube_rebalancer.preflight.survey import Survey
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.workloads.workload import Workload

_SAMPLES = 5


class Sample(NamedTuple):
    pod: Pod
    workload: Workload

    @property
    def title(self) -> str:
        return f"{self.pod.namespace}/{self.workload.name}"


def choose_samples(survey: Survey) -> list[Sample]:
    """Of those that the policy may move. Admission mostly goes by namespace, so these take turns."""
    # A policy that only guards has no pools, but makes the same writes.
    spec = replace(survey.policy.spec, balance=replace(survey.policy.spec.balance, mode=Mode.SPREAD))
    budgets = [kinds.BUDGET] if spec.protect.without_budget else []
    snapshot = survey.snapshot(
        kinds.NODE, kinds.NAMESPACE, kinds.POD, kinds.DEPLOYMENT, kinds.REPLICA_SET, *budgets
    )
    ledger = Ledger(snapshot)
    candidates = Candidates(ledger, Pools(ledger, spec), spec, Situation(now=survey.api.clock.now()))
    by_owner = {
        pod.owner.uid: pod
        for _, pod in sorted(snapshot.pods.items())
        if pod.owner and pod.serving and pod.node in ledger.table.index and names.MOVE_LABEL not in pod.labels
    }
    by_namespace: dict[str, list[Sample]] = {}
    for pod in by_owner.values():
        if isinstance(found := candidates.assess(pod), Candidate):
            by_namespace.setdefault(pod.namespace, []).append(Sample(pod, found.mobility.workload))
    queues = (
        sorted(each, key=_most_kinds_of_write_first)
        for each in sorted(by_namespace.values(), key=len, reverse=True)
    )
    return [each for turn in zip_longest(*queues) for each in turn if each][:_SAMPLES]


def _most_kinds_of_write_first(sample: Sample) -> tuple[bool, bool]:
    return Strategy.SURGE not in sample.workload.strategies, sample.workload.replicas < 2
