"""Looks after one policy: decides when to preview and when to run, and keeps its status true."""

import logging
import threading
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from kube_rebalancer.cluster.lease.cooldown_store import load_cooldowns
from kube_rebalancer.cluster.lease.lease import LeaseLost
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import InputError, RebalancerError, quoted
from kube_rebalancer.model.kube.node import Node
from kube_rebalancer.model.policy.spec import Occasion, Policy, parse_policy
from kube_rebalancer.model.values.words import counted
from kube_rebalancer.operator.nodes.log import TAINTED, Calm
from kube_rebalancer.operator.policy.overlaps import overlaps
from kube_rebalancer.operator.policy.pending_pods import PendingPods
from kube_rebalancer.operator.policy.run_observer import RunObserver
from kube_rebalancer.operator.policy.schedule import EVERY_POOL, RETRY, Progress, Schedule, Start, Waiting
from kube_rebalancer.operator.policy.status import StatusWriter
from kube_rebalancer.operator.services import Services
from kube_rebalancer.planning.output.plan import Plan, PlannedMove, State, plan_id
from kube_rebalancer.planning.output.summary import verdict
from kube_rebalancer.planning.planner import plan_without_balance
from kube_rebalancer.planning.review.reviewed_steps import ReviewedMoves
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.other_policies import selects_node
from kube_rebalancer.planning.state.pools import exclusion, pool_key
from kube_rebalancer.run.live_plan import FreshPlan, PlanRequest
from kube_rebalancer.run.policies import older_than, other_live_policies
from kube_rebalancer.run.result import Ending, RunResult
from kube_rebalancer.run.run import Run

logger = logging.getLogger(__name__)

# A preview lists every pod, so previews may take at most a tenth of the time.
_REST_PER_PREVIEW_SECOND = 10
_APPROVED = "Approved"
_BALANCES_NOTHING = "the policy balances nothing, as balance.mode is None"
_NOT_IN_DRY_RUN = f"{names.APPROVE} does nothing without {names.DRY_RUN}: the policy runs by itself"
_CRD_OUTDATED = (
    f"{names.APPROVE} does nothing until the RebalancePolicy CRD is upgraded, "
    "since status.lastHandledApproval is what keeps a plan from being carried out twice"
)
_NO_APPROVALS = (_NOT_IN_DRY_RUN, _CRD_OUTDATED)
_REST_AFTER = (Ending.MOVE_LIMIT, Ending.TOO_MANY_FAILURES, Ending.SCHEDULER_DISAGREES)


