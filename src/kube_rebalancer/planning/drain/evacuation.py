"""Decides how each pod leaves, where it goes, and in which order."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.names import HOSTNAME
from kube_rebalancer.model.policy.spec import Allow, Load, Mode, NodeAutoscaler, PolicySpec, Strategy
from kube_rebalancer.planning.drain.departures import BY_BUDGETS, Departure, Departures
from kube_rebalancer.planning.drain.replicas import Replicas
from kube_rebalancer.planning.drain.terms import Cause
from kube_rebalancer.planning.judge import Judge, old_pod_at_scheduling
from kube_rebalancer.planning.protections.rules import beyond_model
from kube_rebalancer.planning.protections.strategies import Strategies
from kube_rebalancer.planning.reasons import Purpose, Reason, Refusal
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.planning.state.node_autoscalers import is_autoscaled
from kube_rebalancer.planning.state.pools import NO_POOL
from kube_rebalancer.planning.steps import Proposal, replacement_for
from kube_rebalancer.planning.work_meter import WorkMeter
from kube_rebalancer.scheduler import filters, no_fit
from kube_rebalancer.scheduler.arrays import Ints
from kube_rebalancer.scheduler.landing import Certainty, Forecast, forecast
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.rules import Rule, binds_placement
from kube_rebalancer.scheduler.shape import Shape
from kube_rebalancer.scheduler.volumes import claim_names
from kube_rebalancer.workloads.known_operators import is_primary

_PODS_PROVIDED_FOR = 12
_NODES_TRIED = 5
_MEND_THE_NODE = "Cordon that node, or mend it and add --ignore-cooldowns."


class Difficulty(NamedTuple):
    """Sorts the hardest to place first."""

    options: int
    lightness: float
    key: tuple[str, str]


class Way(NamedTuple):
    """How a pod would leave now."""

    departure: Departure
    move: Proposal
    """Its `to` is empty if no replacement would start."""
    trouble: Refusal | None = None
    """Why that is, if there should be one."""

    @property
    def strands(self) -> bool:
        """Whether its replacement would stay Pending."""
        return bool(self.trouble and self.trouble.reason == Reason.NO_FIT)

    @property
    def is_last_resort(self) -> bool:
        """Whether the drain's other moves could still open a better one."""
        return self.move.strategy == Strategy.EVICT and bool(self.trouble or not self.departure.against_surge)


