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
    in_use = sorted(name for name, lease in _visible(api).items() if not is_retired(lease))
    if len(in_use) > 1:
        raise rivalry(in_use)
    if in_use and api.state_flag not in ("", in_use[0]):
        raise StateInDoubt(
            f"this cluster's Lease is in the namespace {in_use[0]}, not in {api.state_flag}; "
            "leave out --state-namespace, since only an operator moves the Lease"
        )
    return in_use[0] if in_use else api.state_flag or DEFAULT


def all_leases(api: Api) -> dict[str, Json]:
    """By namespace. Nobody leads without having seen them all."""
    try:
        # With this selector, RBAC can limit a list to one name.
        found = api.items(kinds.LEASE.path(), fieldSelector=f"metadata.name={names.LEASE_NAME}")
        return {each["metadata"]["namespace"]: each for each in found}
    except ApiError as error:
        if error.status != 403:
            raise
        raise StateInDoubt(
            f"finding the Lease needs permission to list the leases named {names.LEASE_NAME} "
            "in all namespaces"
        ) from None


def _visible(api: Api) -> dict[str, Json]:
    """Whoever may not list Leases can still read the cooldowns in the default namespace, for a plan."""
    try:
        return all_leases(api)
    except StateInDoubt:
        if api.state_flag not in ("", DEFAULT):
            raise
        lease = api.find(lease_path(DEFAULT))
        if lease and is_retired(lease):
            raise
        return {DEFAULT: lease} if lease else {}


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


def retired(lease: Json, successor: str = "") -> Json:
    holder = f"{_RETIRED} (the Lease is now in {successor or 'another namespace'}; use a newer release)"
    return {
        **lease,
        "spec": {**lease.get("spec", {}), "holderIdentity": holder, "leaseDurationSeconds": _FOREVER},
    }
