"""The evictions that the guard holds back, and for how much longer. No I/O, and the time is passed in."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.node import Node
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import Policy
from kube_rebalancer.model.snapshot import Key

# cluster-autoscaler abandons a node after two minutes, and budgets may need some of that time.
_AUTOSCALER_BEARS = timedelta(seconds=90)
_USUAL_RETRY = timedelta(seconds=5)
# Of a spot node's notice, this much may be gone before the first eviction.
_NOTICE_LAG = timedelta(seconds=10)
# OpenShift pauses for a minute between its attempts.
_DRAINER_HAS_LEFT = timedelta(seconds=90)
# A wave of evictions waits until the last has terminated.
_DRAIN_IS_OVER = timedelta(hours=1)
_RETRY_BY_NAME = timedelta(seconds=30)
_WATCH_MAY_LAG = timedelta(seconds=1)
_LOOK_AGAIN = timedelta(minutes=1)


class Decision(StrEnum):
    """The guard's answers. The names are public; docs/drains.md lists them."""

    HELD = "Held"
    GONE = "Gone"
    WOULD_HOLD = "WouldHold"
    DRY_RUN = "DryRun"
    OWN = "Own"
    NOT_GUARDED = "NotGuarded"
    NOT_DRAINING = "NotDraining"
    NOT_READY = "NotReady"
    CANNOT_SURGE = "CannotSurge"
    NO_FIT = "NoFit"
    SURGE_FAILED = "SurgeFailed"
    EXPIRED = "Expired"


@dataclass
class _Hold:
    pod: Pod
    asked: datetime
    released: Decision | None = None
    released_at: datetime | None = None
    why: str = ""
    announced: Decision | None = None
    awaits_drainer: bool = False
    retry: timedelta = _USUAL_RETRY
    """The longest pause that its drainer has made."""
    until: datetime | None = None


@dataclass
class _Drain:
    since: datetime
    asked: datetime
    policy: str


class Holds:
    """The time counts for a node, so that a drainer that evicts in waves is still delayed only once."""

    def __init__(self) -> None:
        self.revision = 0
        """Rises whenever a pod comes to need a move."""
        self._holds: dict[str, _Hold] = {}
        self._drains: dict[str, _Drain] = {}
        self._by_name: dict[Key, _Hold] = {}
        """Those lately refused. They outlast their pods."""
        self._lock = threading.Lock()

    def ask(self, pod: Pod, node: Node, policy: Policy, now: datetime) -> tuple[Decision, bool]:
        """For a pod that holding may help. Also says whether that answer is news."""
        with self._lock:
            known = self._holds.get(pod.uid)
            hold = self._holds[pod.uid] = known or _Hold(pod, now)
            hold.retry, hold.asked = max(now - hold.asked, hold.retry), now
            if policy.dry_run:
                decision = Decision.WOULD_HOLD
            else:
                self.revision += hold.awaits_drainer or hold.announced in (None, Decision.WOULD_HOLD)
                hold.awaits_drainer = False
                decision = hold.released or self._by_the_clock(hold, node, policy, now)
            if decision == Decision.HELD:
                self._by_name[pod.key] = hold
            news, hold.announced = decision != hold.announced, decision
            return decision, news

    def about_namesake(self, key: Key, pod: Pod | None, now: datetime) -> Decision | None:
        """kubectl asks again by name alone, and would evict a StatefulSet's replacement for a held pod.

        So it is kept waiting while that pod ends, and then told that it is gone.
        """
        with self._lock:
            hold = self._by_name.get(key)
            if not (hold and hold.pod.owner and hold.pod.owner.kind == kinds.STATEFUL_SET.name):
                return None
            if not pod or pod.uid != hold.pod.uid:
                return Decision.GONE
            if pod.active or not hold.until or now + hold.retry > hold.until:
                return None
            hold.asked = now
            return Decision.HELD

    def knows(self, pod: Pod) -> bool:
        return pod.uid in self._holds

    def was_just_asked_for(self, pod: Pod, now: datetime) -> bool:
        """So that no pod is evicted for a drainer that has given up. If not, its next request is news."""
        with self._lock:
            if hold := self._holds.get(pod.uid):
                hold.awaits_drainer = now - hold.asked > _USUAL_RETRY
            return bool(hold and not hold.awaits_drainer)

    def release(self, pod: Pod, decision: Decision, why: str, now: datetime) -> None:
        with self._lock:
            if hold := self._holds.get(pod.uid):
                hold.released, hold.why, hold.released_at = decision, why, now

    def why_released(self, pod: Pod) -> str:
        hold = self._holds.get(pod.uid)
        return hold.why if hold and hold.released else "the drain may be delayed no longer"

    def wanted(self) -> list[Pod]:
        """Those whose time is up are among them: if they are still there, a budget is waiting for a Surge."""
        with self._lock:
            holds = self._holds.values()
            return [each.pod for each in holds if not each.released and each.announced != Decision.WOULD_HOLD]

    def held_since(self, policy: str) -> dict[str, datetime]:
        with self._lock:
            return {node: each.since for node, each in self._drains.items() if each.policy == policy}

    def resume(self, policy: str, held_since: Mapping[str, datetime], now: datetime) -> None:
        """From an earlier leader."""
        with self._lock:
            for node, since in held_since.items():
                self._drains.setdefault(node, _Drain(min(since, now), now, policy))

    def forget(
        self, now: datetime, is_there: Callable[[Pod], bool], is_draining: Callable[[str], bool]
    ) -> None:
        """All that is over. A pod that was let through and is still there is looked at again."""
        with self._lock:
            lately = now - _WATCH_MAY_LAG
            self._drains = {
                node: each
                for node, each in self._drains.items()
                if each.asked > (now - _DRAIN_IS_OVER if is_draining(node) else lately)
            }

            def lasts(hold: _Hold) -> bool:
                """Until its time is up at least, so that a slow drainer does not see its Surge undone."""
                is_wanted = hold.asked > now - _DRAINER_HAS_LEFT or (hold.until or now) > now
                return hold.asked > lately or (
                    is_wanted and is_there(hold.pod) and is_draining(hold.pod.node)
                )

            self._by_name = {key: e for key, e in self._by_name.items() if e.asked > now - _RETRY_BY_NAME}
            self._holds = {uid: each for uid, each in self._holds.items() if lasts(each)}
            for each in self._holds.values():
                if (
                    each.released_at
                    and each.released != Decision.SURGE_FAILED
                    and now - each.released_at > _LOOK_AGAIN
                ):
                    each.released = each.released_at = None
                    self.revision += 1

    def _by_the_clock(self, hold: _Hold, node: Node, policy: Policy, now: datetime) -> Decision:
        drain = self._drains.setdefault(node.name, _Drain(now, now, policy.name))
        drain.asked = now
        limits: list[timedelta] = [policy.spec.evacuate.max_delay]
        if node.drained_by_autoscaler:
            limits.append(_AUTOSCALER_BEARS)
        if (notice := node.notice_seconds) is not None:
            limits.append(
                timedelta(seconds=notice - hold.pod.spec.termination_grace_period_seconds) - _NOTICE_LAG
            )
        hold.until = drain.since + min(limits)
        # A refusal lasts until the drainer asks again.
        return Decision.HELD if now + hold.retry <= hold.until else Decision.EXPIRED
