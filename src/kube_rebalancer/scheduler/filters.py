"""kube-scheduler's filters, in its order and in its words, over all nodes at once."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import msgspec
import numpy as np

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.values.quantity import PODS
from kube_rebalancer.scheduler.arrays import Mask
from kube_rebalancer.scheduler.census import NOBODY
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.shape import Shape
from kube_rebalancer.scheduler.volumes import Stage

_TAINTS_UNNAMED_SINCE = 34
_UNTRIED_NODES_LISTED_SINCE = 32
_UNTRIED = "node(s) didn't satisfy plugin(s) [NodeAffinity]"
_SPREAD = "node(s) didn't match pod topology spread constraints"
_ANY_ADDRESS = "0.0.0.0"


class Lost(NamedTuple):
    """Nodes that have failed, and whose pods are no longer in the books."""

    nodes: Mask
    is_zone: bool
    deleted: bool
    """Until their objects are deleted, a spread constraint counts them as empty domains."""


def feasible(ledger: Ledger, shape: Shape, lost: Lost | None = None) -> Mask:
    """Where it fits under every reading."""
    if shape.readings:
        return reduce(np.logical_and, (feasible(ledger, each, lost) for each in shape.readings))
    if rejection(ledger, shape):
        return ~ledger.table.all
    refused = ~shape.placement.allowed | lost.nodes if lost else ~shape.placement.allowed
    for stage in _pod_stages(ledger, shape, lost=lost):
        for _, nodes in stage:
            refused |= nodes
    for node, reasons in _reasons_with_nominees(ledger, shape):
        refused[node] |= bool(reasons)
    return ~refused


def refused_by(stages: Iterable[Stage], ledger: Ledger) -> Mask:
    return reduce(np.logical_or, (nodes for stage in stages for _, nodes in stage), ~ledger.table.all)


def reasons_by_node(ledger: Ledger, shape: Shape) -> list[list[str]]:
    """For each node, what its first failing plugin says; nothing where the pod fits."""
    if shape.readings:
        by_node = zip(*(reasons_by_node(ledger, each) for each in shape.readings), strict=True)
        return [next(filter(None, said), []) for said in by_node]
    if message := rejection(ledger, shape):
        return [[message] for _ in ledger.table.names]
    reasons: list[list[str]] = [[] for _ in ledger.table.names]
    for reason, nodes in _first_refusals(ledger, shape):
        for node in np.flatnonzero(nodes):
            reasons[node].append(reason)
    for position, crowded in _reasons_with_nominees(ledger, shape):
        reasons[position] = crowded or reasons[position]
    return reasons


def summary(ledger: Ledger, shape: Shape, lost: Lost | None = None) -> str:
    """The scheduler's own line for a pod that it cannot place, without its remarks on preemption."""
    detail = rejection(ledger, shape)
    left = ~lost.nodes if lost else ledger.table.all
    if detail is None:
        counts: Counter[str] = Counter()
        if (ledger.nominees or shape.readings) and not lost:
            counts.update(reason for reasons in reasons_by_node(ledger, shape) for reason in reasons)
        else:
            for reason, nodes in _first_refusals(ledger, shape, lost=lost):
                counts[reason] += int(np.count_nonzero(nodes & left))
        if ledger.minor_version < _UNTRIED_NODES_LISTED_SINCE:
            del counts[_UNTRIED]
        detail = ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items() if count))
    available = (
        f"{np.count_nonzero(feasible(ledger, shape, lost))}/{np.count_nonzero(left)} nodes are available"
    )
    return f"{available}: {detail}." if detail else f"{available}."


def rejection(ledger: Ledger, shape: Shape) -> str | None:
    if shape.placement.named == set():
        return "pod affinity terms conflict"
    return ledger.volumes.rejection(shape.sample) if shape.sample.spec.volumes else None


def _first_refusals(
    ledger: Ledger,
    shape: Shape,
    nominees: Sequence[Pod] = (),
    *,
    with_affinity: bool = True,
    lost: Lost | None = None,
) -> Stage:
    undecided = ledger.table.all
    refusals: Stage = []
    for stage in (
        *_node_stages(ledger, shape),
        *_pod_stages(ledger, shape, nominees, with_affinity=with_affinity, lost=lost),
        [("node(s) didn't match Pod's required features", shape.placement.lacking_features)],
    ):
        refusals += [(reason, nodes & undecided) for reason, nodes in stage]
        for _, nodes in stage:
            undecided = undecided & ~nodes
    return refusals


def _reasons_with_nominees(ledger: Ledger, shape: Shape) -> Iterator[tuple[int, list[str]]]:
    """A node must also pass with the pods nominated to it, unless they matter less than this one."""
    pod = shape.sample
    waiting = [
        other
        for other in ledger.nominees.values()
        if other.spec.priority >= pod.spec.priority and other.key != pod.key
    ]
    # The affinity plugin bows out before nominees are added, if it has found nothing to check by then.
    with_affinity = bool(waiting) and (
        any(term.required for term in shape.incoming_terms)
        or any(nodes.any() for [(_, nodes)] in affinity_stages(ledger, shape))
    )
    for name in sorted({other.nominated for other in waiting}):
        placed = [msgspec.structs.replace(other, node=name) for other in waiting if other.nominated == name]
        node = ledger.table.index[name]
        with ledger.supposing(present=placed):
            refusals = _first_refusals(ledger, shape, placed, with_affinity=with_affinity)
        yield node, [reason for reason, nodes in refusals if nodes[node]]


