"""A pod's affinity terms and spread constraints, compiled into values that equal pods share."""

from functools import cached_property, reduce
from typing import NamedTuple

from kube_rebalancer.model import names
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.podspec import PodTerm
from kube_rebalancer.model.kube.selectors import Selector, both, equalities, own_values, selects
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.scheduler.arrays import Mask
from kube_rebalancer.scheduler.census import NOBODY, Matcher, MatcherIndex
from kube_rebalancer.scheduler.nodes import NodeTable, Placement


class Term(NamedTuple):
    attracts: bool
    required: bool
    weight: int
    key: str
    matcher: Matcher
    partner: Matcher
    """Who satisfies it. Required affinity wants one pod that matches all of its terms at once."""
    matches_holder: bool


class Spread(NamedTuple):
    required: bool
    key: str
    max_skew: int
    min_domains: int
    matcher: Matcher
    matches_holder: bool
    needed_keys: tuple[str, ...]
    placement: Placement
    honours_affinity: bool
    honours_taints: bool


Rule = Term | Spread


def binds_placement(rule: Rule) -> bool:
    """Whether a pod's leaving can break the rule, which the scheduler's filters do not guard against."""
    return rule.required and (isinstance(rule, Spread) or rule.attracts)


class RuleCompiler:
    def __init__(self, snapshot: Snapshot, table: NodeTable) -> None:
        self._snapshot = snapshot
        self._table = table
        self._selected_namespaces: dict[Selector, frozenset[str]] = {}
        self._eligible: dict[tuple[object, ...], Mask] = {}

    def terms(self, pod: Pod, *, blind_to_namespace_labels: bool = False) -> tuple[Term, ...]:
        affinity = pod.spec.affinity
        if not affinity:
            return ()
        terms = []
        for attracts, group in ((True, affinity.pod_affinity), (False, affinity.pod_anti_affinity)):
            if not group:
                continue
            matchers = [self._matcher(pod, term, blind_to_namespace_labels) for term in group.required]
            for term, matcher in zip(group.required, matchers, strict=True):
                partner = reduce(Matcher.intersect, matchers) if attracts else matcher
                itself = partner.matches(pod.namespace, pod.labels)
                terms.append(Term(attracts, True, 1, term.topology_key, matcher, partner, itself))
            for each in group.preferred:
                matcher = self._matcher(pod, each.pod_affinity_term, blind_to_namespace_labels)
                key, itself = each.pod_affinity_term.topology_key, matcher.matches(pod.namespace, pod.labels)
                terms.append(Term(attracts, False, each.weight, key, matcher, matcher, itself))
        return tuple(terms)

    def spreads(self, pod: Pod) -> tuple[Spread, ...]:
        constraints = pod.spec.topology_spread_constraints
        spreads = []
        for each in constraints:
            matcher, itself = NOBODY, False
            if each.label_selector is not None:
                selector = both(
                    each.label_selector.compile(), own_values(each.match_label_keys, "In", pod.labels)
                )
                itself = selects(selector, pod.labels)
                # The scheduler counts no pod for an empty selector, although it matches all of them.
                matcher = Matcher(frozenset({pod.namespace}), selector) if selector else NOBODY
            peers = [other for other in constraints if other.when_unsatisfiable == each.when_unsatisfiable]
            spreads.append(
                Spread(
                    required=each.when_unsatisfiable == "DoNotSchedule",
                    key=each.topology_key,
                    max_skew=each.max_skew,
                    min_domains=each.min_domains,
                    matcher=matcher,
                    matches_holder=itself,
                    needed_keys=tuple(other.topology_key for other in peers),
                    placement=self._table.placement(pod.spec),
                    honours_affinity=each.node_affinity_policy == "Honor",
                    honours_taints=each.node_taints_policy == "Honor",
                )
            )
        return tuple(spreads)

    def default_spreads(self, pod: Pod, placement: Placement) -> tuple[Spread, ...]:
        """What the scheduler applies to a pod that has no constraint of its own."""
        selectors = self._services.matching(pod.namespace, pod.labels)
        for kind in (kinds.REPLICA_SET, kinds.STATEFUL_SET):
            if pod.owner and pod.owner.kind == kind.name:
                owner = self._snapshot.get(kind, pod.namespace, pod.owner.name)
                if owner and owner.spec.selector:
                    selectors.append(owner.spec.selector.compile())
        selector = both(*selectors)
        if not selector:
            return ()
        matcher = Matcher(frozenset({pod.namespace}), selector)
        return tuple(
            Spread(False, key, max_skew, 1, matcher, True, (), placement, True, False)
            for key, max_skew in ((names.HOSTNAME, 3), (names.ZONE, 5))
        )

    def eligible(self, spread: Spread) -> Mask:
        """The nodes whose pods and domains a constraint counts."""
        key = spread.needed_keys, spread.placement, spread.honours_affinity, spread.honours_taints
        if key not in self._eligible:
            mask = self._table.all.copy()
            for needed in spread.needed_keys:
                mask &= self._table.topology(needed).labelled
            if spread.honours_affinity:
                mask &= spread.placement.matched
            if spread.honours_taints:
                mask &= spread.placement.tolerated
            self._eligible[key] = mask
        return self._eligible[key]

    def forget_taints(self) -> None:
        self._eligible.clear()

    def _matcher(self, pod: Pod, term: PodTerm, blind_to_namespace_labels: bool) -> Matcher:
        if term.label_selector is None:
            return NOBODY
        selector = both(
            term.label_selector.compile(),
            own_values(term.match_label_keys, "In", pod.labels),
            own_values(term.mismatch_label_keys, "NotIn", pod.labels),
        )
        if term.namespace_selector is None:
            return Matcher(frozenset(term.namespaces or (pod.namespace,)), selector)
        wanted = term.namespace_selector.compile()
        everywhere = selects(wanted, {}) if blind_to_namespace_labels else not wanted
        return Matcher(None if everywhere else self._namespaces(wanted).union(term.namespaces), selector)

    def _namespaces(self, selector: Selector) -> frozenset[str]:
        if selector not in self._selected_namespaces:
            known = {each.metadata.name for each in self._snapshot.all(kinds.NAMESPACE)}
            known.update(namespace for namespace, _ in self._snapshot.pods)
            self._selected_namespaces[selector] = frozenset(
                name for name in known if selects(selector, self._snapshot.namespace_labels(name))
            )
        return self._selected_namespaces[selector]

    @cached_property
    def _services(self) -> MatcherIndex[Selector]:
        index: MatcherIndex[Selector] = MatcherIndex()
        for service in self._snapshot.all(kinds.SERVICE):
            if selector := equalities(service.spec.selector):
                index.add(Matcher(frozenset({service.metadata.namespace}), selector), selector)
        return index
