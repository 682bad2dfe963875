"""A policy's status, built up here and written from this one place."""

import threading
from contextlib import suppress
from datetime import datetime

import msgspec

from kube_rebalancer.cluster.api import JSON_PATCH, Api, Json, has_status
from kube_rebalancer.cluster.events import post_event
from kube_rebalancer.cluster.patience import retrying
from kube_rebalancer.model import kinds
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.operator.schedule import Progress, stamp
from kube_rebalancer.planning.plan import Plan, State
from kube_rebalancer.planning.reasons import Reason
from kube_rebalancer.planning.verdict import promise, verdict
from kube_rebalancer.run.result import RunResult

_LONGEST_LIST = 100
_MOST_CANDIDATES = 10
_HISTORY = 10
_IN_BRIEF = ("startTime", "endTime", "trigger", "result", "imbalance", "counts", "measured")
_AT_REST = (Progress.IDLE, Progress.SUSPENDED, Progress.DRY_RUN)
_UNREMARKABLE = (Reason.WITHIN_TOLERANCE, Reason.DAEMON_SET, Reason.MIRROR_POD, Reason.NOT_SELECTED)


class Status:
    def __init__(self, api: Api, stored: Json) -> None:
        self._api = api
        self._name, self._uid = stored["metadata"]["name"], stored["metadata"]["uid"]
        self.fields: Json = stored.get("status") or {}
        self._written = _encoded(self.fields)
        self._last_event: tuple[str, str] | None = None
        self._owed = False
        # Conditions are also set and written from the sentinel's thread.
        self._editing, self._writing = threading.Lock(), threading.RLock()

    def set_condition(self, kind: str, holds: bool | None, reason: str, message: str) -> None:
        state, now = "Unknown" if holds is None else str(holds), stamp(self._api.clock.now())
        with self._editing:
            conditions = {each["type"]: each for each in self.fields.get("conditions", ())}
            previous = conditions.get(kind, {})
            conditions[kind] = {
                "type": kind,
                "status": state,
                "reason": str(reason),
                "message": message[:2000],
                "lastTransitionTime": previous["lastTransitionTime"]
                if previous.get("status") == state
                else now,
                "observedGeneration": self.fields["observedGeneration"],
            }
            self.fields["conditions"] = list(conditions.values())

    def set_progress(self, progress: Progress, message: str) -> None:
        self.set_condition("Progressing", progress not in _AT_REST, progress, message)

    def time(self, field: str) -> datetime | None:
        return datetime.fromisoformat(self.fields[field]) if field in self.fields else None

    def set_time(self, field: str, instant: datetime | None) -> None:
        if instant:
            self.fields[field] = stamp(instant)
        else:
            self.fields.pop(field, None)

    def set_plan(self, plan: Plan) -> None:
        # The hundred that are kept should be those that someone could do something about.
        plan.skipped.sort(key=lambda each: each.reason in _UNREMARKABLE)
        shown = _shortened(plan.to_builtins())
        for each in shown["skipped"]:
            if len(each.get("blockers", ())) == 1:  # It repeats the entry's own reason and message.
                del each["blockers"]
        self.fields["plan"], self.fields["imbalance"] = shown, plan.imbalance.before
        balanced = None if plan.state == State.NO_POOLS else plan.state == State.WITHIN_TOLERANCE
        self.set_condition("Balanced", balanced, plan.state, verdict(plan))
        self._set_advice(plan)

    def _set_advice(self, plan: Plan) -> None:
        if not plan.advice:
            self.set_condition("Advised", False, "NoAdvice", "no change of policy is advised")
            return
        best = plan.advice[0]
        message = f"{promise(best)} {best.risk}"
        if best.patch["spec"]:
            message += " The patch is status.plan.advice[0].patch."
        self.set_condition("Advised", True, "ChangeWouldHelp", message)

    def add_run(self, result: RunResult) -> None:
        run = self.fields["lastRun"] = _shortened(result.to_builtins())
        brief = {key: run[key] for key in _IN_BRIEF if key in run}
        self.fields["history"] = [brief, *self.fields.get("history", ())][:_HISTORY]

    def write(self) -> None:
        self._write(self._api)

    def write_soon(self) -> None:
        """Never waits long and never fails. If this attempt is in vain, `write_if_owed` makes up for it."""
        self._owed = True
        self.write_if_owed()

    def write_if_owed(self) -> None:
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


def _encoded(fields: Json) -> bytes:
    return msgspec.json.encode(fields, order="sorted")


def _shortened(record: Json, longest: int = _LONGEST_LIST) -> Json:
    """Cuts every list, and says under `omitted` how many entries each has lost."""
    short, omitted = dict(record), {}
    for key, value in record.items():
        if isinstance(value, list):
            short[key] = [
                _shortened(each, _MOST_CANDIDATES) if isinstance(each, dict) else each
                for each in value[:longest]
            ]
            if len(value) > longest:
                omitted[key] = len(value) - longest
    return {**short, "omitted": omitted} if omitted else short
