"""Searches a pool's plan as a whole, and hands it out as steps for as long as the judge agrees."""

from collections import deque
from collections.abc import Iterator

from kube_rebalancer.planning.judge import Judge
from kube_rebalancer.planning.protections.candidates import Candidate, Movable
from kube_rebalancer.planning.reasons import Purpose
from kube_rebalancer.planning.search.best_plan import steered_plan, unsteered_plan
from kube_rebalancer.planning.search.pool_arrays import PoolArrays
from kube_rebalancer.planning.state.pools import Pool
from kube_rebalancer.planning.steps import Proposal, Step

_MOST_PAIRS = 400_000
"""Of a pod and a node in one pool. Beyond this, the search would take far longer than it could gain."""
_FULL_EFFORT_UP_TO_PODS = 600
_STEPS_ADRIFT = 8
_END_GAME = 16

Script = deque[tuple[Candidate, int]]


class WholePlans:
    def __init__(self, judge: Judge, movable: Movable) -> None:
        self._judge = judge
        self._state = state = judge.state
        self._movable = movable
        pods = {
            pool.key: sum(len(state.ledger.pods_on[node]) for node in pool.nodes.tolist())
            for pool in state.pools.pools
        }
        # With usage it would spend moves on the last point, which is noise.
        exact = not state.loads.usage and any(goal.evens_out for goal in judge.verdicts.goals)
        self._small = {
            pool.key
            for pool in state.pools.pools
            if exact and pods[pool.key] * len(pool.nodes) <= _MOST_PAIRS
        }
        self._effort = min(1, _FULL_EFFORT_UP_TO_PODS / max(sum(pods[key] for key in self._small), 1))

    def covers(self, pool: Pool) -> bool:
        return pool.key in self._small

    def foresees(self, repair: Proposal) -> bool:
        """Whether the pool's arrays would know of this repair, and could time it."""
        state, candidate = self._state, repair.candidate
        pool = state.pools.of(candidate.source)
        return (
            self.covers(pool)
            and pool.mask[state.ledger.table.index[repair.to]]
            and repair.strategy == candidate.mobility.strategies[0]
            and self._judge.is_steered(candidate, repair.strategy) == state.steering
            and not state.penalties.ties_to_others(candidate.shape)
        )

    def steps(self, pool: Pool) -> Iterator[Step]:
        """Each is to be booked before the next is asked for. If one goes astray, the rest is sought anew."""
        for steered in (True, False) if self._state.steering else (False,):
            script: Script = deque()
            while script := self._script(pool, script, steered=steered):
                since = self._state.version
                yield from self._follow(script, pool, steered=steered)
                if not script or self._state.version == since:
                    break

    def _follow(self, script: Script, pool: Pool, *, steered: bool) -> Iterator[Step]:
        adrift = 0
        while step := self._adrift(script) if adrift else self._next_step(script, pool):
            yield step
            landings = [self._state.landing_of(move.candidate.pod) for move in step]
            if adrift or landings != [move.to for move in step]:
                adrift += 1
                # Ties are common, and far from the end it matters little how one fell.
                if steered or None in landings or adrift > _STEPS_ADRIFT or len(script) <= _END_GAME:
                    return

    def _adrift(self, script: Script) -> Step:
        """The script's next pod, wherever it would land, if that helps."""
        candidate = self._still_movable(script[0][0])
        if not isinstance(move := candidate and self._judge.propose(candidate, 0), Proposal):
            return ()
        script.popleft()
        return (move,)

    def _still_movable(self, planned: Candidate) -> Candidate | None:
        pod = self._state.ledger.pods_on[planned.source].get(planned.pod.uid)
        return self._movable.of(pod) if pod else None

    def _script(self, pool: Pool, earlier: Script, *, steered: bool) -> Script:
        movable = (each for node in pool.nodes.tolist() for each in self._movable.on(node))
        pods = [
            each for each in movable if self._judge.is_steered(each, each.mobility.strategies[0]) == steered
        ]
        if not pods:
            return deque()
        arrays, tolerance = (
            PoolArrays(self._judge, pool, pods, self._effort),
            self._state.spec.balance.tolerance_points,
        )
        uids = {each.pod.uid for each, _ in earlier}
        again = [place for place, each in enumerate(arrays.pods) if each.pod.uid in uids]
        moves = steered_plan(arrays, tolerance) if steered else unsteered_plan(arrays, tolerance, again)
        return deque((arrays.pods[pod], int(pool.nodes[to])) for pod, to in moves)

    def _next_step(self, script: Script, pool: Pool) -> Step:
        """Takes off the script the fewest moves that together lower a goal, if they all still hold."""
        state, before, moves = self._state, self._judge.costs(pool), []
        with state.trial():
            for planned, node in script:
                candidate = self._still_movable(planned)
                if not (move := candidate and self._judge.propose_to(candidate, node)):
                    return ()
                moves.append(move)
                state.replace(move.candidate.pod, move.replacement())
                if self._judge.lowers_a_goal(move, pool, before):
                    break
            else:
                return ()
        for _ in moves:
            script.popleft()
        if len(moves) == 1:
            alone = moves[0].purpose == Purpose.EXCHANGE
            return (moves[0]._replace(purpose=Purpose.IMBALANCE),) if alone else (moves[0],)
        *first, last = moves
        served = self._judge.repairs(last)
        exchanged = [each._replace(purpose=Purpose.EXCHANGE) for each in (first if served else moves)]
        return (*exchanged, last) if served else tuple(exchanged)
