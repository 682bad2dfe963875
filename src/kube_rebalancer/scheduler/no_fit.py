"""Why a pod fits on no node, and whether another node would help."""

from itertools import chain

import numpy as np

from kube_rebalancer.model import names
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.scheduler import filters
from kube_rebalancer.scheduler.arrays import Mask
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.shape import Shape

_NODE_NAMES = (names.HOSTNAME, "metadata.name")


def explain(ledger: Ledger, shape: Shape, lost: filters.Lost | None = None) -> tuple[str, str]:
    """The cause, and its cure."""
    table, pod = ledger.table, shape.sample
    usable = shape.placement.allowed & ~lost.nodes if lost else shape.placement.allowed
    reach, topology = ledger.volumes.reach(pod), table.topology(names.ZONE)
    zones = [] if reach.all() else [topology.values[e] for e in np.flatnonzero(topology.present(reach)[:-1])]
    where = f" in the zone {' or '.join(zones)}" if zones else ""
    if not (usable & reach).any():
        if _has_local_volume(ledger, pod):
            return "its volume is on its node", "Keep a replica elsewhere, or use a volume that is not local."
        if zones and lost and not (reach & ~lost.nodes).any() and lost.is_zone:
            return f"its volume is{where}", "Keep a replica in another zone, or use a regional volume."
        if zones:
            return f"its volume is{where}, which has no node left for it", f"Add a node{where}."
    summary = filters.summary(ledger, shape, lost)
    room = usable & reach & ~filters.refused_by([filters.shortages(ledger, shape)], ledger)
    if not usable.any():
        return summary, "Add a node that it may run on, or loosen its node selector and node affinity."
    if not room.any():
        return summary, f"Add a node{where}, or make room."
    if not (room & ~filters.refused_by(filters.spread_stages(ledger, shape, lost=lost), ledger)).any():
        return summary, "Give its topology spread constraint whenUnsatisfiable: ScheduleAnyway."
    return summary, f"Add a node{where}, or make its pod affinity and anti-affinity preferred."


def fits_a_new_node(ledger: Ledger, shape: Shape, like: int) -> bool:
    """An empty one like that node, or like another that it may run on."""
    needs_company = any(e.required and e.attracts and e.key == names.HOSTNAME for e in shape.incoming_terms)
    if needs_company or is_tied_to_its_node(ledger, shape.sample) or filters.rejection(ledger, shape):
        return False
    models: Mask = shape.placement.tolerated | (np.arange(ledger.table.size) == like)
    models &= shape.placement.matched & ledger.volumes.reach(shape.sample)
    for resource, size in shape.held.items():
        models &= size <= ledger.table.allocatable(resource)
    rules = chain(
        filters.spread_stages(ledger, shape, except_by=names.HOSTNAME),
        filters.affinity_stages(ledger, shape, except_by=names.HOSTNAME),
    )
    return bool((models & ~filters.refused_by(rules, ledger)).any())


def may_preempt(ledger: Ledger, shape: Shape) -> bool:
    spec, nodes = shape.sample.spec, shape.placement.allowed.nonzero()[0].tolist()
    return spec.preemption_policy != "Never" and any(
        pod.spec.priority < spec.priority for node in nodes for pod in ledger.pods_on[node].values()
    )


def is_tied_to_its_node(ledger: Ledger, pod: Pod) -> bool:
    affinity = pod.spec.node_affinity
    terms = affinity.required.node_selector_terms if affinity and affinity.required else ()
    naming = [
        any(
            e.operator == "In" and e.key in _NODE_NAMES for e in (*term.match_expressions, *term.match_fields)
        )
        for term in terms
    ]
    is_named = names.HOSTNAME in pod.spec.node_selector or (bool(naming) and all(naming))
    return is_named or _has_local_volume(ledger, pod)


def _has_local_volume(ledger: Ledger, pod: Pod) -> bool:
    """Each driver has keys of its own, for zones as for nodes."""
    required = (each.spec.node_affinity.required for each in ledger.volumes.volumes(pod))
    terms = (term for each in required if each for term in each.node_selector_terms)
    keys = (each.key for term in terms for each in (*term.match_expressions, *term.match_fields))
    return any(key.endswith(("name", "node")) for key in keys)
