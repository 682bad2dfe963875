"""Supplies the moves of a rebalance: those that the search finds, or those of a reviewed plan that hold."""

import logging
import math
from collections.abc import Callable

from kube_rebalancer.cluster.usage.reader import add_usage
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import PolicySpec, Strategy
from kube_rebalancer.model.snapshot import View
from kube_rebalancer.moves.affinity_group import AffinityGroup
from kube_rebalancer.moves.marked_pods import note_marked
from kube_rebalancer.moves.move import BUDGET_LAG_SECONDS, MoveContext
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.destinations import Bar
from kube_rebalancer.planning.step_supply import StepSupply
from kube_rebalancer.planning.steps import Hold, Proposal, Restrictions, Step, Traffic
from kube_rebalancer.run.flight import Flight, move_for
from kube_rebalancer.run.result import Ending, MoveResult, Stop
from kube_rebalancer.run.source import Source
from kube_rebalancer.run.sources.rebalance.node_changes import NodeChanges
from kube_rebalancer.run.sources.rebalance.scorecard import Consent, Scorecard
from kube_rebalancer.run.sources.rebalance.tracker import Tracker
from kube_rebalancer.run.state import RunState
from kube_rebalancer.scheduler.landing import Certainty

logger = logging.getLogger(__name__)

COMPLETED = Stop(Ending.COMPLETED, "no further move would help")


