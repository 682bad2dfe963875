"""When descheduler ran. That is not in its policy, but in the chart's values or in its workload."""

from datetime import timedelta
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from kube_rebalancer.conversion.cron import read_cron
from kube_rebalancer.conversion.decoding import duration, typed
from kube_rebalancer.conversion.notes import Gravity, Note, warning
from kube_rebalancer.model.base import Json, Part
from kube_rebalancer.model.errors import InputError, quoted
from kube_rebalancer.model.values.duration import format_duration

_USUAL_INTERVAL = "5m"


class DeschedulerSchedule(NamedTuple):
    cron: str | None = None
    interval: timedelta | None = None
    suspended: bool = False
    dry_run: bool = False
    time_zone: str | None = None


class _Values(Part):
    """With the chart's defaults."""

    kind: Literal["CronJob", "Deployment"] = "CronJob"
    schedule: str = "*/2 * * * *"
    time_zone: str | None = None
    suspend: bool = False
    descheduling_interval: str = "5m"
    replicas: int = 1
    cmd_options: Json = {}


def schedule_in_values(document: Json, place: str) -> DeschedulerSchedule:
    values = typed(document, _Values, place)
    # The chart prints an option with no value as a bare flag.
    dry_run = _is_true((document.get("cmdOptions") or {}).get("dry-run", False))
    if values.kind == "CronJob":
        return DeschedulerSchedule(values.schedule, None, values.suspend, dry_run, values.time_zone)
    interval = duration(values.descheduling_interval, f"{place}, deschedulingInterval")
    return DeschedulerSchedule(interval=interval, suspended=values.replicas == 0, dry_run=dry_run)


def schedule_in_workload(workload: Json, config_map: str, place: str) -> DeschedulerSchedule | None:
    """If this is the workload that mounts the policy."""
    kind, spec = workload.get("kind"), workload.get("spec")
    pod = _at(_at(spec, "jobTemplate", "spec") if kind == "CronJob" else spec, "template", "spec")
    mounted = (_at(volume, "configMap", "name") for volume in _list(pod, "volumes"))
    if kind not in ("CronJob", "Deployment") or config_map not in mounted:
        return None
    flags = _flags(pod)
    dry_run = _is_true(flags.get("--dry-run", False))
    if kind == "CronJob":
        zone = str(_at(spec, "timeZone") or "")
        return DeschedulerSchedule(
            str(_at(spec, "schedule")), None, _at(spec, "suspend") is True, dry_run, zone
        )
    interval = duration(flags.get("--descheduling-interval") or "0", f"{place}, --descheduling-interval")
    return DeschedulerSchedule(None, interval, _at(spec, "replicas") == 0, dry_run)


def trigger_for(schedule: DeschedulerSchedule | None) -> tuple[Json, list[Note]]:
    if schedule and schedule.cron is not None:
        return _keeping_to(schedule.cron, schedule.time_zone)
    if schedule and schedule.interval:
        return {"trigger.interval": format_duration(schedule.interval)}, []
    text = (
        f"the file does not say when descheduler ran, so pods may move every {_USUAL_INTERVAL}, at any hour. "
        "To keep them to certain hours, add its CronJob to the input, or set trigger.windows"
    )
    return {"trigger.interval": _USUAL_INTERVAL}, [Note("schedule", text)]


def _keeping_to(cron: str, zone: str | None) -> tuple[Json, list[Note]]:
    try:
        times = read_cron(cron, zone)
    except InputError as error:
        which = f"no windows keep to {quoted(cron)}, as {error}, so the policy is suspended"
        remedy = "Set trigger.windows and trigger.interval, and then remove suspend"
        return {"suspend": True}, [warning("schedule", which, remedy, Gravity.IDLE)]
    settings = {"trigger.interval": format_duration(times.interval), "trigger.windows": times.windows or None}
    if not times.windows:
        return settings, []
    text = f"moves start only in trigger.windows, which are hours of {quoted(cron)}"
    if times.zone_is_assumed:
        text += ". They are in UTC; if kube-controller-manager has another time zone, set their timeZone"
    return settings, [Note("schedule", text)]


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
