"""The pods that stay with their node."""

from kube_rebalancer.model import names
from kube_rebalancer.model.kube.pod import Pod


def belongs_to_its_node(pod: Pod) -> bool:
    return names.MIRROR in pod.annotations or is_daemon(pod)


def is_daemon(pod: Pod) -> bool:
    return bool(pod.owner and pod.owner.kind == "DaemonSet" and pod.owner.api_version in ("apps/v1", ""))
