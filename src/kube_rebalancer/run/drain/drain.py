"""A whole drain: recover, move pods for as long as that is asked for and possible, and recover again."""

import math
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import datetime

from kube_rebalancer.cluster.api import Api
from kube_rebalancer.cluster.feed import Feed
from kube_rebalancer.model import kinds
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import Limits, Strategy
from kube_rebalancer.model.words import counted
from kube_rebalancer.moves.move import Site
from kube_rebalancer.moves.steering import Steering
from kube_rebalancer.planning.drain.terms import Terms
from kube_rebalancer.planning.plan import Skipped, describe_skipped
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.run.drain.demand import Demand
from kube_rebalancer.run.drain.mirror import Mirror
from kube_rebalancer.run.drain.result import DrainResult
from kube_rebalancer.run.drain.starter import Starter
from kube_rebalancer.run.drain.traffic import DrainTraffic
from kube_rebalancer.run.leftovers import tally, with_leftovers
from kube_rebalancer.run.observer import Observer
from kube_rebalancer.run.result import Ending, Stop
from kube_rebalancer.run.run import clean_up

_BUSY_TICK_SECONDS, _IDLE_TICK_SECONDS = 0.02, 0.25
# ReplicaSets, claims and quotas are not watched.
_SNAPSHOT_SECONDS = 60
_UNATTENDED_PATIENCE_SECONDS = 15
_TERMINATING = Refusal(
    Reason.NOT_REACHED, "it is still terminating", True, "Wait, or look at its finalizers."
)
_NOT_REACHED = Refusal(Reason.NOT_REACHED, "the drain ended before it had gone", True, "Drain again.")