class Evacuation:
    """The goal *evacuate* alone picks the pods. The goals below it only choose among destinations."""

    def __init__(self, ledger: Ledger, spec: PolicySpec, situation: Situation, replicas: Replicas) -> None:
        # Any node may take a drained pod, also one that the policy does not balance.
        balance = replace(spec.balance, mode=Mode.SPREAD, load=Load.REQUESTS)
        anywhere = PolicySpec(balance=balance, allow=(Allow.CONSOLIDATED_NODES,))
        self.ledger = ledger
        self.state = ClusterState(ledger, anywhere, situation)
        self.strategies = Strategies(ledger.snapshot)
        self.replicas = replicas
        self.departures = Departures(ledger, self.strategies, situation, replicas)
        self._evacuate, *self._lower_goals = Judge(self.state, WorkMeter()).verdicts.goals
        self._options: dict[Shape, tuple[int, int]] = {}
        self._autoscaled: dict[NodeAutoscaler, bool] = {}

    def difficulty(self, departure: Departure) -> Difficulty:
        candidate = departure.candidate
        shape = candidate.mobility.replacement
        is_in_its_own_way = shape.placement.allowed[candidate.source] or self._is_far_reaching(shape)
        is_in_its_own_way = is_in_its_own_way or any(claim_names(candidate.pod))
        with self.ledger.supposing(absent=[candidate.pod] if is_in_its_own_way else ()):
            options = self.options(shape)
        return Difficulty(
            options, -self.state.loads.bulk(candidate.shape, candidate.source), candidate.pod.key
        )

    def options(self, shape: Shape) -> int:
        """On how many nodes it fits."""
        ledger = self.ledger
        key = "options", ledger.demands_of(shape), *shape.held.items()
        return ledger.memo(key, lambda: int(np.count_nonzero(filters.feasible(ledger, shape))))

    def turns(
        self,
        waiting: list[Departure],
        difficulties: Mapping[str, Difficulty],
        *,
        busy: Collection[str],
        awaited: Iterable[Departure] = (),
    ) -> Iterator[tuple[Departure, Way | Refusal]]:
        """The hardest first, but for the workloads that are `busy`, to which the caller may add.

        No pod goes first that would take the room of a harder one, or of a replacement that is `awaited`.
        """

        def is_scarce(each: Departure) -> bool:
            return each.is_replaced and 0 < difficulties[each.pod.uid].options <= len(waiting) + 1

        def turn(each: Departure) -> tuple[bool, Difficulty]:
            """A StatefulSet replaces no pod while an earlier one is not Ready."""
            return each.pod.ready or not each.workload.keeps_pod_names, difficulties[each.pod.uid]

        # A primary goes after the rest of its workload, so that its role moves only once.
        last = {each.workload.key: turn(each) for each in sorted(waiting, key=turn)}
        queue = sorted(
            waiting, key=lambda e: (last[e.workload.key], 1) if is_primary(e.pod) else (turn(e), 0)
        )
        ahead, behind = list(filter(is_scarce, awaited)), deque(filter(is_scarce, queue))
        for departure in queue:
            if scarce := bool(behind and behind[0] is departure):
                behind.popleft()
            if departure.workload.key not in busy:
                way = self.way_out(departure, list(islice(chain(ahead, behind), _PODS_PROVIDED_FOR)))
                if isinstance(way, Refusal) or self._leaves_room(way, ahead[:_PODS_PROVIDED_FOR]):
                    yield departure, way
                    continue
            ahead += [departure] * scarce

    def way_out(self, departure: Departure, others: Collection[Departure] = ()) -> Way | Refusal:
        against, may_evict = departure.against_surge, departure.may_be_evicted
        if departure.kept:
            return departure.kept
        if against and (against.reason in BY_BUDGETS or not may_evict):
            return against  # A budget that refuses an eviction after a Surge refuses one without it.
        way = None if against else self._steered(departure, others) or self._way(departure, Strategy.SURGE)
        if way is None or way.trouble:
            eviction = self._way(departure, Strategy.EVICT)
            if way and way.strands and (eviction.strands or not may_evict) and self.may_await_node(departure):
                return Way(departure, way.move._replace(certainty=Certainty.NEW_NODE))
            way = eviction if may_evict or not way else way
        if way.trouble and (departure.terms.cause == Cause.CORDON or not may_evict):
            return way.trouble._replace(temporary=self.depends_on_others(departure))
        if way.move.strategy == Strategy.EVICT and (refusal := departure.against_eviction):
            why = way.trouble or against
            message = (
                f"{refusal.message}, and {why.message if why else departure.candidate.mobility.against_surge}"
            )
            return refusal._replace(
                message=message, temporary=refusal.temporary or bool(why and why.temporary)
            )
        return self._against_landing(way) or way

    def may_get_node(self, departure: Departure) -> bool:
        """Whether an autoscaler would add one for its replacement, if that were Pending."""
        spec, candidate = departure.terms.policy.spec, departure.candidate
        if (setting := spec.evacuate.node_autoscaler) not in self._autoscaled:
            self._autoscaled[setting] = is_autoscaled(self.ledger.snapshot, spec)
        if departure.against_start or not self._autoscaled[setting]:
            return False
        with self.ledger.supposing(absent=[candidate.pod] if departure.against_surge else []):
            return no_fit.fits_a_new_node(self.ledger, candidate.mobility.replacement, candidate.source)

    def may_await_node(self, departure: Departure) -> bool:
        """Whether a replacement that fits nowhere is started all the same, beside the old pod."""
        return (
            not departure.against_surge
            and self.may_get_node(departure)
            and not no_fit.may_preempt(self.ledger, departure.candidate.mobility.replacement)
        )

    def _against_landing(self, way: Way) -> Refusal | None:
        """An eviction cannot be taken back, so no node that it may land on must be in doubt."""
        table, destinations, move = self.ledger.table, self.state.destinations, way.move
        nodes = [*map(table.index.__getitem__, move.possible)]
        down = [table.names[each] for each in nodes if each in table.not_ready]
        at_stake = move.strategy == Strategy.EVICT and way.departure.is_ready_replica
        if down and (at_stake or (move.strategy == Strategy.SURGE and len(down) == len(nodes))):
            return Refusal(Reason.DESTINATION_FAILED, f"it may land on {down[0]}, which is not Ready", True)
        # The lesser bars go by a guess, which is not enough to keep a pod on a node that must be emptied.
        for node in (each for each in nodes if at_stake and destinations.barred(Strategy.SURGE)[each]):
            message = f"it may land on {table.names[node]}, {destinations.bar_on(node).why}"
            return Refusal(Reason.DESTINATION_FAILED, message, remedy=_MEND_THE_NODE)
        return None

    def depends_on_others(self, departure: Departure) -> bool:
        """Whether it has a rule that another pod's move could come to satisfy."""
        shape = departure.candidate.mobility.replacement
        rules: tuple[Rule, ...] = (*shape.terms, *shape.spreads)
        return any(rule.required for rule in rules)

    def trouble_with(self, departure: Departure, seen: Forecast) -> Refusal | None:
        candidate, names = departure.candidate, self.ledger.table.names
        if departure.workload.template.spec.node_name:
            return Refusal(Reason.WOULD_RETURN, "its template sets nodeName", remedy="Remove nodeName.")
        if departure.against_start:
            return departure.against_start
        if not len(seen.nodes):
            cause, remedy = no_fit.explain(self.ledger, candidate.mobility.replacement)
            return Refusal(Reason.NO_FIT, cause, remedy=remedy)
        effect, objection = self._evacuate.effect(candidate, seen.nodes, 0), self._evacuate.objection
        if effect is not None and objection and effect.max() >= 0:
            landing = (
                f"its replacement may land on {names[seen.nodes[effect.argmax()]]}, {objection.consequence}"
            )
            return Refusal(objection.reason, landing, remedy=objection.remedy)
        return None

    def _way(self, departure: Departure, strategy: Strategy) -> Way:
        candidate, trouble = departure.candidate, None
        move = Proposal(candidate, strategy, Purpose.EVACUATION, "", (), Certainty.EXACT, None)
        if departure.is_replaced:
            with self.ledger.supposing(**old_pod_at_scheduling(candidate, strategy)):
                seen = forecast(self.ledger, candidate.mobility.replacement)
                trouble = self.trouble_with(departure, seen)
            # The scheduler tries again once the old pod has gone.
            if trouble and strategy == Strategy.EVICT and not departure.never_ends:
                with self.ledger.supposing(absent=[candidate.pod]):
                    seen = forecast(self.ledger, candidate.mobility.replacement)
                    trouble = self.trouble_with(departure, seen)
            if not trouble:
                possible = tuple(map(self.ledger.table.names.__getitem__, seen.nodes.tolist()))
                certainty = Certainty.SAMPLED if beyond_model(self.ledger, candidate.pod) else seen.certainty
                move = move._replace(to=possible[0], possible=possible, certainty=certainty)
        return Way(departure, move, trouble)

    def _steered(self, departure: Departure, others: Collection[Departure]) -> Way | None:
        """A hand-over to a ReplicaSet with a replica that is not Ready would make it drop that one."""
        state, candidate = self.state, departure.candidate
        if (
            not (state.steering and departure.whole and departure.workload.steerable)
            or departure.workload.key in state.unsteerable
        ):
            return None
        if state.pools.number_of[candidate.source] == NO_POOL or beyond_model(self.ledger, candidate.pod):
            return None
        fewest, chosen = len(others) + 1, ""
        for node in self._best_nodes(departure)[:_NODES_TRIED].tolist():
            name = self.ledger.table.names[node]
            if (stranded := self._stranded(others, candidate.pod, replacement_for(candidate, name))) < fewest:
                fewest, chosen = stranded, name
            if not fewest:
                break
        move = Proposal(
            candidate, Strategy.SURGE, Purpose.EVACUATION, chosen, (chosen,), Certainty.STEERED, None
        )
        return Way(departure, move) if chosen else None

    def _best_nodes(self, departure: Departure) -> Ints:
        """By the goals in their order, so that they find little to mend afterwards."""
        state, candidate = self.state, departure.candidate
        shape, source = candidate.mobility.replacement, candidate.source
        usable = filters.feasible(self.ledger, shape) & state.pools.of(source).family
        usable &= state.platforms.known_to_run(candidate.shape, source)
        nodes = np.flatnonzero(usable & ~state.destinations.barred(Strategy.SURGE))
        if not len(nodes):
            return nodes
        effects = (goal.effect(candidate, nodes, 0) for goal in self._lower_goals if goal.objection)
        keys = [
            *(each for each in effects if each is not None),
            -state.loads.appeal(state.loads.sizes(shape), source, nodes),
        ]
        return nodes[np.lexsort(keys[::-1])]

    def _leaves_room(self, way: Way, others: Collection[Departure]) -> bool:
        if not (others and way.move.to):
            return True
        stranded = self._stranded(others, way.departure.pod, way.move.replacement())
        return not stranded or stranded <= self._stranded(others, way.departure.pod)

    def _has_more_nodes_than(self, count: int, departure: Departure) -> bool:
        """If so, that many landings cannot strand it. Each closes one node at most, so a count keeps."""
        shape, version = departure.candidate.mobility.replacement, self.state.version
        options, counted_at = self._options.get(shape, (0, version))
        if options - abs(version - counted_at) <= count:
            if self._is_far_reaching(shape):
                return False
            options, counted_at = self.options(shape), version
            self._options[shape] = options, counted_at
        return options - abs(version - counted_at) > count

    def _is_far_reaching(self, shape: Shape) -> bool:
        """Whether a pod on one node can open or close another to it."""
        about = (term for term, _ in self.ledger.terms_about(shape.cohort))
        rules: tuple[Rule, ...] = (*shape.terms, *shape.spreads, *about)
        return any(each.required and (each.key != HOSTNAME or binds_placement(each)) for each in rules)

    def _stranded(self, others: Collection[Departure], gone: Pod, *arrived: Pod) -> int:
        """How many of the others would then find no node."""
        ledger, stranded = self.ledger, 0
        if all(self._has_more_nodes_than(len(others) + len(arrived), each) for each in others):
            return 0
        with ExitStack() as supposed:
            supposed.enter_context(ledger.supposing(present=arrived, absent=[gone]))
            for candidate in (each.candidate for each in others):
                supposed.enter_context(ledger.supposing(absent=[candidate.pod]))
                nodes = forecast(ledger, candidate.mobility.replacement).nodes
                landed = [replacement_for(candidate, ledger.table.names[node]) for node in nodes[:1]]
                supposed.enter_context(ledger.supposing(present=landed))
                stranded += not landed
        return stranded
