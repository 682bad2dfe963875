"""Reads from the API server's message who refused a request."""

import re
from typing import NamedTuple

from kube_rebalancer.model.names import PRODUCT
from kube_rebalancer.moves.denied_patch import BY_POLICY, BY_WEBHOOK

_FOR_LACK_OF_RIGHTS = re.compile(r'User ".*" cannot (\w+) resource "([^"]+)"')
_EXEMPT = "Exempt these writes there."
_OWN_POLICY = (
    "If a mutating webhook changes pods on update, exempt the operator from it, or turn off the chart's "
    "admissionPolicy.enabled."
)
_OWNER_RIGHTS = (
    "Grant delete on pods and update on replicasets/finalizers; in the chart, set "
    "rbac.ownerReferencesEnforcement."
)


class Refuser(NamedTuple):
    title: str
    words: str
    remedy: str


def lacking_right(message: str) -> str | None:
    found = _FOR_LACK_OF_RIGHTS.search(message)
    return f"{found[1]} {found[2]}" if found else None


def refuser_in(message: str) -> Refuser | None:
    if found := BY_WEBHOOK.search(message):
        return Refuser(f"webhook {found[1]}", found[2], _EXEMPT)
    if found := re.search(r'(?s)failed calling webhook "([^"]+)": (.*)', message):
        return Refuser(f"webhook {found[1]}", f"it is down: {found[2]}", "Mend or remove that webhook.")
    if found := BY_POLICY.search(message):
        remedy = _OWN_POLICY if found[1] == PRODUCT else _EXEMPT
        return Refuser(f"ValidatingAdmissionPolicy {found[1]}", found[2], remedy)
    if found := re.search(r"cannot set (an ownerRef|blockOwnerDeletion)[^:]*", message):
        return Refuser("OwnerReferencesPermissionEnforcement", found[0], _OWNER_RIGHTS)
    if found := re.search(r"(?s)violates PodSecurity.*", message):
        return Refuser("Pod Security admission", found[0], "Mend the workload's template.")
    return None
