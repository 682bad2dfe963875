"""Names that are stored in clusters. Changing one breaks what users have already stored."""

PRODUCT = "kube-rebalancer"
GROUP = "kube-rebalancer.io"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

DRY_RUN = f"{GROUP}/dry-run"
RUN = f"{GROUP}/run"
APPROVE = f"{GROUP}/approve"
PAUSE = f"{GROUP}/pause"
SKIP = f"{GROUP}/skip"
ALLOW = f"{GROUP}/allow"
DISPOSABLE_VOLUMES = f"{GROUP}/disposable-volumes"

MOVE_LABEL = f"{GROUP}/move"
"""On Deployments and gated pods. Earlier releases also put it on running pods."""
MOVE_MARK = f"{GROUP}/move"
"""The annotation for a pod that runs, or will: a change of labels would change its Cilium identity."""
MARK_FORMAT = "v2."
MOVE_RECORD = f"{GROUP}/move-record"
RESTORE_LABEL = f"{GROUP}/restore"
STEERING_GATE = f"{GROUP}/steering"
OWN_EVICTION = f"{GROUP}/own-eviction"
MAINTENANCE = f"{GROUP}/maintenance"
"""On each node of a `maintain`, from its start to its end."""
AWAITING_MAINTENANCE = f"{GROUP}/awaiting-maintenance"
LEASE_REQUEST = f"{GROUP}/requested-by"
LEADER_LABEL = f"{GROUP}/leader"

DEFAULT_STATE_NAMESPACE = "kube-system"
LEASE_NAME = PRODUCT
MAINTENANCE_LEASE_NAME = f"{PRODUCT}-maintenance"
COOLDOWNS_NAME = f"{PRODUCT}-cooldowns"

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
OS = "kubernetes.io/os"
ARCH = "kubernetes.io/arch"
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
MIRROR = "kubernetes.io/config.mirror"
CONFIG_SOURCE = "kubernetes.io/config.source"
INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SAFE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
PREFER_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
ARGO_TRACKING = "argocd.argoproj.io/tracking-id"
KURED_REBOOTING = ("weave.works/kured-reboot-in-progress", "kured.dev/kured-reboot-in-progress")

# Every other annotation is dropped as an object is read: they are large, and may hold secrets.
KEPT_ANNOTATIONS = frozenset(
    {
        SKIP,
        ALLOW,
        DISPOSABLE_VOLUMES,
        MOVE_MARK,
        MAINTENANCE,
        MIRROR,
        CONFIG_SOURCE,
        INDEX_FAILURES,
        SAFE_TO_EVICT,
        SAFE_VOLUMES,
        SCALE_DOWN_DISABLED,
        DO_NOT_DISRUPT,
        PREFER_NO_EVICTION,
        ARGO_TRACKING,
        *KURED_REBOOTING,
    }
)


def is_on(value: str | None) -> bool:
    """Reads a switch that stops moves. Only `false` turns one off, so that a typo moves nothing."""
    return value is not None and value.lower() != "false"


def mark_in(labels: dict[str, str], annotations: dict[str, str]) -> str | None:
    """Reads the mark of a move. One of a newer format keeps its prefix, and so matches none that we know."""
    if MOVE_MARK in annotations:
        return annotations[MOVE_MARK].removeprefix(MARK_FORMAT)
    return labels.get(MOVE_LABEL)


def words(value: str | None) -> list[str]:
    """Reads an annotation that holds a list."""
    return [word for each in (value or "").split(",") if (word := each.strip())]


WITHDRAWN = "Withdrawn"
"""The reason of a Ready condition that we have set to False."""
