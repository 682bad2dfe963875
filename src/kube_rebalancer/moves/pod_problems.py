"""Why a pod does not serve, in the words of its kubelet or the scheduler."""

from kube_rebalancer.model.base import Json

_LONGEST = 300


def why_not_ready(pod: Json) -> str:
    status = pod.get("status", {})
    if status.get("phase") == "Failed" and (said := _said(status)):
        return said
    failing = {each["type"]: each for each in status.get("conditions", ()) if each["status"] != "True"}
    if "PodScheduled" in failing:
        return _said(failing["PodScheduled"]) or "it is not scheduled"
    if "nodeName" not in pod["spec"]:
        return "it is not scheduled"
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        waiting = container.get("state", {}).get("waiting")
        # That one only says that it is another container's turn.
        if waiting and waiting.get("reason") != "PodInitializing":
            return f"container {container['name']} is waiting: {_said(waiting)}"
    for kind in ("Initialized", "Ready"):
        if said := _said(failing.get(kind, {})):
            return said
    return _said(status) or "its node has not started it"


def _said(state: Json) -> str:
    return ": ".join(filter(None, (state.get("reason"), state.get("message"))))[:_LONGEST]
