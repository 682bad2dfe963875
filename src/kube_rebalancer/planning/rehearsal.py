"""Carries a plan through on paper."""

from typing import NamedTuple

from kube_rebalancer.planning.step_supply import StepSupply
from kube_rebalancer.planning.steps import Proposal, Step
from kube_rebalancer.planning.work_meter import OutOfWork


class Rehearsal(NamedTuple):
    supply: StepSupply
    """Its moves are booked in the ledger, until they are rolled back."""
    steps: list[Step]
    beyond_limit: Step | None
    """The next step, if `maxMoves` left no room for it."""
    work: float

    @property
    def moves(self) -> list[Proposal]:
        return [move for step in self.steps for move in step]

    @property
    def excess(self) -> float:
        state = self.supply.state
        uneven = filter(state.loads.is_uneven, state.pools.pools)
        return sum(float(state.loads.excess_in(pool).max()) - state.loads.tolerance for pool in uneven)


def rehearse(supply: StepSupply) -> Rehearsal:
    try:
        return _carry_on(supply, [], None, supply.state.spec.limits.max_moves)
    except OutOfWork:
        supply.state.roll_back()
        raise


def beyond_its_limit(base: Rehearsal, most_moves: int, most_work: float) -> Rehearsal:
    """The plan with a higher `maxMoves`, which begins with the same moves."""
    base.supply.judge.meter.limit = most_work
    return _carry_on(base.supply, list(base.steps), base.beyond_limit, most_moves - len(base.moves))


def _carry_on(supply: StepSupply, steps: list[Step], step: Step | None, room: int) -> Rehearsal:
    while (step := step or supply.next_step()) and len(step) <= room:
        steps.append(step)
        room -= len(step)
        for move in step:
            supply.note_move(move, move.replacement())
        step = None
    supply.judge.focus_on(None)
    return Rehearsal(supply, steps, step, supply.judge.meter.spent)


def pools_with_moves(supply: StepSupply, *, later: bool) -> set[str]:
    """Their names. With `later`, the pods and nodes that must wait are counted in. Ends the search."""
    state, found = supply.state, set[str]()
    if later:
        supply.movable.ignore_waiting = True
        state.destinations.forgive_all()
    while True:
        supply.search.start_over()
        if len(found) == len(state.pools.pools) or not (step := supply.next_step()):
            return found
        pool = state.pools.of(step[0].candidate.source)
        found.add(pool.name)
        supply.movable.closed_pools.add(pool.key)