@dataclass(kw_only=True)
class Drain:
    api: Api
    """Guarded by the Lease."""
    demand: Demand
    interrupt: threading.Event
    observer: Observer = field(default_factory=Observer)
    steering: Steering | None = None
    grace_period: int | None = None
    timeout: float = math.inf
    _left: list[tuple[Pod, Terms]] = field(default_factory=list, init=False)
    _seen: dict[str, Pod] = field(default_factory=dict, init=False)
    _mirrors: list[Mirror] = field(default_factory=list, init=False)
    """The last is current. An earlier one is kept for the moves that it started."""
    _waits: list[str] = field(default_factory=list, init=False)

    def execute(self) -> DrainResult:
        started, traffic = self.api.clock.now(), DrainTraffic(self.api.clock, self.observer)
        starter = Starter(self.demand, traffic, self.steering)
        clean_up(self.api)
        with ExitStack() as closing:
            closing.callback(self._close_mirrors, keeping=[])
            stop = Stop(Ending.ERROR, "the drain failed")
            try:
                stop = self._work(traffic, starter)
            except RebalancerError as error:
                if not self._mirrors:
                    raise
                stop = Stop(Ending.ERROR, str(error))
            finally:
                traffic.land(stop.message)
                self._report([])
            with suppress(RebalancerError):
                clean_up(self.api)
                traffic.left_behind.clear()
            return self._result(started, stop, traffic, starter)

    def _work(self, traffic: DrainTraffic, starter: Starter) -> Stop:
        clock = self.api.clock
        deadline, active_at = clock.monotonic() + self.timeout, clock.monotonic()
        while not self.interrupt.is_set():
            began, binding = clock.monotonic(), traffic.is_binding
            for result in traffic.collect():
                starter.note(result)
            mirror = self._look(traffic, starter)
            traffic.cancel_all_but({pod.uid for pod, _ in self._left if pod.active})
            waiting = [
                each for each in self._left if starter.is_waiting(each[0]) and each[0].uid not in traffic.pods
            ]
            going = [
                pod
                for pod, _ in self._left
                if not starter.is_waiting(pod) and pod.uid not in starter.given_up
            ]
            if not (traffic or waiting or going):
                return self._ending(starter)
            if traffic.left_behind:
                return Stop(Ending.ERROR, "a move could not be undone")
            if began > deadline:
                return Stop(Ending.INCOMPLETE, "the timeout was reached")
            stop = self.observer.should_stop()
            if stop and not traffic:
                return stop
            if waiting and not (stop or binding or mirror.feed.blind):
                at_rest = not traffic and not self._are_old_pods_going(mirror)
                binding = starter.start(self._site(mirror), mirror, waiting, at_rest=at_rest)
            if traffic or binding:
                active_at = clock.monotonic()
            elif not self.demand.patient and began - active_at > _UNATTENDED_PATIENCE_SECONDS:
                return self._ending(starter)
            hindered = ((pod, starter.hindrances.get(pod.uid)) for pod, _ in waiting)
            self._report(
                [*traffic.waits(), *(f"{'/'.join(pod.key)}: {why.message}" for pod, why in hindered if why)]
            )
            rest = _BUSY_TICK_SECONDS if binding else max(_IDLE_TICK_SECONDS, clock.monotonic() - began)
            clock.wait(self.interrupt, rest)
        return Stop(Ending.INTERRUPTED, "the process was asked to stop")

    def _look(self, traffic: DrainTraffic, starter: Starter) -> Mirror:
        if self._is_stale(starter):
            self._mirrors.append(Mirror(self.api))
        mirror = self._mirrors[-1]
        self._close_mirrors(keeping=[mirror.feed, *(site.feed for site in traffic.sites)])
        mirror.feed.check_alive()
        mirror.sync()
        if mirror.outdated:
            mirror.rebuild()
        self._left = [
            each for each in self.demand.pods(mirror.snapshot) if each[0].node in mirror.ledger.table.index
        ]
        starter.follow(self._left)
        self._seen |= {pod.uid: pod for pod, _ in self._left}
        return mirror

    def _is_stale(self, starter: Starter) -> bool:
        if not self._mirrors or self._mirrors[-1].feed.met_odd_object:
            return True
        old = self.api.clock.monotonic() - self._mirrors[-1].read_at > _SNAPSHOT_SECONDS
        return old and any(starter.is_waiting(pod) for pod, _ in self._left)

    def _close_mirrors(self, *, keeping: list[Feed]) -> None:
        for mirror in [each for each in self._mirrors if each.feed not in keeping]:
            self._mirrors.remove(mirror)
            mirror.__exit__()

    def _are_old_pods_going(self, mirror: Mirror) -> bool:
        """One that outstays its grace period, as on a dead node, is not worth waiting for."""
        now, latest = self.api.clock.now(), map(mirror.feed.latest, self._seen.values())
        return any(pod and pod.deleted and pod.deleted > now for pod in latest)

    def _site(self, mirror: Mirror) -> Site:
        return Site(
            api=self.api,
            feed=mirror.feed,
            limits=Limits(),
            interrupt=self.interrupt,
            draining=True,
            grace_period=self.grace_period,
        )

    def _report(self, waits: list[str]) -> None:
        if waits != self._waits:
            self._waits = waits
            self.observer.waiting(waits)

    def _ending(self, starter: Starter) -> Stop:
        if not (staying := self._remaining(starter)):
            return Stop(Ending.COMPLETED, "every pod that was to go has gone")
        return Stop(Ending.INCOMPLETE, f"{counted(len(staying), 'pod')} could not go{tally(staying)}")

    def _remaining(self, starter: Starter) -> list[Skipped]:
        reasons = starter.hindrances | starter.given_up
        remaining = [
            describe_skipped(pod, _TERMINATING if pod.deleted else reasons.get(pod.uid, _NOT_REACHED))
            for pod, _ in self._left
        ]
        nodes = self.demand.nodes or {pod.node for pod in self._seen.values()}
        for each in self._mirrors[-1].snapshot.unreadable:
            if each.node in nodes:
                why = f"it cannot be read: {each.error}"
                remaining.append(Skipped(each.namespace, each.name, each.node, Reason.UNPREDICTABLE, why))
        return remaining

    def _result(self, started: datetime, stop: Stop, traffic: DrainTraffic, starter: Starter) -> DrainResult:
        mirror = self._mirrors[-1]
        mirror.sync()
        self._left = [(latest, terms) for pod, terms in self._left if (latest := mirror.feed.latest(pod))]
        nodes = sorted(self.demand.nodes or {pod.node for pod in self._seen.values()})
        evicted = (self._seen[each.uid] for each in traffic.results if each.strategy == Strategy.EVICT)
        owners = {pod.owner.uid for pod in evicted if pod.owner and pod.ready}
        successors = (pod for owner in owners for pod in mirror.feed.owned_by(owner))
        unready = sorted("/".join(pod.key) for pod in successors if pod.active and not pod.ready)
        return DrainResult(
            start_time=started.replace(microsecond=0),
            end_time=self.api.clock.now().replace(microsecond=0),
            nodes=nodes,
            result=stop.ending,
            message=with_leftovers(stop, [], unready, traffic.left_behind).message,
            moves=traffic.results,
            remaining=self._remaining(starter),
            cordoned=[
                name
                for name in nodes
                if (node := mirror.snapshot.get(kinds.NODE, "", name)) and node.spec.unschedulable
            ],
            unready=unready,
            in_flight=traffic.left_behind,
        )
