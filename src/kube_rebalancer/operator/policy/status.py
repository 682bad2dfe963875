"""A policy's status, built up here and written from this one place."""

import logging
import threading
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from kube_rebalancer.cluster.client.api import JSON_PATCH, Api, has_status
from kube_rebalancer.cluster.client.retry import retrying
from kube_rebalancer.cluster.events import post_event
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.status import PolicyCondition, PolicyStatus, Truth
from kube_rebalancer.operator.policy.schedule import Progress
from kube_rebalancer.planning.drain.forecast import DrainPlan
from kube_rebalancer.planning.output.plan import Plan, State
from kube_rebalancer.planning.output.summary import promise, verdict
from kube_rebalancer.planning.reasons import Reason
from kube_rebalancer.run.result import RunResult
from kube_rebalancer.run.sources.drain.result import DrainResult

logger = logging.getLogger(__name__)

_STATES: dict[bool | None, Truth] = {True: "True", False: "False", None: "Unknown"}
_LONGEST_LIST = 100
_MOST_CANDIDATES = 10
_HISTORY = 10
_CONFIRM_SECONDS = 60
_IN_BRIEF = ("startTime", "endTime", "trigger", "result", "imbalance", "counts", "measured")
_AT_REST = (Progress.IDLE, Progress.SUSPENDED, Progress.DRY_RUN)
_UNREMARKABLE = (
    Reason.WITHIN_TOLERANCE,
    Reason.DAEMON_SET,
    Reason.MIRROR_POD,
    Reason.NOT_SELECTED,
    Reason.NODE_KEPT,
)


