"""`maintain`: forecasts, asks, takes the nodes wave by wave, and rebalances once."""

import math
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta

from kube_rebalancer.cli.commands.drain import DrainCommand, forecast
from kube_rebalancer.cli.commands.maintenance_start import Selection, decide_on_reruns, locked, settled
from kube_rebalancer.cli.inputs import Inputs, read_live
from kube_rebalancer.cli.output import is_confirmed, tell
from kube_rebalancer.cli.process import catching_signals
from kube_rebalancer.cli.progress import GivingWay, showing_connection_trouble
from kube_rebalancer.cluster.lease.lease import Lease
from kube_rebalancer.model.cooldowns import workload_key
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.model.values.duration import format_duration
from kube_rebalancer.model.values.words import a_few, counted
from kube_rebalancer.planning.drain.forecast import DrainPlan, LostVolume
from kube_rebalancer.planning.drain.request import refusal_for
from kube_rebalancer.planning.maintenance.night import MaintenancePlan
from kube_rebalancer.planning.maintenance.waves import Waves, for_the_last_rebalance
from kube_rebalancer.report.maintenance_screen import show_maintenance_plan
from kube_rebalancer.report.text import Printer
from kube_rebalancer.run.chronicle import Chronicle
from kube_rebalancer.run.executor import INTERRUPTED
from kube_rebalancer.run.maintenance.progress import NodeMarks, Stage
from kube_rebalancer.run.maintenance.result import MaintenanceResult, WaveResult
from kube_rebalancer.run.maintenance.wave import Procedure, Stopped, WaveRunner
from kube_rebalancer.run.result import Ending, RunResult, Stop
from kube_rebalancer.run.run import Run
from kube_rebalancer.run.sources.rebalance.scorecard import Consent

_UNDER_WAY = tuple(each for each in Stage if each not in (Stage.WAITING, Stage.DONE))
_NEXT_STEP = "mend that, and go on with `maintain --resume`, or give up with `maintain --abort`"
_LOOK_AGAIN_SECONDS = 5


