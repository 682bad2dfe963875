"""What may befall each workload when its pods are evicted in an order that nobody controls."""

import random
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.planning.drain.budgets import budget_refusal
from kube_rebalancer.planning.drain.departures import Departure
from kube_rebalancer.planning.drain.evacuation import Evacuation
from kube_rebalancer.planning.drain.simulation import Simulation
from kube_rebalancer.planning.protections.rules import beyond_model
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.scheduler.no_fit import may_preempt
from kube_rebalancer.scheduler.rules import Rule, binds_placement

# Counted in work, so that the same cluster gets the same forecast.
_PLACEMENTS = 6000
_FEWEST_PLAYS, _MOST_PLAYS = 4, 400

Mishap = tuple[str, Reason]
"""A workload's key, and what happens to pods of it."""


class Risk(NamedTuple):
    refusal: Refusal
    certain: int
    """To so many of its pods it happens in any case."""
    least: int
    most: int
    """These two are of the orders that were tried."""


def risks_of_evictions(
    evacuation: Evacuation, departures: list[Departure], ours: Simulation
) -> dict[Mishap, Risk]:
    """In a wide drain, only the workloads at risk are played. The others land as in `ours`."""
    if len(departures) * _FEWEST_PLAYS <= _PLACEMENTS:
        return _risks(evacuation, departures)
    at_risk = _at_risk(evacuation, departures, ours)
    if not (played := [each for each in departures if each.workload.key in at_risk]):
        return {}
    settled = [each for each in ours.moves if each.candidate.mobility.workload.key not in at_risk]
    with evacuation.ledger.supposing(
        absent=[each.candidate.pod for each in settled], present=[each.replacement() for each in settled]
    ):
        return _risks(evacuation, played, competing=[each.replacement() for each in settled])


def _at_risk(evacuation: Evacuation, departures: list[Departure], ours: Simulation) -> set[str]:
    """Those that are troubled, short of nodes or held by a budget, and all that share their budgets."""
    landed = {each.candidate.pod.uid for each in ours.moves if each.to}
    found = ours.tight | {
        each.workload.key
        for each in departures
        if each.pod.uid not in landed or each.never_ends or budget_refusal(evacuation, each, ())
    }
    budgets = [
        (e.workload.key, budget.key) for e in departures for budget in evacuation.strategies.budgets(e.pod)
    ]
    strained = {budget for key, budget in budgets if key in found}
    return found | {key for key, budget in budgets if budget in strained}


def _risks(
    evacuation: Evacuation, departures: list[Departure], competing: Sequence[Pod] = ()
) -> dict[Mishap, Risk]:
    dice, tallies, refusals = random.Random(0), list[Counter[Mishap]](), dict[Mishap, Refusal]()
    suspects, workload_of = set[str](), {each.pod.uid: each.workload.key for each in departures}
    for number in range(min(max(_PLACEMENTS // max(len(departures), 1), _FEWEST_PLAYS), _MOST_PLAYS)):
        if number >= _FEWEST_PLAYS and not suspects:
            break
        order = dice.sample(departures, len(departures))
        if suspects and number % 2:  # It goes worst for a workload that comes last, and best if it is first.
            suspect = dice.choice(sorted(suspects))
            order.sort(key=lambda each: each.workload.key == suspect, reverse=number % 8 == 1)
        simulation = Simulation(evacuation, order).evictions_alone(dice)
        found = [((workload_of[uid], why.reason), why) for uid, why in simulation.troubles.items()]
        tallies.append(Counter(mishap for mishap, _ in found))
        refusals = dict(found) | refusals
        suspects |= simulation.tight | {key for key, _ in tallies[-1]}
    risks = {}
    for mishap, refusal in refusals.items():
        counts = [tally[mishap] for tally in tallies]
        risks[mishap] = Risk(refusal, 0, min(counts), max(counts))
    with evacuation.ledger.supposing(absent=competing if risks else ()):
        for mishap, risk in risks.items():
            alone = risk.least and _even_alone(evacuation, departures, mishap, dice)
            risks[mishap] = risk._replace(certain=min(risk.least, alone))
    return risks


def _even_alone(
    evacuation: Evacuation, departures: list[Departure], mishap: Mishap, dice: random.Random
) -> int:
    """To how many pods it happens with no others competing. None counts if luck could still help them."""
    key, reason = mishap
    own, others = (
        [each for each in departures if (each.workload.key == key) == mine] for mine in (True, False)
    )
    shape = own[0].candidate.mobility.replacement
    rules: tuple[Rule, ...] = (*shape.terms, *shape.spreads)
    helpers = [rule.matcher for rule in rules if binds_placement(rule)]
    if any(matcher.matches(each.pod.namespace, each.pod.labels) for matcher in helpers for each in others):
        return 0
    with evacuation.ledger.supposing(absent=[each.pod for each in others]):
        simulation = Simulation(evacuation, own).evictions_alone(dice)
    troubles = list(simulation.troubles.values())
    if simulation.waits and not own[0].operator:
        return 0
    if any(each.reason == Reason.NO_FIT for each in troubles) and (
        may_preempt(evacuation.ledger, shape)
        or beyond_model(evacuation.ledger, own[0].pod)
        or evacuation.may_get_node(own[0])
    ):
        return 0
    return sum(each.reason == reason and not each.temporary for each in troubles)
