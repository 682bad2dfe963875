"""Finds the pod or the workload that the user means."""

import difflib
from collections.abc import Iterable
from typing import NamedTuple

from kube_rebalancer.model.errors import InputError, quoted
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.snapshot import Key, Snapshot
from kube_rebalancer.planning.output.plan import WorkloadName
from kube_rebalancer.workloads import catalog

# Of those whose pods are not moved, but may be asked about.
_SHORT_NAMES = {"Pod": "po", "DaemonSet": "ds", "Job": "job"}


class NamedPods(NamedTuple):
    namespace: str
    workload: WorkloadName | None
    """None if one pod was named."""
    pods: list[Pod]


def split_name(text: str) -> tuple[str, str]:
    prefix, _, name = text.partition("/")
    if not (prefix and name):
        word = prefix or name
        raise InputError(
            f"name it as NAMESPACE/POD or KIND/NAME, such as default/{word} or deployment/{word}"
        )
    return prefix, name


def find_named(snapshot: Snapshot, prefix: str, name: str, namespace: str | None) -> NamedPods:
    """Without `namespace`, a pod NAMESPACE/POD comes first, and then KIND/NAME in any one namespace."""
    kind = _kind_called(prefix.lower().partition(".")[0])
    if namespace in (None, prefix) and (pod := snapshot.pods.get((prefix, name))):
        return NamedPods(prefix, None, [pod])
    if kind is None and namespace not in (None, prefix):
        raise InputError(f"{quoted(prefix)} is not a kind such as deployment, statefulset or pod")
    if kind is None:
        raise InputError(
            f"there is no running or Pending pod {prefix}/{name}{_hint(snapshot.pods, prefix, name)}"
        )
    owned = _pods_by_owner(snapshot, kind)
    found = sorted(key for key in owned if key[1] == name and namespace in (None, key[0]))
    if len(found) > 1:
        raise InputError(f"there is a {kind} {name} in {', '.join(key[0] for key in found)}; choose with -n")
    if not found:
        place = f" in {namespace}" if namespace else ""
        raise InputError(f"there is no {kind} {name}{place} with pods{_hint(owned, namespace, name)}")
    return NamedPods(
        found[0][0], None if kind == kinds.POD.name else WorkloadName(kind, name), owned[found[0]]
    )


def check_namespaces(snapshot: Snapshot, wanted: Iterable[str]) -> None:
    known = {each.metadata.name for each in snapshot.all(kinds.NAMESPACE)} | {key[0] for key in snapshot.pods}
    for name in sorted(set(wanted) - known):
        close = difflib.get_close_matches(name, sorted(known), n=1)
        raise InputError(
            f"there is no namespace {quoted(name)}" + (f"; did you mean {close[0]}?" if close else "")
        )


def _kind_called(word: str) -> str | None:
    short_names = [*((each.api.name, each.short_name) for each in catalog.KINDS), *_SHORT_NAMES.items()]
    for kind, short in short_names:
        if word and word in (kind.lower(), f"{kind.lower()}s", short):
            return kind
    return None


def _pods_by_owner(snapshot: Snapshot, kind: str) -> dict[Key, list[Pod]]:
    owned: dict[Key, list[Pod]] = {}
    between = {each.pod_owner.name: each.pod_owner for each in catalog.KINDS if each.pod_owner != each.api}
    for key, pod in sorted(snapshot.pods.items()):
        lineage = {kinds.POD.name: pod.name}
        if pod.owner and pod.active:
            lineage[pod.owner.kind] = pod.owner.name
            through = between.get(pod.owner.kind)
            parent = snapshot.get(through, pod.namespace, pod.owner.name) if through else None
            if parent and (above := parent.metadata.controller):
                lineage[above.kind] = above.name
        if kind in lineage:
            owned.setdefault((key[0], lineage[kind]), []).append(pod)
    return owned


def _hint(keys: Iterable[Key], namespace: str | None, name: str) -> str:
    known = sorted("/".join(key) for key in keys if namespace in (None, key[0]) or key[1] == name)
    namesakes = [each for each in known if each.endswith(f"/{name}")]
    close = namesakes or difflib.get_close_matches(f"{namespace or ''}/{name}", known, n=1)
    return f"; did you mean {close[0]}?" if close else ""
