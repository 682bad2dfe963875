"""What a reader of the plan should know, and settings that do nothing."""

import difflib
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from kube_rebalancer.model import kinds, names
from kube_rebalancer.model.errors import quoted
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import Allow, PolicySpec
from kube_rebalancer.model.quantity import CPU, MEMORY, PODS
from kube_rebalancer.model.selectors import selects
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.planning.search import Search
from kube_rebalancer.scheduler.ledger import Ledger

_MOST_OF_A_KIND = 5
_ALLOWED_BY_ANNOTATION = [each.value for each in Allow if each != Allow.CONSOLIDATED_NODES]


def plan_notes(search: Search, staying: list[tuple[Pod, Refusal]]) -> list[str]:
    ledger, spec = search.ledger, search.spec
    return [
        *accounting_notes(ledger),
        *_resources_not_offered(search),
        *_pools_not_selected(search, staying),
        *_some(_full_nodes(search)),
        *_some(_idle_policy_values(ledger, spec)),
        *_some(_idle_annotations(ledger)),
    ]


def accounting_notes(ledger: Ledger) -> list[str]:
    snapshot = ledger.snapshot
    unreadable = sorted(f"{each.title} cannot be read: {each.error}." for each in snapshot.unreadable)
    notes = [*snapshot.notes, *_some(unreadable)]
    requests = (ledger.shape(pod).requests for pod in ledger.pods.values())
    if unsized := sum(CPU not in each and MEMORY not in each for each in requests):
        counted = f"{unsized} of {len(ledger.pods)} pods request no CPU or memory, and so count as no load"
        notes.append(f"{counted}: every figure is of requests, not of usage.")
    return notes


def _some(notes: Iterable[str]) -> list[str]:
    found = list(notes)
    rest = len(found) - _MOST_OF_A_KIND
    return found if rest <= 1 else [*found[:_MOST_OF_A_KIND], f"There are {rest} more like these."]


def _resources_not_offered(search: Search) -> Iterator[str]:
    for resource in search.judge.loads.resources if search.pools.pools else ():
        if not search.ledger.table.allocatable(resource)[search.pools.pooled].any():
            yield f"No node in any pool offers {resource}, so it is not balanced."


def _pools_not_selected(search: Search, staying: list[tuple[Pod, Refusal]]) -> Iterator[str]:
    ledger, leaving = search.ledger, [pod for pod, why in staying if why.reason == Reason.WOULD_LEAVE_POOL]
    for key in search.spec.balance.pool_by:
        domain = ledger.table.topology(key).domain
        loose = sum(
            bool((domain[ledger.shape(pod).placement.allowed] != domain[ledger.table.index[pod.node]]).any())
            for pod in leaving
        )
        if loose:
            yield (
                f"balance.poolBy names {key}, but {loose} pods do not select nodes by it, so the scheduler "
                "would put their replacements in other pools. Turn on steering."
            )


def _full_nodes(search: Search) -> Iterator[str]:
    table, held = search.ledger.table, search.ledger.staying[PODS]
    limits = table.allocatable(PODS)
    for node in (search.pools.pooled & (limits > 0) & (held >= limits)).nonzero()[0].tolist():
        if PODS not in search.spec.balance.resources:
            yield (
                f"{table.names[node]} is at its limit of {limits[node]} pods; "
                "add pods to balance.resources to even that out."
            )


def _empty_dirs(ledger: Ledger) -> dict[str, set[str]]:
    """Their names, by namespace."""
    found: dict[str, set[str]] = {}
    for namespace, spec in {(pod.namespace, pod.spec) for pod in ledger.pods.values() if pod.spec.volumes}:
        found.setdefault(namespace, set()).update(each.name for each in spec.volumes if each.empty_dir)
    return found


def _unmatched(patterns: Iterable[str], volumes: set[str]) -> list[str]:
    return [pattern for pattern in patterns if not any(fnmatchcase(name, pattern) for name in volumes)]


def _idle_policy_values(ledger: Ledger, spec: PolicySpec) -> Iterator[str]:
    if patterns := spec.protect.disposable_volumes:
        for pattern in _unmatched(patterns, set().union(*_empty_dirs(ledger).values())):
            yield f"{quoted(pattern)} in protect.disposableVolumes matches no emptyDir volume."
    for key in spec.balance.pool_by:
        if not ledger.table.topology(key).values:
            yield f"No node has the label {quoted(key)} of balance.poolBy."
    pods = ledger.pods.values()
    selectors = {
        "nodeSelector matches no node": (
            spec.node_selector,
            (each.metadata.labels for each in ledger.table.nodes),
        ),
        "podSelector matches no pod": (spec.pod_selector, (pod.labels for pod in pods)),
        "namespaceSelector matches no namespace with pods": (
            spec.namespace_selector,
            (ledger.snapshot.namespace_labels(pod.namespace) for pod in pods),
        ),
    }
    for complaint, (selector, labelled) in selectors.items():
        if (compiled := selector.compile()) and not any(selects(compiled, labels) for labels in labelled):
            yield f"The policy's {complaint}."


def _idle_annotations(ledger: Ledger) -> Iterator[str]:
    snapshot, volumes = ledger.snapshot, None
    for kind in (kinds.NAMESPACE, kinds.DEPLOYMENT, kinds.STATEFUL_SET):
        for each in (each for each in snapshot.all(kind) if each.metadata.annotations):
            annotations, title = each.metadata.annotations, f"{kind.name} {'/'.join(filter(None, each.key))}"
            for word in names.words(annotations.get(names.ALLOW)):
                if word not in _ALLOWED_BY_ANNOTATION:
                    close = difflib.get_close_matches(word[:100], _ALLOWED_BY_ANNOTATION, n=1)
                    hint = (
                        f"did you mean {close[0]}?"
                        if close
                        else f"it takes {', '.join(_ALLOWED_BY_ANNOTATION)}."
                    )
                    yield f"{quoted(word)} in {names.ALLOW} on {title} allows nothing; {hint}"
            if patterns := names.words(annotations.get(names.DISPOSABLE_VOLUMES)):
                volumes = _empty_dirs(ledger) if volumes is None else volumes
                namespace = each.metadata.namespace or each.metadata.name
                for pattern in _unmatched(patterns, volumes.get(namespace, set())):
                    place = f"{names.DISPOSABLE_VOLUMES} on {title}"
                    yield f"{quoted(pattern)} in {place} matches no emptyDir volume."
