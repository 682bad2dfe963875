"""Finds the namespace of the Lease and the cooldowns.

The Leases themselves are the record. Of all that bear our name, one is in use and the others are retired.
"""

from kube_rebalancer.cluster.client.api import Api, ApiError
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds

DEFAULT = names.DEFAULT_STATE_NAMESPACE
_RETIRED = "retired.v1"
_FOREVER = 2**31 - 1


class StateInDoubt(RebalancerError):
    pass


def state_namespace(api: Api) -> str:
    """Where the Lease in use is. Where there is none yet, the flag decides, or else the default.

    It writes nothing, and raises StateInDoubt rather than guess.
    """
    if api.state_home:
        return api.state_home
    in_use = sorted(name for name, lease in all_leases(api, api.state_flag).items() if not is_retired(lease))
    if len(in_use) > 1:
        raise rivalry(in_use)
    if in_use and api.state_flag not in ("", in_use[0]):
        raise StateInDoubt(
            f"this cluster's Lease is in the namespace {in_use[0]}, not in {api.state_flag}; "
            "leave out --state-namespace, since only an operator moves the Lease"
        )
    return in_use[0] if in_use else api.state_flag or DEFAULT


def all_leases(api: Api, wanted: str) -> dict[str, Json]:
    """By namespace. Whoever may not list them can use the default namespace alone, as in earlier releases."""
    try:
        return _listed(api, "")
    except ApiError as error:
        if error.status != 403:
            raise
        if wanted in ("", DEFAULT):
            lease = api.find(lease_path(DEFAULT))
            if not (lease and is_retired(lease)):
                return {DEFAULT: lease} if lease else {}
        raise StateInDoubt(
            f"a Lease outside {DEFAULT} needs permission to list the leases named {names.LEASE_NAME} "
            "in all namespaces"
        ) from None


def default_lease(api: Api) -> Json | None:
    """By a list, which needs no permission beyond that of `all_leases`."""
    return _listed(api, DEFAULT).get(DEFAULT)


def rivalry(namespaces: list[str]) -> StateInDoubt:
    return StateInDoubt(
        f"there is a Lease {names.LEASE_NAME} in each of the namespaces {', '.join(sorted(namespaces))}; "
        "try again, and if that lasts, stop what holds the wrong one and delete it"
    )


def lease_path(namespace: str) -> str:
    return kinds.LEASE.path(namespace, names.LEASE_NAME)


def holder_of(lease: Json) -> str:
    return str(lease.get("spec", {}).get("holderIdentity", ""))


def is_retired(lease: Json) -> bool:
    return holder_of(lease).startswith(f"{_RETIRED} ")


def retired(lease: Json | None, successor: str = "") -> Json:
    """To an earlier release it is held for ever, and the holder's name is the message that it prints."""
    lease = lease or {"metadata": {"name": names.LEASE_NAME}}
    holder = f"{_RETIRED} (the Lease is now in {successor or 'another namespace'}; use a newer release)"
    return {
        **lease,
        "spec": {**lease.get("spec", {}), "holderIdentity": holder, "leaseDurationSeconds": _FOREVER},
    }


def _listed(api: Api, namespace: str) -> dict[str, Json]:
    # With this selector, RBAC can limit a list to one name.
    found = api.items(kinds.LEASE.path(namespace), fieldSelector=f"metadata.name={names.LEASE_NAME}")
    return {each["metadata"]["namespace"]: each for each in found}
