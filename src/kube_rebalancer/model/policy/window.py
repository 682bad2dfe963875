"""Maintenance windows: a pure test of an instant."""

from datetime import datetime, timedelta
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo

import msgspec

from kube_rebalancer.model.base import Part, cel, in_crd
from kube_rebalancer.model.errors import InputError, quoted

Day = Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
ClockTime = Annotated[str, msgspec.Meta(pattern=r"^([01][0-9]|2[0-3]):[0-5][0-9]\Z")]
TimeZone = Annotated[
    str,
    in_crd(minLength=1, maxLength=64),
    cel(
        "self != 'Local' && !self.contains(':') && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0",
        "must be a time zone such as Europe/Paris",
    ),
]
_DAYS: tuple[Day, ...] = get_args(Day)


class Window(Part, forbid_unknown_fields=True):
    start: ClockTime
    end: ClockTime
    """If it is not after the start, it is on the next day."""
    days: tuple[Day, ...] = ()
    """The days on which it opens. Every day, if empty."""
    time_zone: TimeZone = "UTC"

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.time_zone)
        except (KeyError, ValueError, OSError):
            raise InputError(f"{quoted(self.time_zone)} is not a time zone such as Europe/Paris") from None

    def contains(self, instant: datetime) -> bool:
        """Goes by the wall clock, so a night that changes to summer time is an hour shorter."""
        local = instant.astimezone(ZoneInfo(self.time_zone))
        clock = local.strftime("%H:%M")
        if self.start < self.end:
            return self.start <= clock < self.end and self._opens_on(local)
        if clock >= self.start:
            return self._opens_on(local)
        return clock < self.end and self._opens_on(local - timedelta(days=1))

    def _opens_on(self, day: datetime) -> bool:
        return not self.days or _DAYS[day.weekday()] in self.days