class PolicyReconciler:
    def __init__(self, services: Services, stored: Json) -> None:
        self.name: str = stored["metadata"]["name"]
        self._services = services
        self._clock = services.api.clock
        self.status = StatusWriter(services.api, stored)
        self._policy: Policy | None = None
        self._older: tuple[Policy, ...] = ()
        self._others: tuple[Policy, ...] = ()
        self.error = ""
        self._plan_is_stale = True
        self._shown_moves: list[PlannedMove] = []
        self._has_moved_pods = False
        self._next_preview = 0.0
        self._known_calm: tuple[int, dict[str, Calm]] | None = None
        self._judging_readiness = threading.Lock()
        self._retired = False
        self._pending = PendingPods(services.api)
        is_new = self.status.fields.observed_generation != stored["metadata"]["generation"]
        self._schedule = Schedule(self._clock.now())
        self._schedule.make_due(
            "PolicyChanged" if is_new else "LeaseAcquired", self.status.fields.due_since or self._clock.now()
        )
        self._schedule.rest_until = None if is_new else self.status.fields.rest_until
        services.metrics.add_policy(self.name)

    def update(self, stored: Json, everyone: list[Json]) -> None:
        previous, fields, self._known_calm = self._policy, self.status.fields, None
        observed, fields.observed_generation = fields.observed_generation, stored["metadata"]["generation"]
        if observed not in (None, fields.observed_generation):
            self._make_due("PolicyChanged", at_once=True)
        try:
            self._policy = policy = parse_policy(stored)
        except InputError as error:
            self._policy, self.error = None, str(error)
            return
        self._others = other_live_policies(policy, everyone)
        older = older_than(policy, self._others)
        claims = [[(each.name, each.spec) for each in group] for group in (older, self._older)]
        if previous and (policy.dry_run != previous.dry_run or claims[0] != claims[1]):
            self._make_due("PolicyChanged", at_once=True)
        self._older, self.error = older, self.error if previous else ""
        if not policy.spec.balances:
            self._schedule.clear()
        self._set_ready()

    def note(self, event: str, node: Node) -> None:
        if not (policy := self._policy) or exclusion(node, policy.spec, self._older):
            return
        if event in policy.spec.trigger.events or (
            event == TAINTED and Occasion.TAINT in policy.spec.evacuate.when
        ):
            self._schedule.make_due(event, self._clock.now(), pool=pool_key(node, policy.spec))
            self._plan_is_stale = True

    def look_again(self, after: "PolicyReconciler") -> None:
        """Another policy's moves change the load on the nodes that we share with it."""
        ours, theirs = self._policy, after._policy
        if ours and ours.spec.balances and theirs and after._has_moved_pods:
            nodes = self._services.nodes.nodes(ours.spec.node_selector.compile())
            if any(selects_node(theirs.spec, node) for node in nodes):
                self._plan_is_stale = True
                if not self._schedule.due:  # A run that is due keeps its cause, and its rest.
                    self._schedule.hasten(RETRY, self._clock.now())

    def health_changed(self) -> None:
        """From any thread."""
        self._set_ready()
        self.status.write_soon()

    def retry_soon(self) -> None:
        if self.error:
            self._schedule.retry_at, self._plan_is_stale, self._next_preview = None, True, 0

    def retire(self) -> None:
        with self._judging_readiness:
            self._retired = True
            self._services.metrics.remove_policy(self.name)

    def stop(self) -> None:
        self.retire()
        self.status.set_stopped()
        self.status.write_soon()

    def tend(self, *, may_act: bool) -> bool:
        """Does whatever is next for this policy. True if that was a run, after which all else is stale."""
        ran = False
        if may_act and (policy := self._policy):
            try:
                ran = self._act(policy)
            except LeaseLost:
                raise
            except RebalancerError as error:
                logger.error("Policy %s: %s", self.name, error)
                self.error, self._plan_is_stale = str(error), False
                self._services.health.in_doubt.set()
                self._schedule.stay_due(self._clock.now())
                self.status.announce("Error", self.error, warning=True)
        self._report()
        return ran

    def _make_due(self, cause: str, *, at_once: bool = False) -> None:
        self._schedule.make_due(cause, self._clock.now())
        self._plan_is_stale = True
        if at_once:
            self._next_preview = 0

    def _act(self, policy: Policy) -> bool:
        schedule, now = self._schedule, self._clock.now()
        if policy.approval is None:
            self.status.fields.last_handled_approval = None
            self.status.drop_condition("Approved")
        if not policy.spec.balances:
            self._stand_by(policy)
            return False
        if policy.suspended:
            return False
        retry_is_pending = bool(self.error and schedule.retry_at and now < schedule.retry_at)
        approval = self._pending_approval(policy)
        may_start = not policy.dry_run or policy.spec.trigger.is_open(now)
        if approval is not None and may_start and not retry_is_pending and self._heed(policy, approval):
            return True
        request = policy.metadata.annotations.get(names.RUN)
        requested = request is not None and request != self.status.fields.last_handled_run
        if requested and not retry_is_pending:
            self._make_due("Requested", at_once=True)
        else:
            requested = False
        is_due = EVERY_POOL in schedule.due and not policy.dry_run
        if schedule.interval_elapsed(policy.spec.interval, now) and not is_due:
            self._make_due("Interval")
        if policy.spec.make_room and self._pending.has_news(policy.spec.protect.min_pod_age):
            schedule.hasten("PodPending", now)
            self._plan_is_stale = True
        decision = Start("Requested") if requested and not policy.dry_run else self._decide(policy)
        if isinstance(decision, Start):
            if not self._run(policy, decision, requested=requested):
                return True
        elif self._preview_is_wanted(policy, now):
            self._preview(policy)
        if requested:
            self.status.fields.last_handled_run = request
        return isinstance(decision, Start)

    def _stand_by(self, policy: Policy) -> None:
        """Requests are answered now, or they would start a run once the mode is changed."""
        fields = self.status.fields
        if self._plan_is_stale:
            self._show(plan_without_balance(policy.spec))
        if self._pending_approval(policy) is not None:
            fields.last_handled_approval = policy.approval
            self._refuse_approval("NotApplicable", _BALANCES_NOTHING)
        fields.last_handled_run = policy.metadata.annotations.get(names.RUN, fields.last_handled_run)

    def _pending_approval(self, policy: Policy) -> str | None:
        return None if policy.approval == self.status.fields.last_handled_approval else policy.approval

    def _heed(self, policy: Policy, approval: str) -> bool:
        """Carries out the approved plan, or says why not. True if there was a run."""
        moves, refusal = None, _NOT_IN_DRY_RUN
        if policy.dry_run:
            # A busy cluster seldom gives the same plan twice, so the shown one will do while it holds.
            is_shown = not self._plan_is_stale and approval == plan_id(self._shown_moves)
            fresh, _, holds, _ = self._plan(policy, self._shown_moves if is_shown else ())
            moves = fresh.moves if approval == fresh.id else self._shown_moves if holds else None
            refusal = f"nothing is moved, as {quoted(approval)} is not the id of the current plan, {fresh.id}"
            if moves is None:
                self._show(fresh)
        if not self.status.record_approval(approval):
            moves, refusal = None, _CRD_OUTDATED
        if moves is None:
            self._refuse_approval("NotApplicable" if refusal in _NO_APPROVALS else "PlanChanged", refusal)
            return False
        accepted = f"carrying out plan {approval}: {counted(len(moves), 'move')}"
        self.status.set_condition("Approved", True, "Accepted", f"plan {approval} was accepted")
        self.status.announce("Approved", accepted)
        self._run(policy, Start(_APPROVED), requested=False, reviewed=ReviewedMoves(moves))
        return True

    def _refuse_approval(self, reason: str, message: str) -> None:
        logger.warning("Policy %s: %s.", self.name, message)
        self.status.set_condition("Approved", False, reason, message)
        self.status.announce("ApprovalRefused", message, warning=True)

    def _preview_is_wanted(self, policy: Policy, now: datetime) -> bool:
        retry_at = self._schedule.retry_at
        retry = policy.dry_run and retry_at is not None and now >= retry_at
        return (self._plan_is_stale or retry) and self._clock.monotonic() >= self._next_preview

    def _decide(self, policy: Policy) -> Start | Waiting:
        if policy.suspended:
            return Waiting(Progress.SUSPENDED, "the policy is suspended")
        if not policy.spec.balances:
            return Waiting(Progress.DRY_RUN if policy.dry_run else Progress.IDLE, _BALANCES_NOTHING)
        is_open = policy.spec.trigger.is_open(self._clock.now())
        if policy.dry_run and self._pending_approval(policy) is not None and not is_open:
            return Waiting(Progress.OUTSIDE_WINDOW, "the approval waits for one of trigger.windows to open")
        if policy.dry_run:
            return Waiting(
                Progress.DRY_RUN,
                f"remove the annotation {names.DRY_RUN} to let the run go ahead, "
                f"or set {names.APPROVE} to status.plan.id",
            )
        if self._schedule.due and self._services.health.trouble:
            return Waiting(Progress.RETRYING, "waiting for access to the cluster")
        if self._schedule.due and self._services.nodes.in_maintain():
            return Waiting(Progress.MAINTENANCE, "a `maintain` is under way, or has to be resumed or aborted")
        calm = self._calm(policy) if self._schedule.due else {}
        return self._schedule.decide(policy.spec.trigger, calm, self._clock.now())

    def _calm(self, policy: Policy) -> dict[str, Calm]:
        """Kept until a node changes: it is asked for every second, for as long as a run waits."""
        revision = self._services.nodes.revision
        if not self._known_calm or self._known_calm[0] != revision:
            self._known_calm = revision, self._services.nodes.calm(policy.spec, self._older)
        return self._known_calm[1]

    def _preview(self, policy: Policy) -> None:
        started = self._clock.monotonic()
        plan = self._plan(policy).plan
        ended = self._clock.monotonic()
        self._next_preview = ended + _REST_PER_PREVIEW_SECOND * (ended - started)
        self._show(plan)
        if policy.dry_run:
            self.status.announce(
                "Preview", verdict(plan) + (f" The plan's id is {plan.id}." if plan.moves else "")
            )
            self._schedule.last_attempt, self._schedule.retry_at = self._clock.now(), None
            if plan.more_later or plan.unknown_usage:
                self._schedule.back_off(self._clock.now())

    def _plan(self, policy: Policy, reviewed: Sequence[PlannedMove] = ()) -> FreshPlan:
        services = self._services
        situation = self._situation(cooldowns=load_cooldowns(services.api))
        request = PlanRequest(policy.spec, situation, services.steering, reviewed=reviewed)
        fresh = services.planner(services.api, request)
        services.metrics.planning.observe(fresh.seconds)
        return fresh

    def _situation(self, **known: Any) -> Situation:
        steering = self._services.steering is not None
        return Situation(now=self._clock.now(), steering=steering, older_policies=self._older, **known)

    def _run(
        self, policy: Policy, start: Start, *, requested: bool, reviewed: ReviewedMoves | None = None
    ) -> bool:
        """False if it was interrupted, and so is left to our successor."""
        services, schedule = self._services, self._schedule
        held = f"; not yet in pool {', '.join(sorted(start.held_pools))}" if start.held_pools else ""
        self.status.set_progress(Progress.RUNNING, f"started by {start.cause}{held}")
        self._publish()
        approval = reviewed.id if reviewed else None
        run = Run(
            api=services.api,
            spec=policy.spec,
            trigger=start.cause,
            interrupt=services.interrupt,
            observer=RunObserver(services, policy, self.status, requested=requested, approval=approval),
            situation=self._situation(held_pools=start.held_pools),
            ignore_cooldowns=requested,
            steering=services.steering,
            reviewed=reviewed,
            cache=services.cache,
            planner=services.planner,
        )
        try:
            result, remaining = run.execute()
        finally:
            services.metrics.in_flight.clear()
        self._has_moved_pods = result.counts.moved > 0
        if remaining:
            self._show(remaining)
        if result.moves or result.trigger != RETRY:
            self._record(result)
        if result.result == Ending.ERROR:
            self.error = result.message
            services.health.in_doubt.set()
        ran_its_course = result.result in (Ending.COMPLETED, Ending.INCOMPLETE) and not result.unready
        if ran_its_course and remaining and self._fixable_pools(policy, remaining) <= start.held_pools:
            schedule.done(self._clock.now(), start)
        else:
            # A limit means little if the next run follows at once.
            rest = policy.spec.limits.cooldown if result.result in _REST_AFTER else timedelta()
            schedule.stay_due(self._clock.now(), start, rest=rest)
        return result.result != Ending.INTERRUPTED

    def _fixable_pools(self, policy: Policy, plan: Plan) -> set[str]:
        """By key, which is not always the name that a plan gives."""
        fixable = {pool.name for pool in plan.pools if pool.state in (State.FIXABLE, State.UNMEASURED)}
        nodes = self._services.nodes.nodes(policy.spec.node_selector.compile()) if fixable else []
        keys = {node.name: pool_key(node, policy.spec) for node in nodes}
        return {keys.get(each.name, each.pool) for each in plan.nodes if each.pool in fixable}

    def _show(self, plan: Plan) -> None:
        self._plan_is_stale, self.error = False, ""
        self._shown_moves = plan.moves
        self.status.set_plan(plan, with_usage=bool(self._policy and self._policy.spec.needs_usage))
        self._services.metrics.set_plan(self.name, plan)

    def _record(self, result: RunResult) -> None:
        metrics = self._services.metrics
        self.status.add_run(result)
        metrics.runs.labels(self.name, result.result).inc()
        if result.succeeded:
            metrics.last_success.labels(self.name).set(self._clock.now().timestamp())
        logger.info("Policy %s: %s", self.name, result.summary())
        self.status.announce(f"Run{result.result}", result.summary(), warning=not result.succeeded)

    def _report(self) -> None:
        if self._policy is None:
            self.status.set_progress(Progress.IDLE, "the policy is not valid")
            self.status.announce("InvalidPolicy", self.error, warning=True)
        elif isinstance(decision := self._decide(self._policy), Waiting):
            self.status.set_progress(*decision)
        else:
            self.status.set_progress(Progress.RUNNING, "about to start")
        self._publish()

    def _publish(self) -> None:
        policy, status, schedule = self._policy, self.status, self._schedule
        self._set_ready()
        due_since = schedule.due_since
        resting = schedule.is_resting(self._clock.now())
        status.set_schedule(due_since=due_since, rest_until=schedule.rest_until if resting else None)
        live = policy and not (policy.suspended or policy.dry_run)
        self._services.metrics.due_since.labels(self.name).set(
            due_since.timestamp() if due_since and live else 0
        )
        status.write()

    def _set_ready(self) -> None:
        with self._judging_readiness:
            if self._retired:
                return
            policy, status, trouble = self._policy, self.status, self._services.health.trouble
            if trouble:
                status.set_condition("Ready", False, "NoAccess", trouble)
            elif self.error:
                status.set_condition("Ready", False, "Error" if policy else "InvalidPolicy", self.error)
            elif policy and (overlap := self._overlap(policy)):
                status.set_condition("Ready", True, "Overlapping", overlap)
            else:
                status.set_condition("Ready", True, "Valid", "the policy is in force")
            self._services.metrics.ready.labels(self.name).set(not (trouble or self.error))

    def _overlap(self, policy: Policy) -> str:
        nodes = self._services.nodes.nodes(policy.spec.node_selector.compile()) if self._others else []
        return overlaps(policy, self._others, nodes)
