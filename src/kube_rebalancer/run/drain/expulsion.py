"""A drain's eviction of a pod that cannot surge, and the wait for its replacement."""

from msgspec.structs import asdict

from kube_rebalancer.model.duration import format_duration
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.moves.move import Site, evict
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.planning.drain.evacuation import Way
from kube_rebalancer.planning.plan import describe_move
from kube_rebalancer.run.result import MoveResult

# The scheduler's longest back-off is ten seconds.
_SECOND_TRY_SECONDS = 15


class Expulsion:
    def __init__(self, site: Site, way: Way) -> None:
        """Evicts the pod, or raises the refusal."""
        self.departure, self.site, self._way = way.departure, site, way
        self.planned = describe_move(way.move)
        self._pod = pod = way.departure.pod
        self._owner = pod.owner.uid if pod.owner else ""
        self._known = {each.uid for each in site.feed.owned_by(self._owner)}
        evict(site, pod)
        self._old_pod_seen = site.clock.monotonic()
        patience = site.limits.ready_timeout.total_seconds() + pod.spec.termination_grace_period_seconds
        self._deadline = self._old_pod_seen + patience

    @property
    def replacement(self) -> Pod | None:
        owned = self.site.feed.owned_by(self._owner)
        return next((each for each in owned if each.active and each.uid not in self._known), None)

    @property
    def needs_room(self) -> bool:
        return not ((new := self.replacement) and new.node)

    def result(self) -> MoveResult | None:
        """None while its replacement is worth waiting for. One of a workload that was not whole is not."""
        way, new, now = self._way, self.replacement, self.site.clock.monotonic()
        if not (way.move.to and self.departure.whole):
            return self.ending(Outcome.EVICTED, way.trouble.message if way.trouble else "")
        if new and new.ready:
            return self.ending(Outcome.MOVED, "")
        if self.site.feed.latest(self._pod):
            self._old_pod_seen = now
        if new and new.unschedulable and not new.node and now - self._old_pod_seen > _SECOND_TRY_SECONDS:
            return self.ending(Outcome.NOT_SCHEDULED, f"the scheduler found no node for {new.name}")
        if now > self._deadline:
            timeout = format_duration(self.site.limits.ready_timeout)
            return self.ending(Outcome.NOT_READY, f"the replacement was not Ready within {timeout}")
        return None

    def ending(self, outcome: Outcome, message: str) -> MoveResult:
        new = self.replacement
        node, name = (new.node, new.name) if new else ("", "")
        return MoveResult(
            **asdict(self.planned), outcome=outcome, landed_on=node, replacement=name, message=message
        )
