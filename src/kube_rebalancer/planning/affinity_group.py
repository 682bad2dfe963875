"""Pods that required host affinity ties together. All their replacements start before any old pod goes."""

from collections.abc import Iterator

import numpy as np

from kube_rebalancer.model import names
from kube_rebalancer.model.kube.pod import Pod, belongs_to_its_node
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.planning.judge import Judge
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.reasons import Purpose
from kube_rebalancer.planning.steps import Proposal, Step
from kube_rebalancer.scheduler import filters
from kube_rebalancer.scheduler.landing import Certainty
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.rules import Rule, Term, binds_placement


def has_ties(ledger: Ledger) -> bool:
    return any(isinstance(rule, Term) and _ties(rule) for rule in ledger.rules())


def tied_groups(ledger: Ledger, node: int) -> Iterator[list[Pod]]:
    pods = [pod for pod in ledger.pods_on[node].values() if not belongs_to_its_node(pod)]
    group_of: dict[Pod, set[Pod]] = {}
    for pod in pods:
        for term in filter(_ties, ledger.shape(pod).terms):
            tied = {pod, *(each for each in pods if term.partner.matches(each.namespace, each.labels))}
            group = tied.union(*(group_of.get(each, ()) for each in tied))
            group_of |= dict.fromkeys(group, group)
    groups = {frozenset(group) for group in group_of.values() if len(group) > 1}
    yield from sorted(
        (sorted(group, key=lambda pod: pod.key) for group in groups), key=lambda group: group[0].key
    )


def why_group_stays(judge: Judge, group: list[Candidate]) -> str | None:
    ledger = judge.state.ledger
    if not judge.state.steering:
        return "they can move together only with steering"
    if not all(judge.is_steered(each, each.mobility.strategies[0]) for each in group):
        return "not all of them can surge and be steered"
    if len({each.mobility.workload.key for each in group}) < len(group):
        return "two of them are of one workload, which moves one pod at a time"
    if len(group) > judge.state.spec.limits.max_concurrent:
        return "they are more than limits.maxConcurrent"
    for shape in (each.shape for each in group):
        rules: list[Rule] = [
            *shape.terms,
            *shape.spreads,
            *(rule for rule, _ in ledger.rules_about(shape.cohort)),
        ]
        if any(binds_placement(rule) and not _ties(rule) for rule in rules):
            return "another required rule bears on them too"
    return None


def move_group(judge: Judge, group: list[Candidate], node: int) -> Step:
    """Nothing unless all fit there in some order, and together even out their pool and harm no goal."""
    state, ledger, at = judge.state, judge.state.ledger, np.array([node])
    pool, name = state.pools.of(group[0].source), ledger.table.names[node]
    if not pool.mask[node] or state.destinations.barred(Strategy.SURGE)[node]:
        return ()
    soft = [goal for goal in judge.verdicts.goals if goal.objection and not goal.inviolable]
    before, harm = judge.costs(pool), np.zeros(len(soft))
    waiting, moves, uids = list(group), list[Proposal](), tuple(each.pod.uid for each in group)
    with state.trial():
        while waiting:
            judge.meter.charge(len(waiting))
            with ledger.supposing(present=[each.candidate.pod for each in moves]):
                fitting = [
                    each for each in waiting if filters.feasible(ledger, each.mobility.replacement)[node]
                ]
            if not fitting:
                return ()
            waiting.remove(candidate := fitting[0])
            harm += [0 if (each := goal.effect(candidate, at, 0)) is None else each[0] for goal in soft]
            move = Proposal(
                candidate, Strategy.SURGE, Purpose.IMBALANCE, name, (name,), Certainty.STEERED, None
            )
            moves.append(move._replace(affinity_group=uids))
            state.replace(candidate.pod, move.replacement())
        return tuple(moves) if (harm <= 0).all() and judge.costs(pool) < before else ()


def _ties(rule: Rule) -> bool:
    return isinstance(rule, Term) and rule.required and rule.attracts and rule.key == names.HOSTNAME
