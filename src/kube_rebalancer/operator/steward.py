"""Looks after one policy: decides when to preview and when to run, and keeps its status true."""

import logging
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from kube_rebalancer.cluster.api import Api, Json
from kube_rebalancer.cluster.cooldown_store import load_cooldowns
from kube_rebalancer.cluster.lease import LeaseLost
from kube_rebalancer.cluster.reader import read_view
from kube_rebalancer.model import names
from kube_rebalancer.model.errors import InputError, RebalancerError
from kube_rebalancer.model.node import Node
from kube_rebalancer.model.policy import NodeEvent, Policy, parse_policy
from kube_rebalancer.moves.steering import Switchboard
from kube_rebalancer.operator.memory import return_free_memory
from kube_rebalancer.operator.metrics import Metrics
from kube_rebalancer.operator.node_log import NodeLog
from kube_rebalancer.operator.schedule import RETRY, Progress, Schedule, Waiting
from kube_rebalancer.operator.status import Status
from kube_rebalancer.operator.supervision import Supervision
from kube_rebalancer.planning.plan import Plan, State
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.pools import exclusion, owner_among
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.verdict import counted, verdict
from kube_rebalancer.run.policies import older_live_policies
from kube_rebalancer.run.result import Ending, RunResult
from kube_rebalancer.run.run import Run

logger = logging.getLogger(__name__)

# A preview lists every pod, so previews may take at most a tenth of the time.
_REST_PER_PREVIEW_SECOND = 10
_REST_AFTER = (Ending.MOVE_LIMIT, Ending.TOO_MANY_FAILURES, Ending.SCHEDULER_DISAGREES)


@dataclass(frozen=True, kw_only=True)
class Services:
    api: Api
    nodes: NodeLog
    metrics: Metrics
    interrupt: threading.Event
    switchboard: Switchboard | None


