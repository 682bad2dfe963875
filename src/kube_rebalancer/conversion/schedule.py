"""When descheduler ran. That is not in its policy, but in the chart's values or in its workload."""

import re
from datetime import timedelta
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from kube_rebalancer.conversion.decoding import duration, typed
from kube_rebalancer.conversion.notes import Note, warning
from kube_rebalancer.model.base import Json, Part
from kube_rebalancer.model.errors import quoted

_USUAL_INTERVAL = timedelta(minutes=5)
_WINDOWS = "To keep them to certain hours, set trigger.windows"
_ALIASES = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *"}
_STEP = re.compile(r"\*(?:/([1-9][0-9]?))?")


class Schedule(NamedTuple):
    cron: str | None = None
    interval: timedelta | None = None
    suspended: bool = False
    dry_run: bool = False


class _Values(Part):
    """With the chart's defaults."""

    kind: Literal["CronJob", "Deployment"] = "CronJob"
    schedule: str = "*/2 * * * *"
    suspend: bool = False
    descheduling_interval: str = "5m"
    replicas: int = 1
    cmd_options: Json = {}


def schedule_in_values(document: Json, place: str) -> Schedule:
    values = typed(document, _Values, place)
    # The chart prints an option with no value as a bare flag.
    dry_run = _is_true((document.get("cmdOptions") or {}).get("dry-run", False))
    if values.kind == "CronJob":
        return Schedule(cron=values.schedule, suspended=values.suspend, dry_run=dry_run)
    interval = duration(values.descheduling_interval, f"{place}, deschedulingInterval")
    return Schedule(interval=interval, suspended=values.replicas == 0, dry_run=dry_run)


def schedule_in_workload(workload: Json, config_map: str, place: str) -> Schedule | None:
    """If this is the workload that mounts the policy."""
    kind, spec = workload.get("kind"), workload.get("spec")
    pod = _at(_at(spec, "jobTemplate", "spec") if kind == "CronJob" else spec, "template", "spec")
    mounted = (_at(volume, "configMap", "name") for volume in _list(pod, "volumes"))
    if kind not in ("CronJob", "Deployment") or config_map not in mounted:
        return None
    flags = _flags(pod)
    dry_run = _is_true(flags.get("--dry-run", False))
    if kind == "CronJob":
        return Schedule(str(_at(spec, "schedule")), None, _at(spec, "suspend") is True, dry_run)
    interval = duration(flags.get("--descheduling-interval") or "0", f"{place}, --descheduling-interval")
    return Schedule(None, interval, _at(spec, "replicas") == 0, dry_run)


def interval_for(schedule: Schedule | None) -> tuple[timedelta, list[Note]]:
    if schedule and schedule.cron is not None:
        interval, at_all_hours = _period(schedule.cron)
        if at_all_hours:
            return interval, []
        which = f"pods may move at any hour, and not only at {quoted(schedule.cron)}"
        return interval, [warning("schedule", which, f"{_WINDOWS}, and check trigger.interval")]
    if schedule and schedule.interval:
        return schedule.interval, []
    text = f"the file does not say when descheduler ran, so pods may move every 5m, at any hour. {_WINDOWS}"
    return _USUAL_INTERVAL, [Note("schedule", text)]


def _period(cron: str) -> tuple[timedelta, bool]:
    """How often it fires, or a day if that is not plain; and whether it does so round the clock."""
    fields = _ALIASES.get(cron.strip(), cron).split()
    if fields[2:] == ["*"] * 3:
        minutes, hours = _STEP.fullmatch(fields[0]), _STEP.fullmatch(fields[1])
        if minutes and fields[1] == "*":
            return timedelta(minutes=min(int(minutes[1] or 1), 60)), True
        if hours and fields[0].isdecimal() and int(hours[1] or 1) < 24:
            return timedelta(hours=int(hours[1] or 1)), True
    return timedelta(days=1), False


def _flags(pod: Any) -> dict[str, str]:
    containers = _list(pod, "containers")
    words = [str(word) for each in containers for word in (*_list(each, "command"), *_list(each, "args"))]
    flags = {}
    for word, following in pairwise([*words, ""]):
        name, joined, value = word.partition("=")
        flags[name] = value if joined else following
    return flags


def _is_true(flag: Any) -> bool:
    return str(flag).lower() not in ("false", "f", "0")


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _list(value: Any, key: str) -> list[Any]:
    found = _at(value, key)
    return found if isinstance(found, list) else []
