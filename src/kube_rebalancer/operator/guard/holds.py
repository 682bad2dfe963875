"""The evictions that the guard holds back, and for how much longer. No I/O, and the time is passed in."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from kube_rebalancer.model.kube.node import Node
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import Policy

# cluster-autoscaler abandons a node after two minutes, and budgets may need some of that time.
_AUTOSCALER_BEARS = timedelta(seconds=90)
_USUAL_RETRY = timedelta(seconds=5)
_LONGEST_RETRY = timedelta(seconds=20)
# OpenShift pauses for a minute between its attempts.
_DRAINER_HAS_LEFT = timedelta(seconds=90)
_WATCH_MAY_LAG = timedelta(seconds=1)
_LOOK_AGAIN = timedelta(minutes=1)


class Decision(StrEnum):
    """The guard's answers. The names are public; docs/drains.md lists them."""

    HELD = "Held"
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
    announced: Decision | None = None
    awaits_drainer: bool = False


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
        self._lock = threading.Lock()

    def ask(self, pod: Pod, node: Node, policy: Policy, now: datetime) -> tuple[Decision, bool]:
        """For a pod that holding may help. Also says whether that answer is news."""
        with self._lock:
            known = self._holds.get(pod.uid)
            hold = self._holds[pod.uid] = known or _Hold(pod, now)
            retry, hold.asked = min(max(now - hold.asked, _USUAL_RETRY), _LONGEST_RETRY), now
            if policy.dry_run:
                decision = Decision.WOULD_HOLD
            else:
                self.revision += hold.awaits_drainer or hold.announced in (None, Decision.WOULD_HOLD)
                hold.awaits_drainer = False
                decision = hold.released or self._by_the_clock(node, policy, now, retry)
            news, hold.announced = decision != hold.announced, decision
            return decision, news

    def knows(self, pod: Pod) -> bool:
        return pod.uid in self._holds

    def was_just_asked_for(self, pod: Pod, now: datetime) -> bool:
        """So that no pod is evicted for a drainer that has given up. If not, its next request is news."""
        with self._lock:
            if hold := self._holds.get(pod.uid):
                hold.awaits_drainer = now - hold.asked > _USUAL_RETRY
            return bool(hold and not hold.awaits_drainer)

    def release(self, pod: Pod, decision: Decision, now: datetime) -> None:
        with self._lock:
            if hold := self._holds.get(pod.uid):
                hold.released, hold.released_at = decision, now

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
            since = now - _DRAINER_HAS_LEFT
            lately = now - _WATCH_MAY_LAG
            self._drains = {
                node: each
                for node, each in self._drains.items()
                if each.asked > (since if is_draining(node) else lately)
            }
            self._holds = {
                uid: each
                for uid, each in self._holds.items()
                if each.asked > (since if is_there(each.pod) and is_draining(each.pod.node) else lately)
            }
            for each in self._holds.values():
                if (
                    each.released_at
                    and each.released != Decision.SURGE_FAILED
                    and now - each.released_at > _LOOK_AGAIN
                ):
                    each.released = each.released_at = None
                    self.revision += 1

    def _by_the_clock(self, node: Node, policy: Policy, now: datetime, retry: timedelta) -> Decision:
        drain = self._drains.setdefault(node.name, _Drain(now, now, policy.name))
        drain.asked = now
        longest: timedelta = policy.spec.evacuate.max_delay
        if node.drained_by_autoscaler:
            longest = min(longest, _AUTOSCALER_BEARS)
        # A refusal lasts until the drainer asks again.
        return Decision.HELD if now + retry <= drain.since + longest else Decision.EXPIRED