class Steward:
    def __init__(self, services: Services, stored: Json) -> None:
        self.name: str = stored["metadata"]["name"]
        self._services = services
        self._status = Status(services.api, stored)
        self._policy: Policy | None = None
        self._older: tuple[Policy, ...] = ()
        self._error = ""
        self._plan_is_stale = True
        self._has_read_cluster = False
        self._next_preview = 0.0
        due_since = self._status.fields.get("dueSince")
        self._schedule = Schedule(_now(), datetime.fromisoformat(due_since) if due_since else None)
        is_new = self._status.fields.get("observedGeneration") != stored["metadata"]["generation"]
        self._schedule.make_due("PolicyChanged" if is_new else "LeaseAcquired", _now())
        services.metrics.add_policy(self.name)

    @property
    def in_error(self) -> bool:
        return bool(self._error)

    def update(self, stored: Json, everyone: list[Json]) -> None:
        previous, fields = self._policy, self._status.fields
        if (
            fields.setdefault("observedGeneration", stored["metadata"]["generation"])
            != stored["metadata"]["generation"]
        ):
            fields["observedGeneration"] = stored["metadata"]["generation"]
            self._make_due("PolicyChanged", at_once=True)
        try:
            self._policy = policy = parse_policy(stored)
        except InputError as error:
            self._policy, self._error = None, str(error)
            return
        older = older_live_policies(policy, everyone)
        claims = [[(each.name, each.spec) for each in group] for group in (older, self._older)]
        if previous and (policy.dry_run != previous.dry_run or claims[0] != claims[1]):
            self._make_due("PolicyChanged", at_once=True)
        self._older, self._error = older, self._error if previous else ""

    def note(self, event: NodeEvent, node: Node) -> None:
        policy = self._policy
        if policy and event in policy.spec.trigger.events and not exclusion(node, policy.spec, self._older):
            self._make_due(event)

    def tend(self) -> bool:
        """Does whatever is next for this policy. True if that was a run, after which all else is stale."""
        ran = False
        if policy := self._policy:
            try:
                ran = self._act(policy)
            except LeaseLost:
                raise
            except RebalancerError as error:
                logger.error("Policy %s: %s", self.name, error)
                self._error, self._plan_is_stale = str(error), False
                self._schedule.stay_due(_now())
                self._status.announce("Error", self._error, warning=True)
        self._report()
        if self._has_read_cluster:
            self._has_read_cluster = False
            return_free_memory()
        return ran

    def _make_due(self, cause: str, *, at_once: bool = False) -> None:
        self._schedule.make_due(cause, _now())
        self._plan_is_stale = True
        if at_once:
            self._next_preview = 0

    def _act(self, policy: Policy) -> bool:
        schedule, now = self._schedule, _now()
        if policy.suspended:
            return False
        request = policy.metadata.annotations.get(names.RUN)
        requested = request is not None and request != self._status.fields.get("lastHandledRun")
        if requested and not (self._error and schedule.retry_at and now < schedule.retry_at):
            self._make_due("Requested", at_once=True)
        else:
            requested = False
        if schedule.interval_elapsed(policy.spec.trigger, now) and (policy.dry_run or not schedule.due_since):
            self._make_due("Interval")
        runs = not policy.dry_run and (requested or not self._waiting(policy))
        if runs:
            if not self._run(policy, requested=requested):
                return True
        elif self._preview_is_wanted(policy, now):
            self._preview(policy)
        if requested:
            self._status.fields["lastHandledRun"] = request
        return runs

    def _preview_is_wanted(self, policy: Policy, now: datetime) -> bool:
        retry_at = self._schedule.retry_at
        retry = policy.dry_run and retry_at is not None and now >= retry_at
        return (self._plan_is_stale or retry) and time.monotonic() >= self._next_preview

    def _waiting(self, policy: Policy) -> Waiting | None:
        if policy.suspended:
            return Waiting(Progress.SUSPENDED, "the policy is suspended")
        if policy.dry_run:
            return Waiting(Progress.DRY_RUN, f"remove the annotation {names.DRY_RUN} to let the run go ahead")
        calm = self._services.nodes.calm(policy.spec.node_selector.compile())
        return self._schedule.waiting(policy.spec.trigger, calm, _now())

    def _preview(self, policy: Policy) -> None:
        started = time.monotonic()
        plan = self._plan(policy)
        self._next_preview = time.monotonic() + _REST_PER_PREVIEW_SECOND * (time.monotonic() - started)
        self._show(plan)
        if policy.dry_run:
            self._status.announce("Preview", verdict(plan))
            self._schedule.last_attempt, self._schedule.retry_at = _now(), None
            if plan.more_later:
                self._schedule.back_off(_now())

    def _plan(self, policy: Policy) -> Plan:
        services = self._services
        view = read_view(services.api)
        situation = Situation(
            now=view.taken_at,
            cooldowns=load_cooldowns(services.api),
            steering=services.switchboard is not None,
            older_policies=self._older,
        )
        with services.metrics.planning.time():
            return make_plan(view.snapshot, policy.spec, situation)

    def _run(self, policy: Policy, *, requested: bool) -> bool:
        """False if it was interrupted, and so is left to our successor."""
        services, schedule = self._services, self._schedule
        self._status.set_progress(Progress.RUNNING, f"started by {schedule.cause}")
        self._publish()
        run = Run(
            api=services.api,
            spec=policy.spec,
            trigger=schedule.cause,
            interrupt=services.interrupt,
            observer=Supervision(services.api, policy, self._status, services.metrics, requested=requested),
            older_policies=self._older,
            ignore_cooldowns=requested,
            switchboard=services.switchboard,
        )
        try:
            result, remaining = run.execute()
        finally:
            services.metrics.in_flight.clear()
        if remaining:
            self._show(remaining)
        if result.moves or result.trigger != RETRY:
            self._record(result)
        if result.result == Ending.ERROR:
            self._error = result.message
        if result.result == Ending.COMPLETED and remaining and remaining.state != State.FIXABLE:
            schedule.done(_now())
        else:
            # A limit means little if the next run follows at once.
            schedule.stay_due(
                _now(), rest=policy.spec.limits.cooldown if result.result in _REST_AFTER else timedelta()
            )
        return result.result != Ending.INTERRUPTED

    def _show(self, plan: Plan) -> None:
        self._plan_is_stale, self._error, self._has_read_cluster = False, "", True
        self._status.set_plan(plan)
        self._services.metrics.set_plan(self.name, plan)

    def _record(self, result: RunResult) -> None:
        metrics = self._services.metrics
        self._status.add_run(result)
        metrics.runs.labels(self.name, result.result).inc()
        if result.succeeded:
            metrics.last_success.labels(self.name).set_to_current_time()
        logger.info("Policy %s: %s", self.name, result.summary())
        self._status.announce(f"Run{result.result}", result.summary(), warning=not result.succeeded)

    def _report(self) -> None:
        if self._policy is None:
            self._status.set_progress(Progress.IDLE, "the policy is not valid")
            self._status.announce("InvalidPolicy", self._error, warning=True)
        else:
            self._status.set_progress(*(self._waiting(self._policy) or (Progress.RUNNING, "about to start")))
        self._publish()

    def _publish(self) -> None:
        policy, status, metrics = self._policy, self._status, self._services.metrics
        if self._error:
            status.set_condition("Ready", False, "Error" if policy else "InvalidPolicy", self._error)
        elif policy and (overlap := self._overlap(policy)):
            status.set_condition("Ready", True, "Overlapping", overlap)
        else:
            status.set_condition("Ready", True, "Valid", "the policy is in force")
        due_since = self._schedule.due_since
        status.set_due(due_since)
        live = policy and not (policy.suspended or policy.dry_run)
        metrics.due_since.labels(self.name).set(due_since.timestamp() if due_since and live else 0)
        metrics.ready.labels(self.name).set(not self._error)
        status.write()

    def _overlap(self, policy: Policy) -> str | None:
        nodes = self._services.nodes.nodes(policy.spec.node_selector.compile()) if self._older else []
        owners = [owner.name for node in nodes if (owner := owner_among(self._older, node.metadata.labels))]
        if not owners:
            return None
        older = ", ".join(sorted(set(owners)))
        return f"leaves {counted(len(owners), 'selected node')} to the older policy {older}"


def _now() -> datetime:
    return datetime.now(UTC)