class StatusWriter:
    def __init__(self, api: Api, stored: Json) -> None:
        self._api = api
        self._name, self._uid = stored["metadata"]["name"], stored["metadata"]["uid"]
        self.fields = stored_status(stored)
        self._written = _encoded(self.fields)
        self._last_event: tuple[str, str] | None = None
        self._owed = False
        self._confirm_at: float | None = None
        # Conditions are also set and written from the health monitor's thread.
        self._editing, self._writing = threading.Lock(), threading.RLock()

    def set_condition(self, kind: str, holds: bool | None, reason: str, message: str) -> None:
        state, now = _STATES[holds], _to_the_second(self._api.clock.now())
        with self._editing:
            conditions = {each.type: each for each in self.fields.conditions}
            previous = conditions.get(kind)
            since = previous.last_transition_time if previous and previous.status == state else now
            conditions[kind] = PolicyCondition(
                kind, state, str(reason), message[:2000], since, self.fields.observed_generation
            )
            self.fields.conditions = list(conditions.values())

    def drop_condition(self, kind: str) -> None:
        with self._editing:
            self.fields.conditions = [each for each in self.fields.conditions if each.type != kind]

    def set_drain_plan(self, plan: DrainPlan | None) -> None:
        self.fields.drain_plan = _shortened(plan.to_builtins()) if plan else None

    def set_last_drain(self, result: DrainResult) -> None:
        self.fields.last_drain = _shortened(result.to_builtins())

    def set_stopped(self) -> None:
        message = "the operator has stopped, and no other has taken over yet"
        self.set_progress(Progress.IDLE, message)
        for kind in {each.type for each in self.fields.conditions} & {"Ready", "Guarding"}:
            self.set_condition(kind, False, "OperatorStopped", message)

    def set_progress(self, progress: Progress, message: str) -> None:
        self.set_condition("Progressing", progress not in _AT_REST, progress, message)

    def set_schedule(self, *, due_since: datetime | None, rest_until: datetime | None) -> None:
        self.fields.due_since = due_since and _to_the_second(due_since)
        self.fields.rest_until = rest_until and _to_the_second(rest_until)

    def set_plan(self, plan: Plan, *, with_usage: bool = False) -> None:
        # The hundred that are kept should be those that someone could do something about.
        plan.skipped.sort(key=lambda each: each.reason in _UNREMARKABLE)
        shown = _shortened(msgspec.structs.replace(plan, skipped=plan.skipped[:_LONGEST_LIST]).to_builtins())
        if (beyond := len(plan.skipped) - _LONGEST_LIST) > 0:
            shown["omitted"] = {**shown.get("omitted", {}), "skipped": beyond}
        for each in shown["skipped"]:
            if len(each.get("blockers", ())) == 1:  # It repeats the entry's own reason and message.
                del each["blockers"]
        self.fields.plan = shown
        self.fields.imbalance = None if plan.state == State.NOT_BALANCING else plan.imbalance.before
        unknown = plan.state in (State.NO_POOLS, State.UNMEASURED, State.NOT_BALANCING)
        balanced = None if unknown else plan.state == State.WITHIN_TOLERANCE
        self.set_condition("Balanced", balanced, plan.state, verdict(plan))
        self._set_advice(plan)
        if not with_usage:
            self.drop_condition("UsageKnown")
        elif plan.unknown_usage:
            self.set_condition("UsageKnown", False, "FiguresMissing", plan.unknown_usage)
        else:
            self.set_condition("UsageKnown", True, "Measured", "every running pod has a current figure")

    def _set_advice(self, plan: Plan) -> None:
        if not plan.advice:
            self.set_condition("Advised", False, "NoAdvice", "no change of policy is advised")
            return
        best = plan.advice[0]
        message = f"{promise(best, plan)} {best.risk}"
        if best.patch["spec"]:
            message += " The patch is status.plan.advice[0].patch."
        self.set_condition("Advised", True, "ChangeWouldHelp", message)

    def add_run(self, result: RunResult) -> None:
        run = self.fields.last_run = _shortened(result.to_builtins())
        brief = {key: run[key] for key in _IN_BRIEF if key in run}
        self.fields.history = [brief, *self.fields.history][:_HISTORY]

    def write(self) -> None:
        self._confirm_at = self._confirm_at or 0
        self._confirm()
        self._write(self._api)

    def record_approval(self, approval: str) -> bool:
        """Stores it before anything is done about it. False if an outdated CRD has dropped the field."""
        previous, self.fields.last_handled_approval = self.fields.last_handled_approval, approval
        try:
            self.write()
            stored = self._api.find(kinds.POLICY.path(name=self._name)) or {}
        except RebalancerError:
            self.fields.last_handled_approval = previous
            raise
        return bool(stored.get("status", {}).get("lastHandledApproval") == approval)

    def write_soon(self) -> None:
        """Never waits long and never fails. If this attempt is in vain, `write_if_owed` makes up for it."""
        self._owed = True
        self.write_if_owed()

    def _confirm(self) -> None:
        clock = self._api.clock
        if self._confirm_at is not None and clock.monotonic() >= self._confirm_at:
            self._confirm_at, self._owed = clock.monotonic() + _CONFIRM_SECONDS, True
            self.fields.confirmed_at = _to_the_second(clock.now())

    def write_if_owed(self) -> None:
        self._confirm()
        if self._owed and self._writing.acquire(blocking=False):
            try:
                with suppress(RebalancerError):
                    self._write(self._api.impatient())
            finally:
                self._writing.release()

    def _write(self, api: Api) -> None:
        with self._writing:
            self._owed, encoded = False, _encoded(self.fields)
            if encoded == self._written:
                return
            patch = [
                {"op": "test", "path": "/metadata/uid", "value": self._uid},
                {"op": "add", "path": "/status", "value": msgspec.json.decode(encoded)},
            ]
            path = f"{kinds.POLICY.path(name=self._name)}/status"
            self._written = b""  # A write that fails may have been stored all the same.
            try:
                retrying(api.clock, lambda error: has_status(error, 409), 10)(
                    api.write, "PATCH", path, patch, JSON_PATCH
                )
            except RebalancerError as error:
                if not has_status(error, 404):
                    self._owed = True
                    raise
            self._written = encoded

    def announce(self, reason: str, message: str, *, warning: bool = False) -> None:
        if (reason, message) != self._last_event:
            self._last_event = reason, message
            post_event(
                self._api,
                kinds.POLICY,
                name=self._name,
                uid=self._uid,
                reason=reason,
                message=message,
                warning=warning,
            )


def _to_the_second(instant: datetime) -> datetime:
    return instant.astimezone(UTC).replace(microsecond=0)


def stored_status(policy: Json) -> PolicyStatus:
    try:
        return msgspec.convert(policy.get("status") or {}, PolicyStatus)
    except msgspec.ValidationError as error:  # Someone else has written it.
        logger.warning("A policy's status cannot be read, and is started afresh: %s", error)
        return PolicyStatus()


def _encoded(fields: PolicyStatus) -> bytes:
    return msgspec.json.encode(fields, order="sorted")


def _shortened(record: Json, longest: int = _LONGEST_LIST) -> Json:
    """Cuts every list, and says under `omitted` how many entries each has lost."""
    short, omitted = dict(record), {}
    for key, value in record.items():
        if isinstance(value, dict) and key in ("packing", "savings"):
            short[key] = _shortened(value)
        elif isinstance(value, list):
            short[key] = [
                _shortened(each, _MOST_CANDIDATES) if isinstance(each, dict) else each
                for each in value[:longest]
            ]
            if len(value) > longest:
                omitted[key] = len(value) - longest
    return {**short, "omitted": omitted} if omitted else short
