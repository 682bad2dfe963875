"""What the checks share. Each thing is read once, and one that cannot be read spoils only its own checks."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from kube_rebalancer.cluster import permissions
from kube_rebalancer.cluster.client.api import Api, ApiError, has_status
from kube_rebalancer.cluster.lease import location
from kube_rebalancer.cluster.snapshot_reader import is_served, read_view
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import Policy
from kube_rebalancer.model.snapshot import Snapshot

# Twice its duration, since our clock may be ahead of its holder's.
_LEASE_IS_STALE = timedelta(seconds=30)


class DryApi(Api):
    def __init__(self, api: Api) -> None:
        vars(self).update(vars(api))

    def write(
        self, method: str, path: str, body: object, content_type: str = "application/json", **query: str
    ) -> Json:
        # For an eviction too: a webhook is told of a dry run only if it is in the query.
        return super().write(method, path, body, content_type, **query | {"dryRun": "All"})


class Operator(NamedTuple):
    namespace: str
    name: str
    account: str
    ready: int
    steers_directly: bool

    @property
    def user(self) -> str:
        return f"system:serviceaccount:{self.namespace}:{self.account}"


@dataclass(kw_only=True)
class Survey:
    api: Api
    policy: Policy
    policy_title: str
    policy_is_chosen: bool
    """Otherwise it is the defaults."""
    policy_is_stored: bool
    policies: list[Json]
    policies_refused: ApiError | None
    _granted: dict[permissions.Permission, bool] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.api = DryApi(self.api)

    def may(self, permission: permissions.Permission) -> bool:
        if permission not in self._granted:
            self._granted[permission] = permissions.is_granted(self.api, permission)
        return self._granted[permission]

    def snapshot(self, *needed: kinds.Resource) -> Snapshot:
        """It lacks the kinds that could not be read. That is an error for those that are needed."""
        snapshot, errors = self._reading
        for kind in needed:
            if kind.name in errors:
                raise errors[kind.name]
        return snapshot

    def find_custom(self, kind: kinds.Resource, name: str = "") -> Json:
        """Empty if it is not there. Discovery comes first, since a missing CRD can answer 403."""
        return (is_served(self.api, kind) and self.api.find(kind.path(name=name))) or {}

    @cached_property
    def state_namespace(self) -> str:
        """Where that is in doubt, its own check says so, and the others go on."""
        try:
            return location.state_namespace(self.api)
        except (location.StateInDoubt, ApiError):
            return self.api.state_flag or location.DEFAULT

    @cached_property
    def leader(self) -> str:
        """Who holds the Lease and renews it: an operator, or a command for which it may have stood aside."""
        lease = self.api.find(location.lease_path(self.state_namespace)) or {}
        renewed = lease.get("spec", {}).get("renewTime")
        is_live = renewed and self.api.clock.now() - datetime.fromisoformat(renewed) < _LEASE_IS_STALE
        return location.holder_of(lease) if is_live and not location.is_retired(lease) else ""

    @cached_property
    def operator(self) -> Operator | None:
        label = f"app.kubernetes.io/name={names.PRODUCT}"
        for each in self.api.items(kinds.DEPLOYMENT.path(), labelSelector=label):
            pod = each["spec"]["template"]["spec"]
            words = [word for container in pod["containers"] for word in command_line(container)]
            if "operator" in words:
                return Operator(
                    namespace=each["metadata"]["namespace"],
                    name=each["metadata"]["name"],
                    account=pod.get("serviceAccountName", "default"),
                    ready=each["status"].get("readyReplicas", 0),
                    steers_directly="--steering" in words,
                )
        return None

    @cached_property
    def _reading(self) -> tuple[Snapshot, dict[str, ApiError]]:
        whole, errors = Snapshot(self.api.server_version), {}
        for kind in kinds.PLANNING_KINDS:
            try:
                part = read_view(self.api, [kind]).snapshot
            except ApiError as error:
                if has_status(error, 401):
                    raise
                errors[kind.name] = error
                continue
            whole.pods |= part.pods
            whole.unreadable += part.unreadable
            for item in part.all(kind):
                whole.add(kind, item)
        return whole, errors


def command_line(container: Json) -> list[str]:
    return [*container.get("command", ()), *container.get("args", ())]
