"""Answers other people's evictions: "not yet" while we can spare the workload, and otherwise "go on"."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple
from urllib.parse import quote

from kube_rebalancer.cluster.client.api import Api, has_status
from kube_rebalancer.cluster.events import post_event
from kube_rebalancer.cluster.lease.lease import Lease
from kube_rebalancer.cluster.watch.cache import ClusterCache
from kube_rebalancer.model import names
from kube_rebalancer.model.decoding import decode_fresh
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.node import Node
from kube_rebalancer.model.kube.pod import Interner, Pod
from kube_rebalancer.model.policy.spec import Occasion, Policy
from kube_rebalancer.model.snapshot import Key, Snapshot
from kube_rebalancer.moves.destination import read_node
from kube_rebalancer.moves.marks import Mark
from kube_rebalancer.operator.guard.holds import Decision, Holds
from kube_rebalancer.operator.guard.reach import Reach
from kube_rebalancer.operator.guard.surge_check import SurgeCheck
from kube_rebalancer.operator.health import Health
from kube_rebalancer.operator.policy.cache import PolicyCache
from kube_rebalancer.operator.policy.status import stored_status
from kube_rebalancer.operator.server.metrics import Metrics
from kube_rebalancer.planning.reasons import Reason
from kube_rebalancer.run.sources.drain.result import LetThrough

logger = logging.getLogger(__name__)

_ROUND_SECONDS = 0.2
_LENT_SECONDS = 6
# Well within the webhook's own two seconds.
_LOOK_SECONDS = 0.5
_EVENTS = {
    Decision.HELD: ("EvictionHeld", "its eviction is held back until it can go unnoticed"),
    Decision.WOULD_HOLD: (
        "EvictionWouldBeHeld",
        "its eviction would be held back, but the policy is in dry-run",
    ),
    Decision.EXPIRED: (
        "EvictionReleased",
        "its eviction is let through, as the drain may be delayed no longer",
    ),
    Decision.SURGE_FAILED: ("EvictionReleased", "its eviction is let through, as its Surge failed"),
}


class _News(NamedTuple):
    pod: Pod
    decision: Decision


class Guard:
    def __init__(
        self,
        lease: Lease,
        cache: ClusterCache,
        policies: PolicyCache,
        metrics: Metrics,
        health: Health,
        *,
        serving: bool,
    ) -> None:
        self.serving = serving
        """Whether /evict is served at all."""
        self.holds = Holds()
        self.surge_check = SurgeCheck(cache, lease.api.clock)
        self.reach = Reach(lease.api)
        self.let_through: deque[tuple[str, datetime, LetThrough]] = deque(maxlen=10_000)
        """Each with the name of its policy and its time, until the status takes it."""
        self._policies = policies
        self.on_demand: Callable[[], None] = lambda: None
        self._lease = lease
        self._api: Api = lease.api
        self._metrics = metrics
        self._health = health
        self._news: deque[_News] = deque(maxlen=10_000)
        self._armed_until = 0.0
        self.has_taken_over = False
        """Until then, what a policy's status says of held evictions is an earlier leader's, and unread."""
        metrics.held_pods.set_function(lambda: len(self.holds.wanted()))

    @property
    def is_in_charge(self) -> bool:
        return self._lease.trusted or self._api.clock.monotonic() < self._armed_until

    def stay_armed(self) -> None:
        """For a few seconds, although the Lease is lent to a `drain` command."""
        self._armed_until = self._api.clock.monotonic() + _LENT_SECONDS

    def answer(self, key: Key, *, dry_run: bool, own: bool) -> Decision:
        if key == self.reach.probe:
            self.reach.calls += 1
            return Decision.DRY_RUN
        with self._metrics.guard_seconds.time():
            try:
                decision = Decision.DRY_RUN if dry_run else Decision.OWN if own else self._decide(key)
            except Exception:
                logger.exception("The guard lets the eviction of %s through, since it failed.", "/".join(key))
                decision = Decision.NOT_GUARDED
        self._metrics.guard_answers.labels(decision).inc()
        return decision

    def keep(self, interrupt: threading.Event) -> None:
        while not self._api.clock.wait(interrupt, _ROUND_SECONDS):
            if not self.is_in_charge:
                self.has_taken_over, self.holds = False, Holds()
            elif not self.has_taken_over:
                self._take_over()
            if self.is_wanted:
                self.surge_check.tend()
            else:
                self.surge_check.forget()
            self._forget_what_is_over()
            self._announce()
        self.has_taken_over = False

    @property
    def is_wanted(self) -> bool:
        return self.serving and self._is_asked_for

    @property
    def _is_asked_for(self) -> bool:
        return self.is_in_charge and self.has_taken_over and bool(self._policies.on(Occasion.EVICTION))

    def _decide(self, key: Key) -> Decision:
        if self.surge_check.trouble or self._health.trouble or not self._is_asked_for:
            return Decision.NOT_GUARDED
        live, now = self.surge_check.live, self._api.clock.now()
        try:
            pod = (live and live.feed.pod(key)) or self._read_pod(key)
            if pod and _is_ours(pod):
                return Decision.OWN
            if not (pod and pod.active):
                return self.holds.about_namesake(key, pod, now) or Decision.NOT_READY
            node = live and live.feed.get(kinds.NODE, ("", pod.node))
            # A drainer's first eviction can overtake the news of its cordon.
            if not (node and node.draining):
                node = read_node(self._api.impatient(_LOOK_SECONDS), pod.node)
        except RebalancerError as error:
            is_gone = has_status(error, 404) and self.holds.about_namesake(key, None, now)
            return is_gone or Decision.NOT_GUARDED
        if not (node and node.draining):
            return self.holds.about_namesake(key, pod, now) or Decision.NOT_DRAINING
        policy = self._policies.for_pod(Occasion.EVICTION, live.snapshot if live else Snapshot(), pod, node)
        if not policy:
            return Decision.NOT_GUARDED
        decision, why = self._hold_if_it_helps(pod, node, policy)
        if decision not in (Decision.HELD, Decision.WOULD_HOLD) and not policy.dry_run:
            self.let_through.append((policy.name, now, LetThrough(*pod.key, pod.node, decision, why)))
        return decision

    def _hold_if_it_helps(self, pod: Pod, node: Node, policy: Policy) -> tuple[Decision, str]:
        """A new leader holds it even before it has read the cluster: its predecessor was drained too."""
        if not (pod.ready or (pod.withdrawn and self.holds.knows(pod))):
            return Decision.NOT_READY, "it is not Ready"
        refusal = None if pod.withdrawn else self.surge_check.why_not_held(pod, policy.spec)
        # Room that there was may come back, as after a node's blink. The drain decides whether to wait.
        if refusal and not (refusal.reason == Reason.NO_FIT and self.holds.knows(pod)):
            return (
                Decision.NO_FIT if refusal.reason == Reason.NO_FIT else Decision.CANNOT_SURGE,
                refusal.message,
            )
        decision, is_news = self.holds.ask(pod, node, policy, self._api.clock.now())
        if is_news:
            self._news.append(_News(pod, decision))
            self.on_demand()
        return decision, self.holds.why_released(pod)

    def _read_pod(self, key: Key) -> Pod:
        raw = self._api.impatient(_LOOK_SECONDS).get_raw(
            kinds.POD.path(*(quote(each, safe="") for each in key))
        )
        return Interner().pod(decode_fresh(raw, kinds.POD.type))

    def _take_over(self) -> None:
        if (stored := self._policies.stored) is None:
            return
        for each in stored:
            self.holds.resume(each["metadata"]["name"], stored_status(each).held_since, self._api.clock.now())
        self.has_taken_over = True
        self.on_demand()

    def _forget_what_is_over(self) -> None:
        if not (live := self.surge_check.live):
            self.holds.forget(self._api.clock.now(), lambda _: False, lambda _: False)
            return

        def is_there(pod: Pod) -> bool:
            return bool((latest := live.feed.latest(pod)) and latest.active)

        def is_draining(name: str) -> bool:
            return bool((node := live.feed.get(kinds.NODE, ("", name))) and node.draining)

        self.holds.forget(self._api.clock.now(), is_there, is_draining)

    def _announce(self) -> None:
        while self._news and self.is_in_charge == self._lease.trusted:  # While it is lent, they wait.
            pod, decision = self._news.popleft()
            if decision in _EVENTS and self._lease.trusted:
                reason, message = _EVENTS[decision]
                logger.info("Pod %s on %s: %s.", "/".join(pod.key), pod.node, message)
                post_event(
                    self._api,
                    kinds.POD,
                    name=pod.name,
                    namespace=pod.namespace,
                    uid=pod.uid,
                    reason=reason,
                    message=message,
                    warning=decision in (Decision.EXPIRED, Decision.SURGE_FAILED),
                )


def _is_ours(pod: Pod) -> bool:
    named = pod.labels.get("app.kubernetes.io/name") == names.PRODUCT
    return pod.mark == Mark.CREATED or (
        named and pod.namespace == os.environ.get("POD_NAMESPACE", pod.namespace)
    )
