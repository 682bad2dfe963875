"""Which policy applies, and which others have a prior claim on its pods."""

from collections.abc import Iterable
from contextlib import suppress

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import Mode, Policy, parse_policy
from kube_rebalancer.run.result import Ending, Stop

_CLAIMING = ("nodeSelector", "namespaceSelector", "podSelector", "balance")


def seniority(policy: Policy) -> tuple[bool, str, str]:
    created = policy.metadata.creation_timestamp
    return created is None, str(created), policy.name


def balancing(stored: Iterable[Json]) -> list[Json]:
    """Goes by the mode alone, so that a mistake elsewhere gives a policy that only guards no claim."""
    return [each for each in stored if not _has_mode_none(each)]


def _has_mode_none(stored: Json) -> bool:
    match stored:
        case {"spec": {"balance": {"mode": Mode.NONE}}}:
            return True
    return False


def other_live_policies(policy: Policy, stored: Iterable[Json]) -> tuple[Policy, ...]:
    """A suspended or invalid policy keeps its pods: neither is an invitation to another to move them."""
    rivals = balancing(stored) if policy.spec.balances else []
    others = (claim for each in rivals if (claim := _claim(each)) and claim.name != policy.name)
    live = (each for each in others if not each.dry_run and not each.metadata.deletion_timestamp)
    return tuple(sorted(live, key=seniority))


def older_than(policy: Policy, others: Iterable[Policy]) -> tuple[Policy, ...]:
    return tuple(each for each in others if seniority(each) < seniority(policy))


def older_live_policies(policy: Policy, stored: Iterable[Json]) -> tuple[Policy, ...]:
    return older_than(policy, other_live_policies(policy, stored))


def _claim(stored: Json) -> Policy | None:
    """As much of it as can be read. What cannot be read narrows nothing."""
    spec = stored.get("spec") or {}
    for count in (4, 3, 1):
        with suppress(InputError):
            fields = {name: spec.get(name) for name in _CLAIMING[:count]}
            return parse_policy({"metadata": stored["metadata"], "spec": fields})
    return None


def stop_if_withdrawn(api: Api, policy: Policy, *, approval: str | None = None) -> Stop | None:
    """Reads a stored policy afresh: a switch that stops moves must work even while a watch is down."""
    stored = api.find_by_list(kinds.POLICY.path(), policy.name)
    try:
        latest = parse_policy(stored) if stored else None
    except InputError:
        latest = None
    if latest and latest.suspended:
        return Stop(Ending.SUSPENDED, "the policy was suspended")
    if latest and approval is not None and latest.approval != approval:
        return Stop(Ending.DRY_RUN, "the approval was withdrawn")
    if latest and latest.dry_run and approval is None:
        return Stop(Ending.DRY_RUN, "the policy was put in dry-run")
    ours = policy.metadata
    if not latest or (latest.metadata.uid, latest.metadata.generation) != (ours.uid, ours.generation):
        return Stop(Ending.POLICY_CHANGED, "the policy was changed or deleted")
    return None
