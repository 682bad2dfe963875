"""Changes of policy that could help: what each is called, what it risks, and its patch."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace

from kube_rebalancer.model.policy.spec import MOST_VOLUMES, Allow, EmptyDirs, PolicySpec, Strategy
from kube_rebalancer.model.values.words import a_few
from kube_rebalancer.planning.reasons import Lever, Lift

_NAMES_SHOWN = 2
VOLUMES = (Lever.SCRATCH_VOLUME, Lever.DOUBTFUL_VOLUME, Lever.DATA_VOLUME)
_MOST_MOVES = 100_000
_RISKS = {
    Allow.DOWNTIME: "A workload's only replica is down until its replacement is Ready.",
    Allow.LOCAL_STORAGE: "What any moved pod keeps on its node is lost, data included.",
    Allow.STATEFUL_SETS: "Their pods are evicted, so each is one replica short while it restarts.",
    Allow.DEVICES: "Work on the device is interrupted.",
    Allow.SYSTEM_CRITICAL: "Add-ons on which the cluster depends are restarted.",
    Allow.CONSOLIDATED_NODES: "Karpenter may pack the nodes again.",
    Allow.ROLLOUTS: "It is untested against the real Argo Rollouts controller.",
    Allow.REPLICA_SETS: "Their pods are evicted, so each is one replica short while it restarts.",
}


class PolicyChange(NamedTuple):
    lifts: frozenset[Lift]

    @property
    def steering(self) -> bool:
        return bool(self._values(Lever.STEERING))

    @property
    def loses_data(self) -> bool:
        return bool(self._values(Lever.DATA_VOLUME)) or Allow.LOCAL_STORAGE in self._values(Lever.ALLOW)

    @property
    def is_only_scratch(self) -> bool:
        return all(each.lever in (Lever.SCRATCH_VOLUME, Lever.EMPTY_DIR) for each in self.lifts)

    @property
    def is_in_doubt(self) -> bool:
        return bool(self._values(Lever.DOUBTFUL_VOLUME))

    @property
    def size(self) -> int:
        """How many decisions it asks for. A list of volumes is one."""
        return len({(each.lever, each.lever == Lever.ALLOW and each.value) for each in self.lifts})

    def fits(self, spec: PolicySpec) -> bool:
        return len(self.applied_to(spec).protect.disposable_volumes) <= MOST_VOLUMES

    def applied_to(self, spec: PolicySpec) -> PolicySpec:
        volumes = sorted({each.value for each in self.lifts if each.lever in VOLUMES})
        return replace(
            spec,
            strategy=Strategy.AUTO if self._values(Lever.STRATEGY) else spec.strategy,
            allow=(*spec.allow, *map(Allow, self._values(Lever.ALLOW))),
            balance=replace(spec.balance, spread_replicas=False)
            if self._values(Lever.SPREAD)
            else spec.balance,
            limits=replace(spec.limits, max_moves=min(10 * spec.limits.max_moves, _MOST_MOVES))
            if self._values(Lever.MOVE_LIMIT)
            else spec.limits,
            protect=replace(
                spec.protect,
                empty_dir=EmptyDirs.DATA if self._values(Lever.EMPTY_DIR) else spec.protect.empty_dir,
                disposable_volumes=(*spec.protect.disposable_volumes, *volumes),
            ),
        )

    def patch(self, spec: PolicySpec) -> dict[str, Any]:
        """A merge patch replaces a list, so each list is given whole."""
        return {"spec": _difference(spec, self.applied_to(spec))}

    def summary(self, spec: PolicySpec) -> str:
        text = " and ".join(action for action, _ in self._parts(spec))
        return text[0].upper() + text[1:]

    def risk(self, spec: PolicySpec) -> str:
        return " ".join(risk for _, risk in self._parts(spec))

    def _values(self, lever: Lever) -> list[str]:
        return sorted(each.value for each in self.lifts if each.lever == lever)

    def _parts(self, spec: PolicySpec) -> Iterable[tuple[str, str]]:
        if self.steering:
            yield "turn on steering", "It needs permission to create pods, or a webhook on every new pod."
        if allowed := self._values(Lever.ALLOW):
            yield f"allow {' and '.join(allowed)}", " ".join(_RISKS[Allow(each)] for each in allowed)
        if self._values(Lever.EMPTY_DIR):
            yield "set protect.emptyDir to Data", "What is in /tmp, /run and caches is lost."
        if scratch := self._values(Lever.SCRATCH_VOLUME):
            yield _disposing_of(scratch), "These volumes only look like scratch; check that each may be lost."
        if doubtful := self._values(Lever.DOUBTFUL_VOLUME):
            yield _disposing_of(doubtful), "Nothing shows what these volumes hold; check that it may be lost."
        if precious := self._values(Lever.DATA_VOLUME):
            yield _disposing_of(precious), "These volumes look like data, which would be lost."
        if self._values(Lever.STRATEGY):
            yield "use the strategy Auto", "Pods run twice for a while, or are evicted where they cannot."
        if self._values(Lever.SPREAD):
            yield "turn off balance.spreadReplicas", "Replicas may share a node or zone."
        if self._values(Lever.MOVE_LIMIT):
            yield (
                f"raise limits.maxMoves to {self.applied_to(spec).limits.max_moves}",
                "A run restarts more pods.",
            )


def _disposing_of(volumes: list[str]) -> str:
    return f"list emptyDir {a_few(volumes, _NAMES_SHOWN)} as disposable"


def _difference(old: Any, new: Any) -> Any:
    if not hasattr(new, "__struct_fields__"):
        return (
            [str(each) for each in new]
            if isinstance(new, tuple)
            else str(new)
            if isinstance(new, str)
            else new
        )
    fields = zip(new.__struct_fields__, new.__struct_encode_fields__, strict=True)
    return {
        key: _difference(getattr(old, name), getattr(new, name))
        for name, key in fields
        if getattr(old, name) != getattr(new, name)
    }