@dataclass(kw_only=True)
class Maintain:
    drain: DrainCommand
    """Each wave's is a copy of it."""
    selection: Selection
    procedure: Procedure
    rerun: bool | None = None
    _waves: list[WaveResult] = field(default_factory=list, init=False)
    _lost: list[LostVolume] = field(default_factory=list, init=False)
    _rebalanced: RunResult | None = field(default=None, init=False)

    def carry_out(self) -> MaintenanceResult:
        api, steering = self.drain.api, self.drain.steering is not None
        self.selection.check(self.drain.inputs.view.snapshot)
        self.drain.require_permissions()
        with showing_connection_trouble(), locked(api) as guarded:
            # Another may have begun or ended since the first look, and one that was killed left moves.
            inputs = self._afresh() if not self.selection.resume else settled(api, self._afresh)
            nodes, progress = self.selection.check(inputs.view.snapshot)
            plan, missing = self.selection.plan(inputs, self.drain.request, steering=steering)
            if missing:
                raise RebalancerError(f"{refusal_for(missing)}; nothing was changed")
            show_maintenance_plan(Printer(sys.stderr), plan, detail=self.drain.detail)
            marks, started = NodeMarks(guarded, progress), api.clock.now()
            reruns = decide_on_reruns(marks, self.rerun)
            question = f"Maintain {counted(len(nodes) - len(marks.at(Stage.DONE)), 'node')} in {api.host}?"
            if not (self.drain.confirmed or is_confirmed(question)):
                stop = Stop(Ending.DECLINED, "nothing was changed")
                return MaintenanceResult(
                    start_time=started,
                    end_time=started,
                    result=stop.ending,
                    message=stop.message,
                    waves=[],
                    workloads=[],
                )
            with (
                catching_signals() as interrupt,
                closing(Chronicle(api)) as chronicle,
            ):
                runner = WaveRunner(guarded, marks, chronicle, self.procedure, interrupt, tell)
                try:
                    marks.begin(nodes)
                    for name, stage in reruns.items():
                        marks.advance(name, stage, cordoned=True)
                    while marks.at(Stage.WAITING, *_UNDER_WAY):
                        self._take_wave(plan, marks, runner, interrupt)
                    stop = self._rebalance(plan, interrupt)
                    marks.remove(list(marks.progress))
                except RebalancerError as error:
                    ending = Ending.INCOMPLETE if isinstance(error, Stopped) else Ending.ERROR
                    stop = Stop(
                        Ending.INTERRUPTED if interrupt.is_set() else ending, f"{error}; {_NEXT_STEP}"
                    )
                moved = self._rebalanced.moves if self._rebalanced else []
                also = {
                    workload_key(each.namespace, each.workload.kind, each.workload.name) for each in moved
                }
                latest = (chronicle.feed.get(kinds.NODE, ("", name)) for name in sorted(nodes))
                return MaintenanceResult(
                    start_time=started,
                    end_time=api.clock.now(),
                    result=stop.ending,
                    message=stop.message,
                    waves=self._waves,
                    workloads=chronicle.account(nodes, also),
                    rebalance=self._rebalanced,
                    restarted_jobs=chronicle.restarted_jobs(nodes),
                    lost_volumes=self._lost,
                    remaining=sorted(nodes.difference(marks.at(Stage.DONE))),
                    cordoned=[
                        e.name for e in latest if e and (e.spec.unschedulable or marks.is_cordoned(e.name))
                    ],
                )

    def _take_wave(
        self, plan: MaintenancePlan, marks: NodeMarks, runner: WaveRunner, interrupt: threading.Event
    ) -> None:
        clock, under_way = self.drain.api.clock, marks.at(*_UNDER_WAY)
        started, (drain, wave) = clock.now(), self._next_drain(plan, marks, interrupt)
        if not (nodes := under_way or (wave.nodes if wave else [])):
            return
        self._announce(nodes, plan, marks)
        self._waves.append(record := WaveResult(nodes, started, started, []))
        try:
            if not under_way:
                runner.open(drain.inputs.view.snapshot, nodes)
            if wave:
                result = drain.empty(wave, interrupt)
                record.moves, self._lost = result.moves, self._lost + result.lost_volumes
                if not result.succeeded:
                    staying = [f"{each.namespace}/{each.pod}: {each.message}" for each in result.remaining]
                    raise Stopped(
                        f"the drain of {a_few(wave.nodes)} ended, as {a_few([result.message, *staying], 3)}"
                    )
            runner.finish(drain.inputs.view.snapshot)
        finally:
            record.end_time = clock.now()

    def _next_drain(
        self, plan: MaintenancePlan, marks: NodeMarks, interrupt: threading.Event
    ) -> tuple[DrainCommand, DrainPlan | None]:
        """Harm that was not accepted may pass, as with a rollout, so it is waited out for a while."""
        clock, said = self.drain.api.clock, ""
        deadline = clock.monotonic() + self.procedure.ready_timeout.total_seconds()
        for pause in (min(0.5 * 2**tries, _LOOK_AGAIN_SECONDS) for tries in range(10**6)):
            if interrupt.is_set():
                raise Stopped(INTERRUPTED.message)
            inputs = self._afresh()
            nodes = self._choose(inputs, marks, plan)
            request = replace(self.drain.request, node_names=nodes, node_selector=None)
            drain = replace(self.drain, inputs=inputs, request=request)
            if not nodes:
                return drain, None
            wave = forecast(inputs, request, steering=drain.steering is not None)
            missing = request.missing_flags(inputs.view.snapshot, wave, inputs.view.taken_at)
            why = (
                refusal_for(missing)
                if missing
                else plan.objection(wave, new_workloads_may_dip=drain.confirmed)
            )
            if not why:
                return drain, wave
            if clock.monotonic() >= deadline:
                break
            if why != said and pause > 1:
                said = why
                tell(f"Waiting, as the drain of {a_few(nodes)} would do more than was forecast: {why}.")
            clock.wait(interrupt, pause)
        raise Stopped(f"the drain of {a_few(nodes)} would do more than was forecast: {why}")

    def _choose(self, inputs: Inputs, marks: NodeMarks, plan: MaintenancePlan) -> list[str]:
        """Those to be drained now. A node that was deleted before its turn needs nothing more."""
        snapshot = inputs.view.snapshot
        for name in [
            e for e in marks.at(Stage.WAITING, Stage.DRAINING) if not snapshot.get(kinds.NODE, "", e)
        ]:
            tell(f"{name} has been deleted, and is left out.")
            marks.advance(name, Stage.DONE)
        if marks.at(*_UNDER_WAY) or not marks.at(Stage.WAITING):
            return marks.at(Stage.DRAINING)
        request = self.drain.request
        situation = inputs.situation(
            steering=self.drain.steering is not None, ignore_cooldowns=request.ignore_cooldowns
        )
        waves = Waves(snapshot, inputs.policy, situation, request, marks.at(Stage.WAITING))
        width = self.selection.width(len(marks.progress))
        planned = [name for wave in plan.waves for name in wave.nodes] if width == 1 else []
        return waves.next_wave(width if marks.at(Stage.DONE) else 1, planned).nodes

    def _announce(self, nodes: list[str], plan: MaintenancePlan, marks: NodeMarks) -> None:
        done, planned = self._waves, max(sum(len(each.nodes) for each in plan.waves), 1)
        later = math.ceil(len(set(marks.at(Stage.WAITING)) - set(nodes)) * len(plan.waves) / planned)
        seconds = sum((each.end_time - each.start_time).total_seconds() for each in done)
        left = format_duration(timedelta(seconds=seconds / max(len(done), 1) * (later + 1)))
        tell(
            f"Wave {len(done) + 1} of {len(done) + 1 + later}: {', '.join(nodes)}."
            + f" About {left} left." * bool(done)
        )

    def _rebalance(self, plan: MaintenancePlan, interrupt: threading.Event) -> Stop:
        inputs, done = self._afresh(), Stop(Ending.COMPLETED, "every node has been maintained")
        policy = inputs.policy
        if policy.suspended or policy.dry_run or not policy.spec.balances:
            return done
        tell("Rebalancing.")
        spec, now = for_the_last_rebalance(policy.spec), self.drain.api.clock.now()
        dips = sum(each.strategy != Strategy.SURGE for each in plan.rebalance)
        while not self._rebalanced or self._rebalanced.result == Ending.MAINTENANCE:
            with self._leased(interrupt) as lease:
                observer = GivingWay(len(plan.rebalance), lease)
                result = Run(
                    api=lease.api,
                    spec=spec,
                    situation=inputs.situation(steering=self.drain.steering is not None),
                    trigger="Maintain",
                    interrupt=interrupt,
                    observer=observer,
                    forgiven=frozenset(each.key for each in plan.workloads),
                    steering=self.drain.steering,
                    consent=None if self.drain.confirmed else Consent(spec.limits.max_moves, dips, now),
                    advise=False,
                ).execute()[0]
            self._rebalanced = result.after(self._rebalanced) if self._rebalanced else result
            if not observer.has_given_way:
                break
        if not self._rebalanced.succeeded:
            raise Stopped(
                f"every node has been maintained, but the rebalance failed: {self._rebalanced.message}"
            )
        return done

    @contextmanager
    def _leased(self, interrupt: threading.Event) -> Iterator[Lease]:
        lease = Lease(self.drain.api, "drain")
        with lease.briefly(lambda: not interrupt.is_set(), after_anyone=True):
            yield lease

    def _afresh(self) -> Inputs:
        return replace(self.drain.inputs, view=read_live(self.drain.api, kinds.DRAIN_KINDS))
