"""`apply`: plans, waits or asks, and runs, for as long as the answer is yes."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import msgspec

from kube_rebalancer.cli.inputs import Inputs, read_live
from kube_rebalancer.cli.output import emit, is_confirmed, tell
from kube_rebalancer.cli.process import catching_signals
from kube_rebalancer.cli.progress import ProgressDisplay, showing_connection_trouble
from kube_rebalancer.cluster import permissions
from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.client.retry import poll_until
from kube_rebalancer.cluster.lease.lease import Lease
from kube_rebalancer.cluster.lease.location import state_namespace
from kube_rebalancer.cluster.usage.reader import add_usage
from kube_rebalancer.model import names
from kube_rebalancer.model.cooldowns import workload_key
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.model.values.duration import format_duration
from kube_rebalancer.model.values.words import counted
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.moves.steering.method import Steering
from kube_rebalancer.planning.min_age_wait import worthwhile_wait
from kube_rebalancer.planning.output.plan import Plan
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.review.reviewed_steps import ReviewedMoves, look_ahead
from kube_rebalancer.planning.review.saved_plan import SavedPlan
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.report import runs
from kube_rebalancer.report.plan_screen import show_plan
from kube_rebalancer.report.text import Printer
from kube_rebalancer.run.leftovers import ending_of, ending_of_reviewed
from kube_rebalancer.run.live_plan import objections_to, vetted_plan
from kube_rebalancer.run.policies import stop_if_withdrawn
from kube_rebalancer.run.result import Ending, RunResult, Stop, idle_result
from kube_rebalancer.run.run import Run
from kube_rebalancer.run.sources.rebalance.scorecard import Consent

_TRIGGER = "Apply"


@dataclass(kw_only=True)
class Apply:
    inputs: Inputs
    api: Api
    confirmed: bool
    ignore_cooldowns: bool
    namespaces: Sequence[str]
    detail: bool
    longest_wait: timedelta
    steering: Steering | None
    _result: RunResult | None = field(default=None, init=False)
    """Of all the runs so far."""
    _has_waited: bool = field(default=False, init=False)

    def carry_out(self, output: str) -> None:
        while self._round():
            self.inputs.view = read_live(self.api)
            add_usage(self.api, self.inputs.view, self.inputs.policy.spec)
        self._conclude(output)

    def carry_out_saved(self, plan: SavedPlan, output: str) -> None:
        spec, situation, snapshot = self._spec(), self._situation(), self.inputs.view.snapshot
        if not (stop := self._held_back()):
            self._require_permissions(spec)
        if self.steering and not stop:
            situation = replace(
                situation, unsteerable=objections_to(self.api, self.steering, snapshot, plan.moves)
            )
        outlook = look_ahead(snapshot, spec, situation, plan.moves)
        runs.show_outlook(Printer(sys.stderr), plan, outlook)
        if outlook.holding and not (stop or self.confirmed):
            runs.show_skipped(Printer(sys.stderr), outlook.skipped)
            stop = self._ask(len(outlook.holding)) or self._withdrawn()
        if stop or not outlook.holding:
            stop = stop or ending_of_reviewed(plan.id, [], outlook.skipped)
            idle = idle_result(self.api.clock.now(), _TRIGGER, stop, outlook.imbalance.before, None)
            self._record(msgspec.structs.replace(idle, plan=plan.id, skipped=outlook.skipped))
        else:
            self._run(len(outlook.holding), spec, situation, reviewed=ReviewedMoves(plan.moves))
        self._conclude(output)

    def _conclude(self, output: str) -> None:
        result = self._result
        assert result, "every round but one that waits leaves a result"
        emit(result, output, runs.show_run)
        if not result.succeeded:
            ran_its_course = result.result in (Ending.COMPLETED, Ending.INCOMPLETE) and result.counts.failed
            raise RebalancerError(
                f"{counted(result.counts.failed, 'move')} failed" if ran_its_course else result.message
            )

    def _round(self) -> bool:
        """Whether there is to be another."""
        spec, situation = self._spec(), self._situation()
        if stop := self._held_back() or self._without_balance():
            plan = make_plan(self.inputs.view.snapshot, spec, situation)
            self._show(plan)
            return self._end_at(plan, stop)
        self._require_permissions(spec)
        plan, situation = vetted_plan(self.api, self.steering, self.inputs.view.snapshot, spec, situation)
        wait = None
        # Someone at a prompt decides whether the moves that are possible now are worth making.
        if not self._has_waited and (self.confirmed or not plan.moves):
            wait = worthwhile_wait(plan, self.inputs.view.snapshot, spec, situation, bound=self.longest_wait)
        if wait and wait <= self.longest_wait:
            stop = self._await_age(situation.now, wait)
            return self._end_at(plan, stop) if stop else True
        if plan.moves or not self._result:
            self._show(plan)
        if wait:
            span = _rounded_up(wait)
            tell(f"Pods that would help come of age in {span}; --wait={span} waits for them.")
        if self.confirmed:
            self._run(plan.move_count, spec, situation)
            return False
        if not plan.moves:  # Nobody has agreed to whatever a second look might find.
            return self._end_at(plan, ending_of(plan))
        if stop := self._ask(plan.move_count) or self._withdrawn():
            return self._end_at(plan, stop)
        result = self._run(plan.move_count, spec, situation, consent=Consent.to(plan, situation.now))
        return (
            result.result == Ending.INCOMPLETE
            and result.succeeded
            and result.counts.moved > 0
            and bool(self._moves_left())
        )

    def _require_permissions(self, spec: PolicySpec) -> None:
        needed = permissions.to_run(spec.strategy, state_namespace(self.api))
        permissions.require(self.api, [*needed, *(self.steering.permissions if self.steering else ())])

    def _run(
        self,
        moves: int,
        spec: PolicySpec,
        situation: Situation,
        *,
        consent: Consent | None = None,
        reviewed: ReviewedMoves | None = None,
    ) -> RunResult:
        with (
            showing_connection_trouble(),
            Lease(self.api, "apply").briefly() as guarded,
            catching_signals() as interrupt,
        ):
            result, _ = Run(
                api=guarded,
                spec=spec,
                trigger=_TRIGGER,
                interrupt=interrupt,
                observer=ProgressDisplay(moves, self._withdrawn),
                situation=situation,
                ignore_cooldowns=self.ignore_cooldowns,
                forgiven=self._moved_workloads(),
                steering=self.steering,
                consent=consent,
                reviewed=reviewed,
                advise=False,
            ).execute()
        self._record(result)
        return result

    def _end_at(self, plan: Plan, stop: Stop) -> bool:
        self._record(idle_result(self.api.clock.now(), _TRIGGER, stop, plan.imbalance.before, plan.state))
        return False

    def _record(self, result: RunResult) -> None:
        self._result = result.after(self._result) if self._result else result

    def _moves_left(self) -> int:
        return self.inputs.policy.spec.limits.max_moves - len(self._result.moves if self._result else ())

    def _spec(self) -> PolicySpec:
        spec = self.inputs.policy.spec
        limits = msgspec.structs.replace(spec.limits, max_moves=self._moves_left())
        return msgspec.structs.replace(spec, limits=limits)

    def _moved_workloads(self) -> frozenset[str]:
        """Within one command, as within one run, a workload need not cool down between its moves."""
        moves = self._result.moves if self._result else []
        outcomes = {workload_key(m.namespace, m.workload.kind, m.workload.name): m.outcome for m in moves}
        return frozenset(key for key, last in outcomes.items() if last == Outcome.MOVED)

    def _situation(self) -> Situation:
        situation = self.inputs.situation(
            steering=self.steering is not None,
            ignore_cooldowns=self.ignore_cooldowns,
            namespaces=self.namespaces,
        )
        moved = self._moved_workloads()
        return replace(
            situation, cooldowns={k: each for k, each in situation.cooldowns.items() if k not in moved}
        )

    def _show(self, plan: Plan) -> None:
        show_plan(Printer(sys.stderr), plan, detail=self.detail, stored_policy=self.inputs.stored_policy)

    def _held_back(self) -> Stop | None:
        if self.inputs.policy.suspended:
            return Stop(Ending.SUSPENDED, f"{self.inputs.policy_title} is suspended")
        if self.inputs.policy.dry_run:
            return Stop(Ending.DRY_RUN, f"{self.inputs.policy_title} is annotated {names.DRY_RUN}")
        return None

    def _without_balance(self) -> Stop | None:
        if self.inputs.policy.spec.balances:
            return None
        return Stop(Ending.COMPLETED, f"{self.inputs.policy_title} balances nothing")

    def _withdrawn(self) -> Stop | None:
        return stop_if_withdrawn(self.api, self.inputs.policy) if self.inputs.policy_is_stored else None

    def _await_age(self, since: datetime, wait: timedelta) -> Stop | None:
        self._has_waited = True
        tell(f"Waiting {_rounded_up(wait)} for pods that are younger than protect.minPodAge.")
        tell("Ctrl-C gives up, and --wait=0s never waits.")
        poll_until(
            self.api.clock, lambda: self.api.clock.now() >= since + wait or bool(self._withdrawn()), math.inf
        )
        return self._withdrawn()

    def _ask(self, moves: int) -> Stop | None:
        pods = counted(moves, "more pod" if self._result else "pod")
        if is_confirmed(f"Move {pods} in {self.api.host}?", at_end_of_input=False if self._result else None):
            return None
        if self._result:
            return Stop(Ending.INCOMPLETE, f"{counted(moves, 'more move')} would help, unconfirmed")
        return Stop(Ending.DECLINED, "nothing was moved")


def _rounded_up(span: timedelta) -> str:
    return format_duration(timedelta(seconds=math.ceil(span.total_seconds())))
