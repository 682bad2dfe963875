"""`apply` and `recover`: the commands that take the Lease."""

import sys
from datetime import UTC, datetime

from kube_rebalancer.cli.inputs import Inputs, Source
from kube_rebalancer.cli.output import emit, tell
from kube_rebalancer.cli.process import catching_signals
from kube_rebalancer.cluster import permissions
from kube_rebalancer.cluster.api import Api, retrying
from kube_rebalancer.cluster.lease import Lease, LeaseHeld
from kube_rebalancer.model import kinds, names
from kube_rebalancer.model.errors import InputError, RebalancerError
from kube_rebalancer.moves.recovery import Recovery, recover
from kube_rebalancer.planning.plan import Imbalance, Move, Plan
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.verdict import counted
from kube_rebalancer.report import runs
from kube_rebalancer.report.plan_screen import show_plan
from kube_rebalancer.report.text import Printer, plain, styled
from kube_rebalancer.run.observer import Observer
from kube_rebalancer.run.result import Ending, MoveResult, RunResult, Stop, count_outcomes
from kube_rebalancer.run.run import Run

_OPERATOR_STOP_SECONDS = 180


class _Progress(Observer):
    def __init__(self, planned: int) -> None:
        self._out = Printer(sys.stderr)
        self._planned = planned
        self._started = 0

    def move_started(self, move: Move) -> None:
        self._started += 1
        position = f"[{self._started}/{max(self._planned, self._started)}]"
        self._out.line(styled(f"{position} Moving {move.namespace}/{move.pod} from {move.source} ...", "dim"))

    def move_ended(self, result: MoveResult) -> None:
        runs.show_move_result(self._out, result)


def apply(
    source: Source, choice: str | None, *, output: str, confirmed: bool, ignore_cooldowns: bool
) -> None:
    inputs = source.gather(choice)
    api, policy = inputs.api, inputs.policy
    assert api, "apply has no offline flags"
    plan = make_plan(inputs.view.snapshot, policy.spec, inputs.situation(ignore_cooldowns=ignore_cooldowns))
    show_plan(Printer(sys.stderr), plan)
    stop = _held_back(inputs)
    if not stop:
        permissions.require(api, permissions.to_run(policy.spec.strategy))
    if not stop and not confirmed:
        stop = _ask(plan, api)
    if stop:
        emit(_empty_run(plan, stop), output, runs.show_run)
        return
    with Lease(api, "apply").briefly() as guarded, catching_signals() as interrupt:
        result, _ = Run(
            api=guarded,
            spec=policy.spec,
            trigger="Apply",
            interrupt=interrupt,
            observer=_Progress(plan.move_count),
            older_policies=inputs.older_policies,
            ignore_cooldowns=ignore_cooldowns,
        ).execute()
    emit(result, output, runs.show_run)
    if not result.succeeded:
        failed = counted(result.counts.failed, "move")
        raise RebalancerError(f"{failed} failed" if result.result == Ending.COMPLETED else result.message)


def recover_cluster(source: Source, *, output: str, dry_run: bool, stop_operator: str | None) -> None:
    operator = stop_operator.split("/") if stop_operator else None
    if operator and (len(operator) != 2 or not all(operator) or dry_run):
        raise InputError("--stop-operator takes NAMESPACE/DEPLOYMENT, and cannot be used with --dry-run")
    api = source.connect()
    if dry_run:
        recovery = recover(api, dry_run=True)
    else:
        if operator:
            api.amend(kinds.DEPLOYMENT.path(*operator), lambda _: {"spec": {"replicas": 0}})
        patience = _OPERATOR_STOP_SECONDS if operator else 0
        recovery = retrying(lambda error: isinstance(error, LeaseHeld), patience)(_recover_under_lease, api)
    emit(recovery, output, runs.show_recovery)
    if recovery.errors:
        raise RebalancerError(recovery.errors[0])


def _recover_under_lease(api: Api) -> Recovery:
    with Lease(api, "recover").briefly() as guarded:
        return recover(guarded)


def _held_back(inputs: Inputs) -> Stop | None:
    if inputs.policy.suspended:
        return Stop(Ending.SUSPENDED, f"{inputs.policy_title} is suspended")
    if inputs.policy.dry_run:
        return Stop(Ending.DRY_RUN, f"{inputs.policy_title} is annotated {names.DRY_RUN}")
    return None


def _ask(plan: Plan, api: Api) -> Stop | None:
    if not plan.moves:  # Nobody has agreed to whatever a second look might find.
        return Stop(Ending.COMPLETED, "there is nothing to move")
    print(
        plain(f"Move {counted(plan.move_count, 'pod')} in {api.host}? [y/N] "),
        end="",
        file=sys.stderr,
        flush=True,
    )
    answer = sys.stdin.readline()
    if not answer:
        tell("")
        raise InputError("there is nobody to ask; use --yes to go ahead without asking")
    return None if answer.strip().lower() in ("y", "yes") else Stop(Ending.DECLINED, "nothing was moved")


def _empty_run(plan: Plan, stop: Stop) -> RunResult:
    now, unchanged = (
        datetime.now(UTC).replace(microsecond=0),
        Imbalance(plan.imbalance.before, plan.imbalance.before),
    )
    return RunResult(now, now, "Apply", stop.ending, stop.message, unchanged, count_outcomes([]), [])
