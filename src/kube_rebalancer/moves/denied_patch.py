"""Says who stands in the way of a patch to a pod's metadata, since each has a different cure."""

import re

from kube_rebalancer.cluster.client.api import ApiError
from kube_rebalancer.model.base import Json

SPEC_IS_ALTERED = (
    "a mutating webhook or policy alters this pod's spec on every update, so only Evict can move it"
)
# The second is from the chart's admission policy, for the few fields that may change, such as an image.
_SIGNS_OF_ALTERING = ("pod updates may not change fields other than", "may change nothing in a spec")
BY_WEBHOOK = re.compile(r'(?s)admission webhook "([^"]+)" denied the request:? ?(.*)')
BY_POLICY = re.compile(
    r"(?s)ValidatingAdmissionPolicy '([^']+)' (?:with binding '[^']+' )?denied request: (.*)"
)
_DENIERS = {"admission webhook": BY_WEBHOOK, "admission policy": BY_POLICY}
_SIGNS_OF_ENFORCEMENT = ("cannot set an ownerRef", "cannot set blockOwnerDeletion")


def why_denied(error: ApiError) -> str | None:
    """None if it is no verdict on the patch. A webhook chooses its own status, so the words decide."""
    message = error.message
    if error.status == 422 and any(sign in message for sign in _SIGNS_OF_ALTERING):
        return SPEC_IS_ALTERED  # The server's own words go on to quote the spec, which may hold secrets.
    for kind, pattern in _DENIERS.items():
        if found := pattern.search(message):
            return f"the {kind} {found[1]} denies a Surge's change to the pod: {found[2]}"
    if error.status == 403 and any(sign in message for sign in _SIGNS_OF_ENFORCEMENT):
        needs = "delete on pods and update on replicasets/finalizers"
        return f"a Surge could not be undone (RBAC must grant {needs}): {message}"
    if error.status == 403 and "cannot patch resource" in message:
        return f"a Surge is not authorised (RBAC must grant patch on pods): {message}"
    return f"a Surge's change to the pod is refused: {message}" if error.status in (400, 403, 422) else None


def same_spec(one: Json, other: Json) -> bool:
    """Kubernetes's own admission may add a toleration, which a running pod does not feel."""
    return bool(one["spec"] | {"tolerations": None} == other["spec"] | {"tolerations": None})
