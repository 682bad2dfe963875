"""Why a pod moves, and why one stays. The names are public; docs/policy.md lists them."""

from enum import Enum, StrEnum, auto
from typing import NamedTuple

from kube_rebalancer.workloads import catalog


class Purpose(StrEnum):
    EVACUATION = "Evacuation"
    REQUIRED_RULE = "RequiredRule"
    ROOM = "Room"
    PREFERENCE = "Preference"
    REPLICA_SPREAD = "ReplicaSpread"
    IMBALANCE = "Imbalance"
    EXCHANGE = "Exchange"
    PACKING = "Packing"
    RECYCLING = "Recycling"


class Reason(StrEnum):
    # What a move may cost.
    NO_READINESS_PROBE = "NoReadinessProbe"
    NO_PRE_STOP = "NoPreStop"
    RESIZED = "Resized"
    AWAITS_OPERATOR = "AwaitsOperator"
    AWAITS_NODE = "AwaitsNode"
    RESTARTS_TWICE = "RestartsTwice"
    # What the pod is.
    DAEMON_SET = "DaemonSet"
    MIRROR_POD = "MirrorPod"
    BARE_POD = "BarePod"
    JOB = "Job"
    STATEFUL_SET = "StatefulSet"
    UNKNOWN_OWNER = "UnknownOwner"
    NOT_SELECTED = "NotSelected"
    OPTED_OUT = "OptedOut"
    NODE_NOT_IN_POOL = "NodeNotInPool"
    SYSTEM_CRITICAL = "SystemCritical"
    LOCAL_STORAGE = "LocalStorage"
    DEVICES = "Devices"
    LOCAL_TRAFFIC = "LocalTraffic"
    UNPREDICTABLE = "Unpredictable"
    FEW_REPLICAS = "FewReplicas"
    HIGH_PRIORITY = "HighPriority"
    HAS_CLAIM = "HasClaim"
    NO_BUDGET = "NoBudget"
    HAS_LOCAL_VOLUME = "HasLocalVolume"
    # How it would have to be moved.
    LAST_REPLICA = "LastReplica"
    CANNOT_SURGE = "CannotSurge"
    REPLICAS_OWNED = "ReplicasOwned"
    DISRUPTION_BUDGET = "DisruptionBudget"
    MULTIPLE_BUDGETS = "MultipleBudgets"
    QUOTA = "Quota"
    DOWNTIME = "Downtime"
    NODE_UNREACHABLE = "NodeUnreachable"
    # Not now.
    TOO_YOUNG = "TooYoung"
    NOT_READY = "NotReady"
    WORKLOAD_UNSETTLED = "WorkloadUnsettled"
    COOLDOWN = "Cooldown"
    DESTINATION_FAILED = "DestinationFailed"
    USAGE_UNKNOWN = "UsageUnknown"
    # Where it would land.
    WITHIN_TOLERANCE = "WithinTolerance"
    NO_GAIN = "NoGain"
    NO_FIT = "NoFit"
    WOULD_RETURN = "WouldReturn"
    WOULD_LEAVE_POOL = "WouldLeavePool"
    WOULD_BREAK_RULE = "WouldBreakRule"
    WOULD_BREAK_PREFERENCE = "WouldBreakPreference"
    WOULD_CROWD_REPLICAS = "WouldCrowdReplicas"
    WOULD_UNPACK = "WouldUnpack"
    NODE_KEPT = "NodeKept"
    UNCERTAIN_LANDING = "UncertainLanding"
    MOVE_LIMIT = "MoveLimit"
    # Why a move of a reviewed plan is skipped, beside all of the above.
    GONE = "Gone"
    OUTDATED = "Outdated"
    NOT_REACHED = "NotReached"


class Refusal(NamedTuple):
    reason: Reason
    message: str
    temporary: bool = False
    """"Not now": it should pass by itself, so the run stays due."""
    remedy: str = ""
    """Where the reason's general one would not work, or is too vague."""
    lift: "Lift | None" = None
    others: tuple["Refusal", ...] = ()
    """What else stands in the pod's way."""

    @property
    def blockers(self) -> tuple["Refusal", ...]:
        return self, *self.others

    def along_with(self, other: "Refusal | None") -> "Refusal":
        return self._replace(others=(*self.others, *other.blockers)) if other else self


class Lever(Enum):
    ALLOW = auto()
    EMPTY_DIR = auto()
    SCRATCH_VOLUME = auto()
    DOUBTFUL_VOLUME = auto()
    DATA_VOLUME = auto()
    STRATEGY = auto()
    SPREAD = auto()
    MOVE_LIMIT = auto()
    STEERING = auto()


class Lift(NamedTuple):
    """The change of settings that would remove one refusal."""

    lever: Lever
    value: str = ""


def first_of(*refusals: Refusal | None) -> Refusal | None:
    """The first, carrying the rest."""
    first = None
    for refusal in refusals:
        first = first.along_with(refusal) if first else refusal
    return first


