"""Moves groups of tied pods off the full nodes, for what single moves have left."""

from collections.abc import Iterator

import numpy as np

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.values.words import a_few
from kube_rebalancer.planning.affinity_group import has_ties, move_group, tied_groups, why_group_stays
from kube_rebalancer.planning.judge import Judge
from kube_rebalancer.planning.protections.candidates import Movable
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.planning.state.pools import Pool
from kube_rebalancer.planning.steps import Step

_NODES_TRIED = 8
_NAMED = 4
_SIGNS_OF_A_TIE = (Reason.WOULD_BREAK_RULE, Reason.WOULD_RETURN, Reason.NO_FIT)


def group_steps(judge: Judge, movable: Movable, refusals: dict[str, Refusal], pool: Pool) -> Iterator[Step]:
    """One at most, since single moves may have become possible after it."""
    state = judge.state
    if not has_ties(state.ledger):
        return
    excess = state.loads.excess_in(pool)
    by_load = np.argsort(excess.round(12), kind="stable")
    for source in pool.nodes[by_load[excess[by_load] > state.loads.tolerance]][::-1].tolist():
        for pods in tied_groups(state.ledger, source):
            group = [candidate for pod in pods if (candidate := movable.of(pod))]
            why = why_group_stays(judge, group) if len(group) == len(pods) else "not all of them may move"
            for node in () if why else pool.nodes[by_load[:_NODES_TRIED]].tolist():
                if node != source and (step := move_group(judge, group, node)):
                    yield step
                    return
            _name_the_group(refusals, pods, why or "no node would take them all, and be better for it")


def _name_the_group(refusals: dict[str, Refusal], pods: list[Pod], why: str) -> None:
    group = a_few(["/".join(pod.key) for pod in pods], _NAMED)
    for pod in pods:
        if (refusal := refusals.get(pod.uid)) and refusal.reason in _SIGNS_OF_A_TIE:
            message = f"{refusal.message.rstrip('.')}; required affinity ties {group} together, and {why}"
            refusals[pod.uid] = refusal._replace(message=message)
