"""Checks up front for the permissions that a job needs, so that it cannot fail half-way for want of one."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.watch.cache import watched_kinds
from kube_rebalancer.model import names
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.workloads import catalog

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class Permission(NamedTuple):
    verb: str
    resource: kinds.Resource
    subresource: str = ""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        what = ".".join(filter(None, (self.resource.plural, self.resource.group)))
        what = "/".join(filter(None, (what, self.subresource)))
        return f"{self.verb} {what}" + (f" in {self.namespace}" if self.namespace else "")


TO_NOMINATE = TO_WITHDRAW = Permission("patch", kinds.POD, "status")
TO_CORDON = Permission("patch", kinds.NODE)
TO_CREATE_PODS = Permission("create", kinds.POD)


def _to_keep_state(namespace: str) -> list[Permission]:
    needed = [
        Permission(verb, resource, "", namespace, "" if verb == "create" else name)
        for resource, name in ((kinds.LEASE, names.LEASE_NAME), (kinds.CONFIG_MAP, names.COOLDOWNS_NAME))
        for verb in ("get", "update", "create")
    ]
    return [*needed, Permission("list", kinds.LEASE, name=names.LEASE_NAME)]


def to_run(strategy: Strategy, state_namespace: str = names.DEFAULT_STATE_NAMESPACE) -> list[Permission]:
    """Leaves out custom kinds, which the cluster need not have."""
    return [each for each in _to_move(strategy, state_namespace) if not each.resource.custom]


def _to_move(strategy: Strategy, state_namespace: str) -> list[Permission]:
    owners = dict.fromkeys(kind for each in catalog.KINDS for kind in (each.api, each.pod_owner))
    needed = [
        *(Permission("list", kind) for kind in kinds.PLANNING_KINDS),
        *(Permission("watch", kind) for kind in watched_kinds()),
        *(Permission("get", kind) for kind in (kinds.POD, *owners)),
        *_to_keep_state(state_namespace),
        Permission("create", kinds.POD, "eviction"),
        Permission("create", kinds.EVENT),
    ]
    if strategy != Strategy.EVICT:
        needed.append(Permission("patch", kinds.POD))
    if strategy == Strategy.SCALE_CYCLE:
        needed += [Permission("patch", kind) for kind in catalog.api_kinds(strategy)]
    return needed


def to_operate(state_namespace: str = names.DEFAULT_STATE_NAMESPACE) -> list[Permission]:
    return [
        *(each for each in _to_move(Strategy.SCALE_CYCLE, state_namespace) if not each.resource.optional),
        *(Permission(verb, kinds.POLICY) for verb in ("get", "list", "watch")),
        Permission("patch", kinds.POLICY, "status"),
    ]


def require(api: Api, needed: list[Permission]) -> None:
    with ThreadPoolExecutor(4) as pool:
        granted: Iterable[bool] = pool.map(lambda permission: is_granted(api, permission), needed)
        missing = [
            str(permission) for permission, allowed in zip(needed, granted, strict=True) if not allowed
        ]
    if missing:
        raise RebalancerError(f"missing permission to {', '.join(missing)}")


def is_granted(api: Api, permission: Permission) -> bool:
    attributes = permission._asdict() | {
        "group": permission.resource.group,
        "resource": permission.resource.plural,
    }
    return bool(
        api.write("POST", _REVIEWS, {"spec": {"resourceAttributes": attributes}})["status"]["allowed"]
    )


def may_withdraw(api: Api, snapshot: Snapshot) -> bool:
    """It is asked only where that matters."""
    return not any(each.spec.selector for each in snapshot.all(kinds.SERVICE)) or is_granted(api, TO_WITHDRAW)
