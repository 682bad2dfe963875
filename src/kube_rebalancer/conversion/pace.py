"""How often pods may move, and how many."""

from kube_rebalancer.conversion.descheduler_policy import Original
from kube_rebalancer.conversion.goals import ConvertedPlugin
from kube_rebalancer.conversion.notes import Gravity, Note, warning
from kube_rebalancer.conversion.schedule import DeschedulerSchedule, trigger_for
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.policy.spec import Limits

_TOTAL = "maxNoOfPodsToEvictTotal"
_MOST_MOVES = 100_000


def timing_for(schedule: DeschedulerSchedule | None) -> tuple[Json, list[Note]]:
    settings, notes = trigger_for(schedule)
    if schedule and schedule.suspended:
        settings["suspend"] = True
        notes.append(
            Note(
                "suspend",
                "descheduler was suspended or scaled to zero, so this is suspended too",
                Gravity.IDLE,
            )
        )
    if schedule and schedule.dry_run:
        which = "descheduler only rehearsed, so every pod that this policy selects was safe from it"
        notes.append(
            warning("--dry-run", which, "To go on rehearsing, keep the dry-run annotation", Gravity.HARM)
        )
    return settings, notes


def limits_for(original: Original, goals: list[ConvertedPlugin], *, policies: int) -> tuple[Json, list[Note]]:
    """A limit for a node or a namespace bounds how many pods move at once, and not how many in a run."""
    total = original.max_no_of_pods_to_evict_total
    stated = [
        ("maxNoOfPodsToEvictPerNode", original.max_no_of_pods_to_evict_per_node),
        ("maxNoOfPodsToEvictPerNamespace", original.max_no_of_pods_to_evict_per_namespace),
        *(("evictionLimits.node", goal.node_limit) for goal in goals),
    ]
    if zero := [name for name, limit in ((_TOTAL, total), *stated) if limit == 0]:
        return {"suspend": True}, [Note(zero[0], "it is 0, so the policy is suspended", Gravity.IDLE)]
    settings, notes = dict[str, int](), []
    if local := [(limit, name) for name, limit in stated if limit]:
        limit, name = min(local)
        most = settings["limits.maxConcurrent"] = min(limit, Limits().max_concurrent)
        which = f"a run may move more, {most} at a time"
        notes.append(warning(name, which, "To bound a whole run, set limits.maxMoves"))
    if total:
        most = settings["limits.maxMoves"] = min(max(total // policies, 1), _MOST_MOVES)
        shared = f"each of the {policies} policies may make {most}, and " if policies > 1 else ""
        notes.append(Note(_TOTAL, f"{shared}after a run that reaches it, the next waits for limits.cooldown"))
    return settings, notes
