"""kube-scheduler's default scores, with its rounding. Only feasible nodes' entries mean anything."""

import math

import numpy as np

from kube_rebalancer.model import names
from kube_rebalancer.model.values.quantity import CPU, MEMORY
from kube_rebalancer.scheduler.arrays import Floats, Ints, Mask
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.shape import Shape

_MIB = 2**20
_BEST_EFFORT_UNBALANCED_SINCE = 33
_BALANCE_BY_CHANGE_SINCE = 36
_IMAGE_VOLUMES_SCORED_SINCE = 36
_IMAGE_VOLUMES_RAISE_THE_CEILING_SINCE = 37


def plugin_scores(ledger: Ledger, shape: Shape, feasible: Mask) -> dict[str, Ints | int]:
    """Each plugin's weighted score: one number where it is the same on every node."""
    assumed, real = shape.scored_incoming, (shape.held.get(CPU, 0), shape.held.get(MEMORY, 0))
    return {
        "TaintToleration": 3 * (100 - _share_of_highest(shape.placement.soft_taints, feasible)),
        "NodeAffinity": 2 * _share_of_highest(shape.placement.preference, feasible),
        "PodTopologySpread": 2 * _spread(ledger, shape, feasible),
        "InterPodAffinity": 2 * _affinity(ledger, shape, feasible),
        "NodeResourcesFit": ledger.memo(("least", assumed), lambda: least_allocated(ledger, assumed)),
        "NodeResourcesBalancedAllocation": ledger.memo(
            ("even", real), lambda: _balanced_allocation(ledger, *real)
        ),
        "ImageLocality": _image_locality(ledger, shape),
    }


def load_scores(ledger: Ledger, nodes: Ints, *, used: Floats, wanted: Floats) -> Floats:
    """The sum of the two scores that depend on load, for many imagined states at once.

    The first axis has CPU and memory as the least-allocated score counts them, then as they are requested.
    """
    table, shape = ledger.table, (2, *[1] * (used.ndim - 2), -1)
    offered = np.array([table.allocatable(CPU)[nodes], table.allocatable(MEMORY)[nodes]], float).reshape(
        shape
    )
    divisor, both, after = np.maximum(offered, 1), table.has_cpu_and_memory[nodes], used + wanted
    least = np.floor(np.floor(np.maximum(offered - after[:2], 0) * 100 / divisor).sum(0) / (1 + both))

    def evenness(requested: Floats) -> Floats:
        shares = np.minimum(requested / divisor, 1)
        even: Floats = np.floor((1 - np.abs(shares[0] - shares[1]) / 2 * both) * 100)
        return even

    even = evenness(after[2:])
    if ledger.minor_version >= _BALANCE_BY_CHANGE_SINCE:
        even = 50 + (50 + even - evenness(used[2:])) // 2
    if ledger.minor_version >= _BEST_EFFORT_UNBALANCED_SINCE:
        even = even * wanted[2:].any(0)
    total: Floats = least + even
    return total


def total_scores(ledger: Ledger, shape: Shape, feasible: Mask) -> Ints:
    total = ledger.table.zeros()
    everywhere = 0
    for score in plugin_scores(ledger, shape, feasible).values():
        if isinstance(score, int):
            everywhere += score
        else:
            total += score
    return total + everywhere


def _share_of_highest(raw: Ints | None, feasible: Mask) -> Ints | int:
    if raw is None or not (highest := int(raw[feasible].max())):
        return 0
    return 100 * raw // highest


