"""How often pods may move, and how many."""

from kube_rebalancer.conversion.descheduler_policy import Original
from kube_rebalancer.conversion.goals import ConvertedPlugin
from kube_rebalancer.conversion.notes import Note, warning
from kube_rebalancer.conversion.schedule import DeschedulerSchedule, trigger_for
from kube_rebalancer.model.base import Json

_MOST_MOVES = 100_000
_SHARED = ("maxNoOfPodsToEvictTotal", "maxNoOfPodsToEvictPerNode")


def timing_for(schedule: DeschedulerSchedule | None) -> tuple[Json, list[Note]]:
    settings, notes = trigger_for(schedule)
    if schedule and schedule.suspended:
        settings["suspend"] = True
        notes.append(Note("suspend", "descheduler was suspended or scaled to zero, so this is suspended too"))
    if schedule and schedule.dry_run:
        which = "descheduler only rehearsed, so every pod that this policy selects was safe from it"
        notes.append(warning("--dry-run", which, "To go on rehearsing, keep the dry-run annotation"))
    return settings, notes


def limits_for(original: Original, goals: list[ConvertedPlugin], *, policies: int) -> tuple[Json, list[Note]]:
    """There is one limit, for a whole run. The lowest of the original's keeps them all."""
    stated = [
        ("maxNoOfPodsToEvictTotal", original.max_no_of_pods_to_evict_total),
        ("maxNoOfPodsToEvictPerNode", original.max_no_of_pods_to_evict_per_node),
        ("maxNoOfPodsToEvictPerNamespace", original.max_no_of_pods_to_evict_per_namespace),
        *(("evictionLimits.node", goal.node_limit) for goal in goals),
    ]
    limits = [(name, limit) for name, limit in stated if limit is not None]
    if zero := [name for name, limit in limits if limit == 0]:
        return {"suspend": True}, [Note(zero[0], "it is 0, so the policy is suspended")]
    if not limits:
        return {}, []
    # Each policy counts its own moves, so a limit that spans namespaces is shared out among them.
    shares = [(name, limit // policies if name in _SHARED else limit) for name, limit in limits]
    most, notes = min(_MOST_MOVES, *(max(share, 1) for _, share in shares)), []
    for name, share in shares:
        if not share:
            which = f"it is too low to share among {policies} policies, so they are suspended"
            remedy = "Remove suspend from those that may each make a move"
            return {"suspend": True, "limits.maxMoves": most}, [warning(name, which, remedy)]
        if name != "maxNoOfPodsToEvictTotal":
            notes.append(Note(name, f"there is only a limit for a whole run, so limits.maxMoves is {most}"))
        if policies > 1 and name in _SHARED:
            notes.append(Note(name, f"it is shared out among the {policies} policies"))
    notes.append(Note("limits.maxMoves", "after a run that reaches it, the next waits for limits.cooldown"))
    return {"limits.maxMoves": most}, notes