class Rebalance(Source):
    """It starts one move at a time, and the next once that has landed."""

    def __init__(
        self,
        state: RunState,
        spec: PolicySpec,
        situation: Situation,
        supply_for: Callable[[View, frozenset[str]], StepSupply],
        consent: Consent | None,
    ) -> None:
        """`supply_for` takes a view, and the keys of the pools that are to be left alone."""
        self.score = Scorecard(state, spec.limits)
        self.maintenance: dict[str, str] = {}
        """What has begun during the run, by the key of its pool."""
        self._state = state
        self._spec = spec
        self._supply_for = supply_for
        self._older_policies = situation.older_policies
        self._held_pools = situation.held_pools
        self._consent = consent
        self._affinity_group: AffinityGroup | None = None
        self._starting: Flight | None = None

    def read_cluster(self) -> None:
        state = self._state
        if self.outdated:
            logger.info("The cluster changed; reading it again.")
        self.close()
        view, self.feed = state.cache.follow()
        self.outdated = False
        add_usage(state.api, view, self._spec)
        note_marked(state.api, view.snapshot)
        self._held_pools = self._held_pools.union(self.maintenance)
        self._supply = self._supply_for(view, self._held_pools)
        nodes = NodeChanges(view.snapshot.all(kinds.NODE), self._spec, self._older_policies)
        self._with_quota = view.snapshot.by_namespace(kinds.QUOTA).keys()
        self._context = MoveContext(
            api=state.api,
            feed=self.feed,
            limits=self._spec.limits,
            interrupt=state.interrupt,
            unprobed=state.unprobed,
        )
        self._tracker = Tracker(self._supply, self.feed, nodes)
        self._started_before = len(state.started)
        self._bars: dict[str, Bar] = {}
        self._given_up: set[str] = set()
        self._paused_workloads: set[str] = set()
        """Set aside until a slow move has ended."""
        self._exhausted = False
        self._take_up(())

    def catch_up(self) -> Stop | None:
        if self._starting:
            return None  # Its landing is judged by the books as they were when it started.
        state, score = self._state, self.score
        self._tracker.sync()
        self._bars = state.trust.bars(state.slow)
        self._supply.restrict(
            Restrictions(
                pods=frozenset(score.replacements | self._given_up),
                workloads=frozenset(score.finished_workloads | self._paused_workloads),
                nodes=self._bars,
                steering=state.steering_failed,
                unsteerable=dict(state.unsteerable),
            )
        )
        begun = {
            key: how for key, how in self._tracker.nodes.maintenance.items() if key not in self._held_pools
        }
        self.maintenance |= begun
        self.outdated |= bool(begun) or self.feed.met_unreadable
        if begun and {pool.key for pool in self._supply.state.pools.pools} <= self._held_pools.union(begun):
            return score.stop or Stop(Ending.MAINTENANCE, next(iter(begun.values())))
        return score.stop

    def next_move(self) -> Flight | Stop | None:
        if self._starting:
            return None
        state = self._state
        if not self._step:
            self.wind_down()
        if self._exhausted or len(state.flights) >= self._spec.limits.max_concurrent:
            return None
        if not self._step:
            self._take_up(self._supply.next_step() or ())
        if not self._step:
            return self._when_exhausted()
        if self._tracker.nodes.bear_on(self._step[0]):
            self._read_again()
            return None
        if stop := self._ceiling(self._step):
            return stop
        if not (cleared := self._clear(self._step[0])):
            return None
        return Flight(cleared, move_for(self._context, cleared, state.steering))

    def accepts(self, flight: Flight) -> bool:
        return self._supply.accepts(flight.proposal, flight.move.node)

    def note_start(self, flight: Flight) -> None:
        self._starting = flight
        if flight.proposal.affinity_group:
            self._affinity_group = flight.move.affinity_group = self._affinity_group or AffinityGroup(
                flight.proposal.affinity_group
            )
            self._affinity_group.launched += 1

    def note_landing(self, flight: Flight) -> None:
        move = flight.move
        if flight.as_predicted is not None:
            steered = flight.proposal.certainty == Certainty.STEERED
            self.score.note_prediction(held=flight.as_predicted, steered=steered)
        if move.replacement and flight.bound:
            self.score.replacements.add(move.replacement.uid)
            if not (flight.ended and move.reversible):
                self._tracker.book(flight.proposal, move.replacement)
        self._take_up(self._step[1:] if not flight.ended and move.node == self._step[0].to else ())
        # Whatever went wrong may go wrong again, so it is scored before another move starts.
        self._starting = flight if flight.ended else None

    def note_result(self, flight: Flight, result: MoveResult) -> None:
        if result.outcome != Outcome.MOVED:
            self._tracker.reinstate(flight.proposal.candidate.pod)
        self._paused_workloads.clear()
        self._exhausted = False
        if flight is self._starting:
            self._starting = None
        self.score.note_result(flight, result)

    def wind_down(self) -> None:
        if self._affinity_group and self._affinity_group.launched < len(self._affinity_group.pods):
            self._affinity_group.break_up()
        self._affinity_group = None

    def _take_up(self, step: Step) -> None:
        self._step = step
        """What is left of the current one."""
        self._held: tuple[Hold | None, float] = (None, 0.0)
        self._bars_of_step: dict[str, Bar] | None = None

    def _when_exhausted(self) -> Stop | None:
        if self._state.flights:
            self._exhausted = True
        # Only a run that is getting somewhere looks again, or churn could keep it for ever.
        elif self._tracker.nodes.touch_a_pool and len(self._state.started) > self._started_before:
            self._read_again()
        else:
            return COMPLETED
        return None

    def _read_again(self) -> None:
        self.outdated = True
        self.feed.wake()

    def _ceiling(self, step: Step) -> Stop | None:
        most, started = self._spec.limits.max_moves, self._state.started
        if len(started) + len(step) > most:
            return Stop(Ending.MOVE_LIMIT, f"the run reached limits.maxMoves ({most})")
        return self._consent.stop_before(step, started) if self._consent else None

    def _clear(self, proposal: Proposal) -> Proposal | None:
        """It keeps to a move that must wait, so that a run makes the moves that its preview showed."""
        state, now = self._state, self._state.clock.monotonic()
        if self._bars_of_step not in (None, self._bars):
            self._drop_step()  # Its destination may be among them.
            return None
        self._bars_of_step = self._bars
        answer = None if self.feed.blind else self._check(proposal)
        if isinstance(answer, Proposal):
            return answer
        if answer != self._held[0] or (answer == Hold.FOR_OLD_PODS and state.flights):
            self._held = answer, now
        wait_seconds = {
            Hold.FOR_OLD_PODS: self._spec.limits.ready_timeout.total_seconds(),
            Hold.FOR_STATUS: BUDGET_LAG_SECONDS,
            Hold.FOR_FLIGHT: 0 if set(state.flights) <= set(state.slow) else math.inf,
        }
        if answer and now - self._held[1] >= wait_seconds.get(answer, 0):
            self._give_up_on(proposal, answer)
            self._drop_step()
        return None

    def _drop_step(self) -> None:
        self._take_up(())
        self.feed.wake()

    def _check(self, move: Proposal) -> Proposal | Hold:
        """The planner checks it again, and the run adds what only it knows."""
        state = self._state
        lingering, slow_pods = self._tracker.lingering(), {each.move.pod.uid for each in state.slow}
        stalled = [each for each in lingering if each.uid in slow_pods and each.active]
        going = [each for each in lingering if each not in stalled]
        answer = self._supply.recheck(
            move, Traffic([each.proposal for each in state.flights], going, stalled)
        )
        if isinstance(answer, Hold):
            return answer
        if answer.certainty == Certainty.STEERED and not state.is_steerable(answer):
            return Hold.FOR_NEW_STEP
        limited = answer.strategy == Strategy.SURGE and answer.candidate.pod.namespace in self._with_quota
        if limited and state.over_quota(answer):
            return Hold.FOR_OLD_PODS if going else Hold.FOR_FLIGHT if stalled else Hold.FOR_STATUS
        return answer if state.trust.has_room(answer, state.flights) else Hold.FOR_FLIGHT

    def _give_up_on(self, proposal: Proposal, hold: Hold) -> None:
        workload = proposal.candidate.mobility.workload.key
        if hold == Hold.FOR_OLD_PODS:
            for pod in self._tracker.lingering():
                self._tracker.reinstate(pod)
        elif hold == Hold.FOR_FLIGHT:
            self._paused_workloads.add(workload)
        elif hold == Hold.FOR_STATUS:
            self.score.finished_workloads.add(workload)
        elif hold == Hold.FOR_GOOD:
            self._given_up.add(proposal.candidate.pod.uid)