def _node_stages(ledger: Ledger, shape: Shape) -> Iterator[Stage]:
    placement = shape.placement
    if placement.named is not None:
        others = np.array([name not in placement.named for name in ledger.table.names], np.bool_)
        yield [(_UNTRIED, others)]
    yield [("node(s) were unschedulable", placement.cordoned)]
    for taint, nodes in placement.untolerated:
        which = "(s)" if ledger.minor_version >= _TAINTS_UNNAMED_SINCE else f" {{{taint.key}: {taint.value}}}"
        yield [(f"node(s) had untolerated taint{which}", nodes)]
    yield [("node(s) didn't match Pod's node affinity/selector", ~placement.matched)]


def _pod_stages(
    ledger: Ledger,
    shape: Shape,
    nominees: Sequence[Pod] = (),
    *,
    with_affinity: bool = True,
    lost: Lost | None = None,
) -> Iterator[Stage]:
    if shape.ports:
        yield [("node(s) didn't have free ports for the requested pod ports", _port_clashes(ledger, shape))]
    yield shortages(ledger, shape)
    if shape.sample.spec.volumes:
        yield from ledger.volumes.stages(shape.sample)
    yield from spread_stages(ledger, shape, nominees, lost=lost)
    if with_affinity:
        yield from affinity_stages(ledger, shape)


def shortages(ledger: Ledger, shape: Shape) -> Stage:
    return ledger.memo(("shortages", *shape.held.items()), lambda: _shortages(ledger, shape))


def _shortages(ledger: Ledger, shape: Shape) -> Stage:
    return [
        (
            "Too many pods" if resource == PODS else f"Insufficient {resource}",
            ledger.requested[resource] + size > ledger.table.allocatable(resource),
        )
        for resource, size in shape.held.items()
    ]


def _port_clashes(ledger: Ledger, shape: Shape) -> Mask:
    clashes = ~ledger.table.all
    for wanted in shape.ports:
        for taken, nodes in ledger.ports.items():
            shared = wanted.address == taken.address or _ANY_ADDRESS in (wanted.address, taken.address)
            if shared and (wanted.port, wanted.protocol) == (taken.port, taken.protocol):
                clashes[list(nodes)] = True
    return clashes


def spread_stages(
    ledger: Ledger,
    shape: Shape,
    nominees: Sequence[Pod] = (),
    *,
    lost: Lost | None = None,
    except_by: str = "",
) -> Iterator[Stage]:
    for spread in shape.spreads:
        if not spread.required or spread.key == except_by:
            continue
        topology, eligible = ledger.table.topology(spread.key), ledger.compiler.eligible(spread)
        if lost and (lost.deleted or spread.honours_taints):
            eligible = eligible & ~lost.nodes
        matching = ledger.census.tally(spread.matcher).staying
        if spread.matches_holder and spread.matcher == NOBODY:  # An empty selector counts nominees only.
            matching = Counter(
                ledger.table.index[each.node] for each in nominees if each.namespace == shape.cohort.namespace
            )
        counts = topology.totals(matching, eligible)
        domains = counts[topology.present(eligible)]
        fewest = domains.min() if len(domains) >= max(spread.min_domains, 1) else 0
        yield [(f"{_SPREAD} (missing required label)", ~topology.labelled)]
        yield [(_SPREAD, (counts + spread.matches_holder - fewest > spread.max_skew)[topology.domain])]


def affinity_stages(ledger: Ledger, shape: Shape, *, except_by: str = "") -> Iterator[Stage]:
    table = ledger.table
    if wanted := [term for term in shape.incoming_terms if term.required and term.attracts]:
        partners = ledger.census.tally(wanted[0].partner).seen
        nearby = [table.topology(term.key).neighbours(partners) for term in wanted]
        first_of_group = wanted[0].matches_holder and not any(counts.any() for counts in nearby)
        for term, counts in zip(wanted, nearby, strict=True):
            unmet = ~table.topology(term.key).labelled if first_of_group else counts == 0
            yield [("node(s) didn't match pod affinity rules", unmet)]
    for term in shape.incoming_terms:
        if term.required and not term.attracts and term.key != except_by:
            rivals = table.topology(term.key).neighbours(ledger.census.tally(term.matcher).seen)
            yield [("node(s) didn't match pod anti-affinity rules", rivals > 0)]
    for term, holders in ledger.terms_about(shape.cohort):
        if term.required and not term.attracts and term.key != except_by:
            rivals = table.topology(term.key).neighbours(holders.seen)
            yield [("node(s) didn't satisfy existing pods anti-affinity rules", rivals > 0)]
