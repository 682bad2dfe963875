"""What is left after a run, from the cluster as it then is, and how the result says so."""

from collections.abc import Iterator, Mapping

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.model.values.words import a_few, counted
from kube_rebalancer.moves import destination
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.planning.output.plan import Plan, Skipped, State
from kube_rebalancer.planning.output.summary import commonest
from kube_rebalancer.planning.reasons import Reason
from kube_rebalancer.run.flight import Flight
from kube_rebalancer.run.result import Ending, MoveResult, Stop

_NAMED = 5
_NEVER_MOVED = (Reason.DAEMON_SET, Reason.MIRROR_POD)


def replacements_of(results: Mapping[Flight, MoveResult]) -> frozenset[str]:
    """Where an old pod is gone and the move went wrong, the replacement may itself have been replaced."""
    uids = set()
    for flight, result in results.items():
        move = flight.move
        if result.outcome == Outcome.MOVED and move.replacement:
            uids.add(move.replacement.uid)
        elif move.begun and not move.reversible and result.outcome != Outcome.WORKLOAD_CHANGED:
            uids.add(move.owner["uid"])
    return frozenset(uids)


def unready_replacements(snapshot: Snapshot, uids: frozenset[str]) -> list[str]:
    return sorted(
        f"{pod.namespace}/{pod.name}"
        for pod in snapshot.pods.values()
        if pod.active
        and (pod.uid in uids or (pod.owner and pod.owner.uid in uids))
        and (not pod.ready or destination.lost(pod.node, snapshot.get(kinds.NODE, "", pod.node)))
    )


def ending_of(plan: Plan) -> Stop:
    """For a run that found nothing more to start, by the plan that was made after it."""
    above = plan.imbalance.before > plan.tolerance_points and not plan.packing
    left = f"{plan.imbalance.before:g} points are left, above the tolerance of {plan.tolerance_points}"
    if plan.moves:
        return Stop(Ending.INCOMPLETE, f"{counted(plan.move_count, 'more move')} would help")
    if plan.state == State.UNMEASURED:
        return Stop(Ending.COMPLETED, f"no further move is known to help. {plan.unknown_usage.rstrip('.')}")
    if plan.packing and plan.state != State.FIXABLE:
        return Stop(
            Ending.COMPLETED, f"{counted(len(plan.packing.empty), 'node')} free, and no other can be emptied"
        )
    if plan.state == State.FIXABLE:
        waiting = f"the moves that would help must wait{_reasons(plan, temporary=True)}"
        return Stop(Ending.INCOMPLETE, f"{left}; {waiting}" if above else waiting)
    if plan.state == State.BLOCKED:
        return Stop(Ending.COMPLETED, f"{left}; no further move would help{_reasons(plan, temporary=False)}")
    return Stop(Ending.COMPLETED, "no further move would help")


def ending_of_reviewed(plan_id: str, moves: list[MoveResult], skipped: list[Skipped]) -> Stop:
    made = sum(each.outcome == Outcome.MOVED for each in moves)
    total = len({each.uid for each in moves}) + len(skipped)
    if made == total:
        return Stop(Ending.COMPLETED, f"plan {plan_id} is carried out")
    rest = f", and {len(skipped)} skipped{commonest(each.reason for each in skipped)}" if skipped else ""
    return Stop(Ending.INCOMPLETE, f"{made} of the {counted(total, 'move')} of plan {plan_id} made{rest}")


def with_leftovers(stop: Stop, moves: list[MoveResult], unready: list[str], in_flight: list[str]) -> Stop:
    def parts() -> Iterator[str]:
        yield stop.message
        # A node that drops out takes its share of the imbalance along, which must not pass for our doing.
        if lost := sorted({each.to for each in moves if each.outcome == Outcome.DESTINATION_LOST}):
            yield f"lost as a destination: {a_few(lost, _NAMED)}"
        if unready:
            yield f"not Ready: {a_few(unready, _NAMED)}"
        if in_flight:
            yield f"still in flight: {a_few(in_flight, _NAMED)}; run `kube-rebalancer recover` to undo that"

    incomplete = stop.ending == Ending.COMPLETED and unready
    return Stop(Ending.INCOMPLETE if incomplete else stop.ending, "; ".join(parts()))


def _reasons(plan: Plan, *, temporary: bool) -> str:
    blocked = (each for each in plan.skipped if each.blockers and each.temporary == temporary)
    return commonest(each.reason for each in blocked if each.reason not in _NEVER_MOVED)