CURED_BY_STEERING = (
    Reason.WOULD_RETURN,
    Reason.WOULD_LEAVE_POOL,
    Reason.UNCERTAIN_LANDING,
    Reason.NO_GAIN,
    Reason.WOULD_BREAK_PREFERENCE,
    Reason.WOULD_BREAK_RULE,
    Reason.WOULD_CROWD_REPLICAS,
    Reason.WOULD_UNPACK,
)

REMEDIES = {
    Reason.DAEMON_SET: "These belong to their nodes.",
    Reason.MIRROR_POD: "The kubelet runs these from files.",
    Reason.BARE_POD: "Run it from a Deployment.",
    Reason.JOB: "Moving one would lose its work.",
    Reason.STATEFUL_SET: "Allow StatefulSets.",
    Reason.UNKNOWN_OWNER: f"Only {catalog.in_words()} can be moved.",
    Reason.NOT_SELECTED: "Widen the policy's selectors.",
    Reason.OPTED_OUT: "Remove the annotation.",
    Reason.NODE_NOT_IN_POOL: "See the node in `nodes`.",
    Reason.SYSTEM_CRITICAL: "Allow SystemCritical.",
    Reason.LOCAL_STORAGE: "List the volume in protect.disposableVolumes, or allow LocalStorage.",
    Reason.DEVICES: "Allow Devices.",
    Reason.LOCAL_TRAFFIC: "Set the Service's internalTrafficPolicy to Cluster.",
    Reason.NO_READINESS_PROBE: "Add a readiness probe, or turn on steering.",
    Reason.NO_PRE_STOP: "Add a preStop sleep.",
    Reason.RESIZED: "Put the new size in its template.",
    Reason.AWAITS_OPERATOR: "Leave its budget as it is, and give the drain a --timeout.",
    Reason.AWAITS_NODE: "If none will come, set evacuate.nodeAutoscaler: Absent.",
    Reason.RESTARTS_TWICE: "Add a node that is up to date, and leave it out of the maintenance.",
    Reason.NODE_UNREACHABLE: "Bring the node back, or taint it as out of service.",
    Reason.UNPREDICTABLE: "Move it by hand.",
    Reason.FEW_REPLICAS: "Add replicas, or lower protect.minReplicas.",
    Reason.HIGH_PRIORITY: "Raise protect.belowPriority.",
    Reason.HAS_CLAIM: "Turn off protect.claims.",
    Reason.NO_BUDGET: "Give it a budget, or turn off protect.withoutBudget.",
    Reason.HAS_LOCAL_VOLUME: "Turn off protect.localStorage.",
    Reason.LAST_REPLICA: "Add a replica, make a Surge possible, or allow Downtime.",
    Reason.CANNOT_SURGE: "Use the strategy Auto or Evict.",
    Reason.REPLICAS_OWNED: "Use the strategy Auto, Surge or Evict.",
    Reason.DISRUPTION_BUDGET: "Loosen the budget, or add a replica.",
    Reason.MULTIPLE_BUDGETS: "Make one budget select the pod.",
    Reason.QUOTA: "Raise the quota.",
    Reason.DOWNTIME: "Add a replica, or make a Surge possible.",
    Reason.TOO_YOUNG: "Wait, or lower protect.minPodAge.",
    Reason.NOT_READY: "Wait until it is Ready.",
    Reason.WORKLOAD_UNSETTLED: "Wait until every replica is up to date and available.",
    Reason.COOLDOWN: "Wait, or set the run annotation.",
    Reason.DESTINATION_FAILED: "Mend that node or cordon it, or turn on steering.",
    Reason.WITHIN_TOLERANCE: "No move is needed.",
    Reason.NO_GAIN: "Smaller pods, or steering, would help.",
    Reason.NO_FIT: "Make room, or loosen its rules; see `explain`.",
    Reason.WOULD_RETURN: "Turn on steering, or drop a preference; see `explain`.",
    Reason.WOULD_LEAVE_POOL: "Turn on steering, or taint the other pool's nodes.",
    Reason.WOULD_BREAK_RULE: "Loosen the rule.",
    Reason.WOULD_BREAK_PREFERENCE: "Remove the preference.",
    Reason.WOULD_CROWD_REPLICAS: "Turn on steering, or turn off balance.spreadReplicas.",
    Reason.WOULD_UNPACK: "Turn on steering, or raise balance.packPoints.",
    Reason.NODE_KEPT: "See what keeps its node.",
    Reason.USAGE_UNKNOWN: "Wait, or mend the source of usage.",
    Reason.UNCERTAIN_LANDING: "Turn on steering.",
    Reason.MOVE_LIMIT: "Raise limits.maxMoves, or run again.",
    Reason.GONE: "Make a new plan.",
    Reason.OUTDATED: "Make a new plan.",
    Reason.NOT_REACHED: "Apply the plan again, or make a new one.",
}
