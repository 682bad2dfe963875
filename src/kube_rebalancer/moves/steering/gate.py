"""Our scheduling gate, which holds a new pod back until its node has been nominated."""

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.moves.marks import Mark, mark_of

GATE = {"name": names.STEERING_GATE}


def is_gated(pod: Pod) -> bool:
    return any(gate.name == names.STEERING_GATE for gate in pod.spec.scheduling_gates)


def nominate(api: Api, path: str, node: str) -> None:
    """The scheduler tries that node first, but still runs every filter on it."""

    def change(pod: Json) -> Json | None:
        nominated = pod["status"].get("nominatedNodeName") == node
        return None if nominated else {"status": {"nominatedNodeName": node}}

    api.amend(path, change, subresource="status")


def ungating(pod: Json) -> Json | None:
    """The merge patch that removes it, if it is there."""
    gates = pod["spec"].get("schedulingGates", [])
    if GATE not in gates:
        return None
    return {"spec": {"schedulingGates": [each for each in gates if each != GATE] or None}}


def release(api: Api, path: str) -> None:
    """Frees a pod that the webhook has gated."""

    def change(pod: Json) -> Json | None:
        if mark_of(pod) != Mark.GATED:
            return None
        return {"metadata": {"labels": {names.MOVE_LABEL: None}}, **(ungating(pod) or {})}

    api.amend(path, change)