def _spread(ledger: Ledger, shape: Shape, feasible: Mask) -> Ints | int:
    spreads = shape.scored_spreads
    if not spreads:
        return 0
    table = ledger.table
    scored = feasible
    for key in spreads[0].needed_keys:
        scored = scored & table.topology(key).labelled
    if not (scored_count := int(np.count_nonzero(scored))):
        return 0
    exact = np.zeros(table.size)
    for spread in spreads:
        topology, matching = table.topology(spread.key), ledger.census.tally(spread.matcher).staying
        if spread.key == names.HOSTNAME:
            weight, term = math.log(scored_count + 2), topology.labelled * float(spread.max_skew - 1)
            for node, count in matching.items():
                if topology.labelled[node]:
                    term[node] = count * weight + (spread.max_skew - 1)
            exact += term
        else:
            weight = math.log(np.count_nonzero(topology.present(scored)) + 2)
            by_domain = topology.totals(matching, ledger.compiler.eligible(spread)) * weight
            by_domain += spread.max_skew - 1
            by_domain[-1] = 0
            exact += by_domain.take(topology.domain)
    raw = (exact + 0.5).astype(np.int64)
    among_scored = raw[scored]
    lowest, highest = int(among_scored.min()), int(among_scored.max())
    normalised: Ints = (highest + lowest - raw) * 100 // highest if highest else table.zeros() + 100
    return normalised if scored is feasible else normalised * scored


def _affinity(ledger: Ledger, shape: Shape, feasible: Mask) -> Ints | int:
    own = [(term, ledger.census.tally(term.matcher)) for term in shape.incoming_terms if not term.required]
    others = [
        (term, held) for term, held in ledger.terms_about(shape.cohort) if term.attracts or not term.required
    ]
    if not (own or others):
        return 0
    raw = ledger.table.zeros()
    for term, pods in own + others:
        weight = term.weight if term.attracts else -term.weight
        raw += weight * ledger.table.topology(term.key).neighbours(pods.seen)
    lowest, highest = int(raw[feasible].min()), int(raw[feasible].max())
    return (100 * ((raw - lowest) / (highest - lowest))).astype(np.int64) if highest > lowest else 0


def least_allocated(ledger: Ledger, sizes: tuple[int, int]) -> Ints:
    table = ledger.table
    cpu, memory = (
        np.maximum(table.allocatable(resource) - size - used, 0) * 100 // table.divisor(resource)
        for resource, used, size in zip((CPU, MEMORY), ledger.scored, sizes, strict=True)
    )
    # A node that lacks one of the two is scored on the other alone.
    mean: Ints = (cpu + memory) >> table.has_cpu_and_memory
    return mean


def _balanced_allocation(ledger: Ledger, cpu: int, memory: int) -> Ints | int:
    if not (cpu or memory) and ledger.minor_version >= _BEST_EFFORT_UNBALANCED_SINCE:
        return 0
    with_pod = _evenness(ledger, cpu, memory)
    if ledger.minor_version < _BALANCE_BY_CHANGE_SINCE:
        return with_pod
    return 50 + (50 + with_pod - _evenness(ledger, 0, 0)) // 2


def _evenness(ledger: Ledger, cpu: int, memory: int) -> Ints:
    first, second = (
        np.minimum((ledger.requested[resource] + size) / ledger.table.divisor(resource), 1)
        for resource, size in ((CPU, cpu), (MEMORY, memory))
    )
    deviation: Floats = np.abs(first - second) / 2 * ledger.table.has_cpu_and_memory
    return ((1 - deviation) * 100).astype(np.int64)


def _image_locality(ledger: Ledger, shape: Shape) -> Ints | int:
    table = ledger.table
    if not table.images:
        return 0
    spec = shape.sample.spec
    images = [container.image for container in spec.all_containers]
    counted = len(images)
    if ledger.minor_version >= _IMAGE_VOLUMES_SCORED_SINCE:
        images += [volume.image.reference for volume in spec.volumes if volume.image]
    if ledger.minor_version >= _IMAGE_VOLUMES_RAISE_THE_CEILING_SINCE:
        counted = len(images)
    raw = table.zeros()
    for image in images:
        tagged = image.rfind(":") > image.rfind("/")
        if sizes := table.images.get(image if tagged else f"{image}:latest"):
            raw[list(sizes)] += int(next(iter(sizes.values())) * (len(sizes) / table.size))
    lowest, highest = 23 * _MIB, 1000 * _MIB * max(counted, 1)
    return 100 * (np.clip(raw, lowest, highest) - lowest) // (highest - lowest)
