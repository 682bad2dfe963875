"""The admission webhooks. /steer gates the one pod that the leader waits for; /evict asks the guard."""

import base64
import logging
import os
import socket
import ssl
from collections.abc import Callable
from pathlib import Path

import msgspec

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.moves.marks import Mark, controller_of
from kube_rebalancer.moves.steering.webhook_surge import WebhookSteering
from kube_rebalancer.operator.guard.evictions import Guard
from kube_rebalancer.operator.guard.holds import Decision
from kube_rebalancer.operator.server.http_server import Answer

logger = logging.getLogger(__name__)

_REFUSALS = {
    # As a budget refuses, which most drainers retry.
    Decision.HELD: {
        "code": 429,
        "reason": "TooManyRequests",
        "message": "the pod is being moved; try again soon",
    },
    Decision.GONE: {"code": 404, "reason": "NotFound", "message": "the pod that was asked for has gone"},
}


def steer(webhook_steering: WebhookSteering | None, body: bytes) -> Answer:
    def decide(request: Json) -> Json:
        if not (patch := webhook_steering and _gate(webhook_steering, request)):
            return {}
        return {"patchType": "JSONPatch", "patch": base64.b64encode(msgspec.json.encode(patch)).decode()}

    return _review(body, decide)


def evict(guard: Guard, body: bytes) -> Answer:
    def decide(request: Json) -> Json:
        if (request["operation"], request.get("subResource")) != ("CREATE", "eviction"):
            return {}
        eviction = request["object"]
        decision = guard.answer(
            (str(request["namespace"]), str(request["name"])),
            # The first has only the query string, and kubectl asks for a dry run in the body.
            dry_run=bool(request.get("dryRun") or (eviction.get("deleteOptions") or {}).get("dryRun")),
            own=names.OWN_EVICTION in (eviction["metadata"].get("annotations") or ()),
        )
        return {"allowed": False, "status": _REFUSALS[decision]} if decision in _REFUSALS else {}

    return _review(body, decide)


def _review(body: bytes, decide: Callable[[Json], Json]) -> Answer:
    response: Json = {"uid": "", "allowed": True}
    try:
        request = msgspec.json.decode(body)["request"]
        response["uid"] = request["uid"]
        response |= decide(request)
    except (msgspec.DecodeError, RecursionError, LookupError, TypeError, AttributeError) as error:
        logger.warning("Allowed a request that could not be read: %r", error)
    answer = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    return Answer(200, msgspec.json.encode(answer), "application/json")


def _gate(webhook_steering: WebhookSteering, request: Json) -> list[Json] | None:
    pod = request["object"]
    owner = controller_of(pod)
    if request["operation"] != "CREATE" or request.get("dryRun") or not owner or pod["spec"].get("nodeName"):
        return None
    gates = [*pod["spec"].get("schedulingGates", ()), {"name": names.STEERING_GATE}]
    labels = {**pod["metadata"].get("labels", {}), names.MOVE_LABEL: Mark.GATED.value}
    if not (entry := webhook_steering.claim(owner["uid"])):
        return None
    return [
        {"op": "add", "path": "/spec/schedulingGates", "value": gates},
        {"op": "add", "path": "/metadata/labels", "value": labels},
        *(entry.probe.patch_for(pod["spec"]) if entry.probe else ()),
    ]


class Certificate:
    """Read again whenever its files change, as they do when a Secret is rotated."""

    def __init__(self, folder: Path) -> None:
        self._files = folder / "tls.crt", folder / "tls.key"
        try:
            self._load()
        except OSError as error:
            raise InputError(
                f"cannot load tls.crt and tls.key from {folder}: {error.strerror or error}"
            ) from None

    def wrap(self, connection: socket.socket) -> socket.socket:
        try:
            if self._content() != self._loaded:
                self._load()
        except OSError as error:  # Half-way through a rotation, the old pair still serves.
            logger.warning("Keeping the old webhook certificate: %s", error)
        return self._context.wrap_socket(connection, server_side=True)

    def _content(self) -> list[bytes]:
        return [file.read_bytes() for file in self._files]

    def _load(self) -> None:
        content, context = self._content(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self._files, password=b"")
        self._context, self._loaded = context, content


def label_leader(api: Api, *, leading: bool) -> None:
    """So that the webhooks' Service sends its calls to the leader's pod."""
    name, namespace = os.environ.get("POD_NAME"), os.environ.get("POD_NAMESPACE")
    if not (name and namespace):
        return
    labelled = api.items(kinds.POD.path(namespace), labelSelector=names.LEADER_LABEL)
    wanted: dict[str, str | None] = {pod["metadata"]["name"]: None for pod in labelled}
    wanted[name] = "true" if leading else None
    for pod, value in wanted.items():
        patch = {"metadata": {"labels": {names.LEADER_LABEL: value}}}
        api.amend(kinds.POD.path(namespace, pod), lambda _, patch=patch: patch)  # type: ignore[misc]
