"""Warnings about settings that are unknown, misplaced, or match nothing."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator

from kube_rebalancer.model import names
from kube_rebalancer.model.cooldowns import workload_key
from kube_rebalancer.model.errors import quoted
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.selectors import selects
from kube_rebalancer.model.policy.spec import Allow, Occasion, PolicySpec
from kube_rebalancer.planning.protections.disposable_empty_dirs import is_listed, volume_id
from kube_rebalancer.planning.protections.owners import find_workload, workload_of
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.workloads import catalog
from kube_rebalancer.workloads.workload import Workload

_ALLOWED_BY_ANNOTATION = [each.value for each in Allow if each != Allow.CONSOLIDATED_NODES]


def idle_without_balance(spec: PolicySpec) -> Iterator[str]:
    """The API server fills in the defaults, so a setting counts as given only if it differs from them."""
    usual, balance, when = PolicySpec(), spec.balance, spec.evacuate.when
    given = {
        "balance.load": balance.load != usual.balance.load,
        "balance.packPoints": balance.pack_points != usual.balance.pack_points,
        "balance.tolerancePoints": balance.tolerance_points != usual.balance.tolerance_points,
        "usage": spec.usage != usual.usage,
        "makeRoom": spec.make_room,
        "Taint in evacuate.when": Occasion.TAINT in when,
        "recycle": spec.recycle != usual.recycle,
        "trigger": spec.trigger != usual.trigger,
    }
    if idle := [name for name, is_given in given.items() if is_given]:
        yield f"These settings do nothing, as balance.mode is None: {', '.join(idle)}."
    if Occasion.EVICTION not in when and Occasion.CORDON not in when:
        yield "The policy guards nothing either; for that, put Eviction or Cordon in evacuate.when."


def idle_policy_values(ledger: Ledger, spec: PolicySpec) -> Iterator[str]:
    if patterns := spec.protect.disposable_volumes:
        for pattern in _unmatched(ledger, patterns, ledger.pods.values()):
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


def idle_annotations(ledger: Ledger) -> Iterator[str]:
    covered = None
    for kind in (kinds.NAMESPACE, *catalog.api_kinds()):
        for each in (each for each in ledger.snapshot.all(kind) if each.metadata.annotations):
            annotations, title = each.metadata.annotations, f"{kind.name} {'/'.join(filter(None, each.key))}"
            for word in names.words(annotations.get(names.ALLOW)):
                if word not in _ALLOWED_BY_ANNOTATION:
                    yield f"{quoted(word)} in {names.ALLOW} on {title} allows nothing; {_hint(word)}"
            if patterns := names.words(annotations.get(names.DISPOSABLE_VOLUMES)):
                covered = _pods_covered(ledger) if covered is None else covered
                pods = covered.get(workload_key(each.metadata.namespace, kind.name, each.metadata.name))
                for pattern in _unmatched(ledger, patterns, pods) if pods else ():
                    place = f"{names.DISPOSABLE_VOLUMES} on {title}"
                    yield f"{quoted(pattern)} in {place} matches no emptyDir volume."
    yield from _misplaced(ledger)


def _hint(word: str) -> str:
    close = difflib.get_close_matches(word[:100], _ALLOWED_BY_ANNOTATION, n=1)
    return f"did you mean {close[0]}?" if close else f"it takes {', '.join(_ALLOWED_BY_ANNOTATION)}."


def _misplaced(ledger: Ledger) -> Iterator[str]:
    """Other tools read their annotations from the pod template, so ours are easily put there."""
    for annotation in (names.ALLOW, names.DISPOSABLE_VOLUMES):
        for pod in _one_of_each_owner(pod for pod in ledger.pods.values() if annotation in pod.annotations):
            title = "/".join(pod.key)
            yield f"{annotation} does nothing on pod {title}; put it on the workload or namespace."


def _one_of_each_owner(pods: Iterable[Pod]) -> Iterable[Pod]:
    first: dict[tuple[str, str], Pod] = {}
    for pod in pods:
        first.setdefault((pod.namespace, (pod.owner or pod).uid), pod)
    return first.values()


def _pods_covered(ledger: Ledger) -> dict[str, list[Pod]]:
    """Samples of the pods to which an annotation applies, by the key of the object that bears it."""
    covered = defaultdict(list)
    for pod in _one_of_each_owner(ledger.pods.values()):
        covered[workload_key("", kinds.NAMESPACE.name, pod.namespace)].append(pod)
        if isinstance(workload := find_workload(ledger.snapshot, pod), Workload):
            covered[workload.key].append(pod)
    return covered


def _unmatched(ledger: Ledger, patterns: Iterable[str], pods: Iterable[Pod]) -> list[str]:
    samples = {(pod.namespace, (pod.owner or pod).uid, pod.spec): pod for pod in pods if pod.spec.volumes}
    volumes = [
        volume_id(pod.namespace, workload_of(ledger.snapshot, pod).name, each.name)
        for pod in samples.values()
        for each in pod.spec.volumes
        if each.empty_dir
    ]
    return [pattern for pattern in patterns if not any(is_listed(each, [pattern]) for each in volumes)]
