"""Fresh reads of a controller's pods, for the moments when a watch's delay would matter."""

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.client.retry import poll_until
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.moves.marks import controller_of, is_active
from kube_rebalancer.workloads import catalog

_SETTLE_SECONDS = 30


def owner_of(pod: Pod) -> Json:
    assert pod.owner, "only controlled pods are moved"
    return {"kind": pod.owner.kind, "name": pod.owner.name, "uid": pod.owner.uid}


def replicas_of(api: Api, namespace: str, owner: Json) -> tuple[list[Json], int]:
    """The active pods of a controller, and how many it wants."""
    pods, wanted = selected_by(api, namespace, owner)
    return controlled_by(pods, owner["uid"]), wanted


def controlled_by(pods: list[Json], *uids: str) -> list[Json]:
    return [pod for pod in pods if (controller_of(pod) or {}).get("uid") in uids]


def find_controller(api: Api, namespace: str, owner: Json) -> Json | None:
    kind = catalog.pod_owners().get(owner["kind"], kinds.REPLICA_SET)
    found = api.find(kind.path(namespace, owner["name"]))
    return found if found and found["metadata"]["uid"] == owner["uid"] else None


def selected_by(api: Api, namespace: str, owner: Json) -> tuple[list[Json], int]:
    """As `replicas_of`, but with every active pod that has their labels, such as one handed over."""
    controller = find_controller(api, namespace, owner)
    if controller is None:
        return [], 0
    labels = controller["spec"]["selector"].get("matchLabels", {})
    selector = ",".join(f"{key}={value}" for key, value in labels.items())
    pods = api.items(kinds.POD.path(namespace), labelSelector=selector)
    return list(filter(is_active, pods)), controller["spec"]["replicas"]


def is_ready(pod: Json) -> bool:
    conditions = pod.get("status", {}).get("conditions", ())
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def wait_for_no_surplus(api: Api, namespace: str, owner: Json) -> bool:
    def settled() -> bool:
        pods, wanted = replicas_of(api, namespace, owner)
        return len(pods) <= wanted

    return poll_until(api.clock, settled, _SETTLE_SECONDS)
