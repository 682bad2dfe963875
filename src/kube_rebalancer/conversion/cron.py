"""Reads a CronJob's schedule as an interval and the windows in which it fires."""

import re
from datetime import timedelta
from itertools import groupby, pairwise
from typing import NamedTuple

from kube_rebalancer.conversion.decoding import duration
from kube_rebalancer.model.errors import InputError, quoted
from kube_rebalancer.model.policy.window import Day, Window

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_WEEK: tuple[Day, ...] = ("Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat")
_YEAR = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_ZONE = re.compile(r"(?:CRON_)?TZ=(\S+)\s+(.*)")
_RANGE = re.compile(r"(?:[*?]|(\w{1,3})(?:-(\w{1,3}))?)(?:/([1-9][0-9]?))?", re.ASCII)


class Times(NamedTuple):
    interval: timedelta
    windows: tuple[Window, ...] = ()
    """None, if it fires in every hour of the week."""
    zone_is_assumed: bool = False


def read_cron(schedule: str, zone: str | None) -> Times:
    """Raises InputError if no windows can keep to it."""
    schedule = schedule.strip()
    if prefixed := _ZONE.fullmatch(schedule):
        zone, schedule = prefixed[1], prefixed[2]
    if schedule.startswith("@every "):
        return Times(max(duration(schedule.removeprefix("@every "), "@every"), timedelta(minutes=1)))
    fields = _ALIASES.get(schedule, schedule).split()
    if len(fields) != 5:
        raise InputError("it does not have five fields")
    minutes, hours = _values(fields[0], 0, 59), _values(fields[1], 0, 23)
    days = _days(*fields[2:])
    # Within a window. The longest pause, so that runs come no more often than they did.
    interval = timedelta(minutes=max(b - a for a, b in pairwise([*minutes, minutes[0] + 60])))
    if len(hours) == 24 and not days:
        return Times(interval)
    stretches = ([hour for _, hour in run] for _, run in groupby(enumerate(hours), lambda at: at[1] - at[0]))
    windows = tuple(
        Window(f"{each[0]:02}:{minutes[0]:02}", f"{(each[-1] + 1) % 24:02}:00", days, zone or "UTC")
        for each in stretches
    )
    return Times(interval, windows, zone_is_assumed=not zone)


def _days(of_month: str, month: str, of_week: str) -> tuple[Day, ...]:
    """Empty for every day. Cron fires on dates and weekdays alike if both are given, so weekdays are safe."""
    weekdays = _values(of_week, 0, 6, _WEEK)
    by_date = len(_values(of_month, 1, 31)) < 31 and len(weekdays) == len(_WEEK)
    if by_date or len(_values(month, 1, 12, _YEAR)) < len(_YEAR):
        raise InputError("a window cannot name months or days of the month")
    return () if len(weekdays) == len(_WEEK) else tuple(_WEEK[each] for each in weekdays)


def _values(field: str, least: int, most: int, names: tuple[str, ...] = ()) -> list[int]:
    unreadable = InputError(f"{quoted(field)} is not a list of values from {least} to {most}")

    def number(word: str) -> int:
        if word.title() in names:
            return least + names.index(word.title())
        if word.isdecimal() and least <= int(word) <= most:
            return int(word)
        raise unreadable

    values: set[int] = set()
    for part in field.split(","):
        if not (found := _RANGE.fullmatch(part)):
            raise unreadable
        start, end, step = found.groups()
        first = number(start) if start else least
        last = number(end) if end else first if start and not step else most
        if last < first:
            raise unreadable
        values.update(range(first, last + 1, int(step or 1)))
    return sorted(values)
