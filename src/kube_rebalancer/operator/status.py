"""A policy's status, built up here and written from this one place."""

from datetime import UTC, datetime

import msgspec

from kube_rebalancer.cluster.api import JSON_PATCH, Api, ApiError, Json, has_status, retrying
from kube_rebalancer.cluster.events import post_event
from kube_rebalancer.model import kinds
from kube_rebalancer.operator.schedule import Progress, stamp
from kube_rebalancer.planning.plan import Plan, State
from kube_rebalancer.planning.reasons import Reason
from kube_rebalancer.planning.verdict import verdict
from kube_rebalancer.run.result import RunResult

_LONGEST_LIST = 100
_MOST_CANDIDATES = 10
_HISTORY = 10
_AT_REST = (Progress.IDLE, Progress.SUSPENDED, Progress.DRY_RUN)
_UNREMARKABLE = (Reason.WITHIN_TOLERANCE, Reason.DAEMON_SET, Reason.MIRROR_POD, Reason.NOT_SELECTED)


class Status:
    def __init__(self, api: Api, stored: Json) -> None:
        self._api = api
        self._name, self._uid = stored["metadata"]["name"], stored["metadata"]["uid"]
        self.fields: Json = stored.get("status") or {}
        self._written = _encoded(self.fields)
        self._last_event: tuple[str, str] | None = None

    def set_condition(self, kind: str, holds: bool | None, reason: str, message: str) -> None:
        conditions = {each["type"]: each for each in self.fields.get("conditions", ())}
        state = "Unknown" if holds is None else str(holds)
        previous = conditions.get(kind, {})
        since = (
            previous["lastTransitionTime"] if previous.get("status") == state else stamp(datetime.now(UTC))
        )
        conditions[kind] = {
            "type": kind,
            "status": state,
            "reason": str(reason),
            "message": message[:2000],
            "lastTransitionTime": since,
            "observedGeneration": self.fields["observedGeneration"],
        }
        self.fields["conditions"] = list(conditions.values())

    def set_progress(self, progress: Progress, message: str) -> None:
        self.set_condition("Progressing", progress not in _AT_REST, progress, message)

    def set_due(self, since: datetime | None) -> None:
        self.fields.pop("dueSince", None)
        if since:
            self.fields["dueSince"] = stamp(since)

    def set_plan(self, plan: Plan) -> None:
        # The hundred that are kept should be those that someone could do something about.
        plan.skipped.sort(key=lambda each: each.reason in _UNREMARKABLE)
        self.fields["plan"] = _shortened(plan.to_builtins())
        self.fields["imbalance"] = plan.imbalance.before
        balanced = None if plan.state == State.NO_POOLS else plan.state == State.WITHIN_TOLERANCE
        self.set_condition("Balanced", balanced, plan.state, verdict(plan))

    def add_run(self, result: RunResult) -> None:
        run = self.fields["lastRun"] = _shortened(result.to_builtins())
        brief = {
            key: run[key] for key in ("startTime", "endTime", "trigger", "result", "imbalance", "counts")
        }
        self.fields["history"] = [brief, *self.fields.get("history", ())][:_HISTORY]

    def write(self) -> None:
        if _encoded(self.fields) == self._written:
            return
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": self._uid},
            {"op": "add", "path": "/status", "value": self.fields},
        ]
        path = f"{kinds.POLICY.path(name=self._name)}/status"
        try:
            retrying(lambda error: has_status(error, 409), 10)(
                self._api.write, "PATCH", path, patch, JSON_PATCH
            )
        except ApiError as error:
            if error.status != 404:
                raise
        self._written = _encoded(self.fields)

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
