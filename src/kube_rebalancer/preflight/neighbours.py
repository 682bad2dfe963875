"""Other controllers that move pods. One that a cloud runs out of sight shows only by its objects."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from kube_rebalancer.cluster.client.api import ApiError
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import Allow, Mode, Occasion, PolicySpec
from kube_rebalancer.model.values.words import a_few
from kube_rebalancer.preflight.programs import RUNNERS, Program, active_programs
from kube_rebalancer.preflight.refusals import lacking_right
from kube_rebalancer.preflight.result import Finding, Status, excerpt
from kube_rebalancer.preflight.survey import Survey

T = TypeVar("T")

_NODE_POOL = kinds.Resource("NodePool", "karpenter.sh/v1", "nodepools", False, custom=True)
_AUTOSCALERS_STATUS = "kube-system", "cluster-autoscaler-status"
_DRAINERS = ("kured", "draino", "aws-node-termination-handler", "system-upgrade-controller")
_EVICTING_MODES = ("Auto", "Recreate", "InPlaceOrRecreate")


def controllers(survey: Survey) -> Iterator[Finding]:
    api, spec = survey.api, survey.policy.spec
    unseen: list[str] = []

    def look(read: Callable[[], T]) -> T | None:
        """Each source needs a permission of its own."""
        try:
            return read()
        except ApiError as error:
            if error.status != 403:
                raise
            unseen.append(lacking_right(error.message) or excerpt(error.message))
            return None

    programs = [each for kind in RUNNERS for each in look(partial(active_programs, api, kind)) or ()]
    autoscalers = _places(programs, "cluster-autoscaler")
    if not autoscalers and look(lambda: bool(api.find(kinds.CONFIG_MAP.path(*_AUTOSCALERS_STATUS)))):
        autoscalers = [f"ConfigMap {'/'.join(_AUTOSCALERS_STATUS)}"]
    findings = [
        *_deschedulers(_places(programs, "descheduler")),
        *_karpenter((look(partial(survey.find_custom, _NODE_POOL)) or {}).get("items", []), spec),
        *_cluster_autoscaler(autoscalers, spec),
        *_vertical_autoscalers(look(partial(_evicting_vpas, survey)) or []),
        *_drainers(_places(programs, *_DRAINERS), spec),
    ]
    yield from findings
    if unseen:
        yield Finding(Status.UNKNOWN, f"Some would not show: you may not {a_few(unseen)}.", subjects=unseen)
    elif not findings:
        yield Finding(Status.OK, "Nothing else that moves pods was found.")


def _places(programs: list[Program], *names: str) -> list[str]:
    """Vendors add words to a name, as in koord-descheduler."""
    return sorted(
        {each.place for each in programs if any(f"-{name}-" in f"-{each.image}-" for name in names)}
    )


def _deschedulers(places: list[str]) -> Iterator[Finding]:
    if places:
        message = f"A descheduler runs as {a_few(places)}, and may undo moves."
        yield Finding(
            Status.WARNING, message, "Carry its policy over with `convert`, and turn it off.", places
        )


def _karpenter(pools: list[Json], spec: PolicySpec) -> Iterator[Finding]:
    if not pools:
        return
    packing = [each["metadata"]["name"] for each in pools if _consolidates(each.get("spec", {}))]
    subjects = [f"NodePool {name}" for name in packing]
    what = f"consolidates {a_few(packing)}" if packing else "consolidates no node that has pods"
    if spec.balances and Allow.CONSOLIDATED_NODES not in spec.allow:
        remedy = f"To balance them, {'set consolidationPolicy: WhenEmpty, and ' * bool(packing)}"
        message = f"Karpenter {what}. Its nodes are left out."
        yield Finding(Status.WARNING, message, f"{remedy}allow {Allow.CONSOLIDATED_NODES}.", subjects)
    elif packing and spec.balance.mode == Mode.SPREAD:
        remedy = f"Set consolidationPolicy: WhenEmpty, or do not allow {Allow.CONSOLIDATED_NODES}."
        yield Finding(Status.WARNING, f"Karpenter {what}, and may undo moves.", remedy, subjects)
    else:
        yield Finding(Status.OK, f"Karpenter {what}.", subjects=subjects)


def _consolidates(pool: Json) -> bool:
    """A pool with a fixed number of nodes ignores these settings."""
    disruption = pool.get("disruption", {})
    off = (
        disruption.get("consolidationPolicy") == "WhenEmpty" or disruption.get("consolidateAfter") == "Never"
    )
    return not off and "replicas" not in pool


def _cluster_autoscaler(places: list[str], spec: PolicySpec) -> Iterator[Finding]:
    if places and spec.balance.mode == Mode.PACK:
        yield Finding(
            Status.OK, "cluster-autoscaler can remove the nodes that Pack empties.", subjects=places
        )
    elif places and not spec.balances:
        yield Finding(Status.OK, "cluster-autoscaler runs, and the policy fills no node.", subjects=places)
    elif places:
        message = f"cluster-autoscaler ({a_few(places)}) may drain nodes that have little load."
        remedy = "To let it remove a node before a run fills it, set trigger.settle above its 10m."
        yield Finding(Status.WARNING, message, remedy, places)


def _evicting_vpas(survey: Survey) -> list[str]:
    vpas = survey.snapshot(kinds.VPA).all(kinds.VPA)
    return ["/".join(each.key) for each in vpas if each.spec.update_policy.update_mode in _EVICTING_MODES]


def _vertical_autoscalers(names: list[str]) -> Iterator[Finding]:
    if names:
        message = f"VerticalPodAutoscalers evict pods to resize them: {a_few(names)}."
        remedy = "With updateMode: Initial they resize pods only when these are replaced."
        yield Finding(Status.WARNING, message, remedy, [f"{kinds.VPA.name} {name}" for name in names])


def _drainers(places: list[str], spec: PolicySpec) -> Iterator[Finding]:
    if places and Occasion.EVICTION in spec.evacuate.when:
        message = f"Nodes are drained by {a_few(places)}, which the policy guards against."
        yield Finding(Status.OK, message, subjects=places)
    elif places:
        message = f"Nodes are drained by {a_few(places)}, with no replacement started first."
        remedy = "Set the chart's guard.enabled, and put Eviction in evacuate.when."
        yield Finding(Status.WARNING, message, remedy, places)
