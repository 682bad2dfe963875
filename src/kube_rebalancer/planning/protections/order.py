"""Every protection, in the order in which it is reported. All that apply to a pod are reported.

A `Rule` is asked once for all identical replicas, so it must not look at what tells them apart.
"""

from collections.abc import Callable, Iterator

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.planning.protections import rules, timed
from kube_rebalancer.planning.protections.local_storage import local_storage, shared_disk
from kube_rebalancer.planning.protections.subject import Setting, Subject
from kube_rebalancer.planning.reasons import Refusal

Rule = Callable[[Subject], Iterator[Refusal]]
PodRule = Callable[[Pod, Setting], Refusal | None]

NEVER: tuple[Rule, ...] = (
    rules.other_namespace,
    rules.not_selected,
    rules.opted_out,
    rules.protected_by_policy,
    rules.guarded_kind,
    rules.critical,
    local_storage,
    shared_disk,
    rules.devices,
    rules.unpredictable,
    rules.under_unreadable_rule,
)
NOT_NOW_FOR_THE_POD: tuple[PodRule, ...] = (
    timed.not_ready,
    timed.too_young,
    timed.opted_out_for_a_time,
)
NOT_NOW_FOR_THE_WORKLOAD: tuple[Rule, ...] = (
    timed.unfinished_move,
    timed.unsettled,
    timed.cooling_down,
)
