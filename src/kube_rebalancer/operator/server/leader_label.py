"""Labels the leader's pod, so that the webhook's Service sends its calls there."""

import os

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.model import names
from kube_rebalancer.model.kube import kinds


def label_leader(api: Api, *, leading: bool) -> None:
    name, namespace = os.environ.get("POD_NAME"), os.environ.get("POD_NAMESPACE")
    if not (name and namespace):
        return
    labelled = api.items(kinds.POD.path(namespace), labelSelector=names.LEADER_LABEL)
    wanted: dict[str, str | None] = {pod["metadata"]["name"]: None for pod in labelled}
    wanted[name] = "true" if leading else None
    for pod, value in wanted.items():
        patch = {"metadata": {"labels": {names.LEADER_LABEL: value}}}
        api.amend(kinds.POD.path(namespace, pod), lambda _, patch=patch: patch)  # type: ignore[misc]
