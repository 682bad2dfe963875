"""Counts of the pods that match a selector, by node, kept current as pods come and go."""

from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

from kube_rebalancer.model.base import Labels
from kube_rebalancer.model.kube.selectors import Selector, both, selects

T = TypeVar("T")


class Matcher(NamedTuple):
    namespaces: frozenset[str] | None
    """None stands for every namespace."""
    selector: Selector

    def matches(self, namespace: str, labels: Labels) -> bool:
        return (self.namespaces is None or namespace in self.namespaces) and selects(self.selector, labels)

    def intersect(self, other: "Matcher") -> "Matcher":
        limits = [each for each in (self.namespaces, other.namespaces) if each is not None]
        return Matcher(
            frozenset.intersection(*limits) if limits else None, both(self.selector, other.selector)
        )

    def anchors(self) -> list[list[tuple[str, str]]]:
        """Lists of index keys. Whatever matches has one key from each list."""
        anchors = [[(r.key, value) for value in set(r.values)] for r in self.selector if r.operator == "In"]
        if self.namespaces is not None:
            anchors.append([("", namespace) for namespace in self.namespaces])
        return anchors or [[_EVERYTHING]]


NOBODY = Matcher(frozenset(), ())
_EVERYTHING = ("", "")


def _index_keys(namespace: str, labels: Labels) -> Iterator[tuple[str, str]]:
    yield from labels.items()
    yield "", namespace
    yield _EVERYTHING


class MatcherIndex(Generic[T]):
    """Finds the few matchers, among thousands, that match a pod."""

    def __init__(self) -> None:
        self._buckets: dict[tuple[str, str], list[tuple[Matcher, T]]] = {}

    def add(self, matcher: Matcher, item: T) -> None:
        for key in _rarest(matcher, self._buckets):
            self._buckets.setdefault(key, []).append((matcher, item))

    def matching(self, namespace: str, labels: Labels) -> list[T]:
        return [
            item
            for key in _index_keys(namespace, labels)
            for matcher, item in self._buckets.get(key, ())
            if matcher.matches(namespace, labels)
        ]


def _rarest(matcher: Matcher, buckets: dict[tuple[str, str], list[T]]) -> list[tuple[str, str]]:
    return min(matcher.anchors(), key=lambda keys: sum(len(buckets.get(key, ())) for key in keys))


def adjust(counts: dict[T, int], key: T, change: int) -> None:
    if total := counts.get(key, 0) + change:
        counts[key] = total
    else:
        del counts[key]


class Tally:
    """Pods by node: all that the scheduler sees, and those of them that are not terminating."""

    __slots__ = ("seen", "staying")

    def __init__(self) -> None:
        self.seen: dict[int, int] = {}
        self.staying: dict[int, int] = {}

    def count(self, node: int, change: int, staying: bool) -> None:
        adjust(self.seen, node, change)
        if staying:
            adjust(self.staying, node, change)


class Cohort:
    """Pods with one namespace and one set of labels, which no selector can tell apart."""

    __slots__ = ("labels", "namespace", "tallies")

    def __init__(self, namespace: str, labels: Labels, counted_in: list[Tally]) -> None:
        self.namespace = namespace
        self.labels = labels
        self.tallies = [Tally(), *counted_in]


class Census:
    def __init__(self) -> None:
        self._cohorts: dict[tuple[str, frozenset[tuple[str, str]]], Cohort] = {}
        self._cohorts_by_key: dict[tuple[str, str], list[Cohort]] = {}
        self._tallies: dict[Matcher, Tally] = {}
        self._tally_index: MatcherIndex[Tally] = MatcherIndex()

    def cohort(self, namespace: str, labels: Labels) -> Cohort:
        identity = namespace, frozenset(labels.items())
        cohort = self._cohorts.get(identity)
        if cohort is None:
            cohort = Cohort(namespace, labels, self._tally_index.matching(namespace, labels))
            self._cohorts[identity] = cohort
            for key in _index_keys(namespace, labels):
                self._cohorts_by_key.setdefault(key, []).append(cohort)
        return cohort

    def tally(self, matcher: Matcher) -> Tally:
        tally = self._tallies.get(matcher)
        if tally is None:
            tally = self._tallies[matcher] = Tally()
            self._tally_index.add(matcher, tally)
            for key in _rarest(matcher, self._cohorts_by_key):
                for cohort in self._cohorts_by_key.get(key, ()):
                    if matcher.matches(cohort.namespace, cohort.labels):
                        _join(cohort, tally)
        return tally


def _join(cohort: Cohort, tally: Tally) -> None:
    own = cohort.tallies[0]
    for node, count in own.seen.items():
        adjust(tally.seen, node, count)
    for node, count in own.staying.items():
        adjust(tally.staying, node, count)
    cohort.tallies.append(tally)
