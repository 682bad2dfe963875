"""Windows, the schedule and cooldowns: pure functions of an instant."""

from datetime import UTC, datetime, timedelta

import pytest

from kube_rebalancer.model.cooldowns import after_move, worth_keeping
from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.model.policy.window import Window
from kube_rebalancer.operator.nodes.log import Calm, Maintenance
from kube_rebalancer.operator.policy.schedule import Schedule, Start

START = datetime(2030, 1, 1, tzinfo=UTC)
MINUTE = timedelta(minutes=1)


def open_minutes(window, day):
    """Over the three days from the one before `day`."""
    first = datetime.fromisoformat(f"{day}T00:00Z") - timedelta(days=1)
    return [instant for step in range(4 * 1440) if window.contains(instant := first + step * MINUTE)]


@pytest.mark.parametrize(
    ("saturday", "opens", "hours"),
    [("2026-01-10", "21:00", 8), ("2026-03-28", "21:00", 7), ("2026-10-24", "20:00", 9)],
    ids=["ordinary night", "clocks go forward", "clocks go back"],
)
def test_an_overnight_window_belongs_to_its_first_day_and_follows_the_wall_clock(saturday, opens, hours):
    minutes = open_minutes(Window("22:00", "06:00", ("Sat",), "Europe/Berlin"), saturday)
    assert minutes[0] == datetime.fromisoformat(f"{saturday}T{opens}Z")
    assert len(minutes) == hours * 60 == (minutes[-1] - minutes[0]) / MINUTE + 1


def test_a_window_that_ends_when_it_starts_lasts_a_day():
    assert len(open_minutes(Window("09:00", "09:00", ("Sat",)), "2026-01-10")) == 1440


def test_a_window_that_starts_in_the_skipped_hour_opens_when_that_ends():
    minutes = open_minutes(Window("02:30", "04:00", ("Sun",), "Europe/Berlin"), "2026-03-29")
    assert (minutes[0], len(minutes)) == (datetime.fromisoformat("2026-03-29T01:00Z"), 60)


def calm(since=START, cordoned=None):
    return {"default": Calm((Maintenance("a is cordoned", cordoned),) if cordoned else (), since)}


@pytest.mark.parametrize(
    ("minute", "cordoned", "calm_from", "reason"),
    [
        (4, None, 0, "Settling"),
        (5, None, 0, None),
        (119, START + 60 * MINUTE, 0, "Maintenance"),
        (120, START + 60 * MINUTE, 0, None),
        (119, None, 118, "Settling"),
        (120, None, 118, None),
    ],
)
def test_a_run_waits_for_calm_but_no_longer_than_max_wait(minute, cordoned, calm_from, reason):
    schedule = Schedule(START)
    schedule.make_due("NodeReturned", START, pool="default")
    schedule.make_due("NodeReturned", START + 3 * MINUTE, pool="default")
    decision = schedule.decide(
        parse_policy({}).spec.trigger, calm(START + calm_from * MINUTE, cordoned), START + minute * MINUTE
    )
    assert decision.reason == reason if reason else decision == Start("NodeReturned")


def test_max_wait_does_not_open_a_window():
    trigger = parse_policy(
        {"spec": {"trigger": {"windows": [{"start": "22:00", "end": "23:00"}]}}}
    ).spec.trigger
    schedule = Schedule(START)
    schedule.make_due("PolicyChanged", START)
    assert schedule.decide(trigger, calm(), START + 600 * MINUTE).reason == "OutsideWindow"


def test_retries_back_off_until_something_new_happens():
    schedule, delays = Schedule(START), []
    for _ in range(9):
        schedule.stay_due(START)
        delays.append((schedule.retry_at - START).total_seconds())
    assert delays == [10, 20, 40, 80, 160, 320, 640, 900, 900]
    trigger, later = parse_policy({}).spec.trigger, START + 6 * MINUTE
    assert schedule.decide(trigger, calm(), later).reason == "Retrying"
    schedule.make_due("NodeAdded", START, pool="default")
    assert schedule.decide(trigger, calm(), later) == Start("NodeAdded")
    schedule.stay_due(later)
    assert (schedule.retry_at - later).total_seconds() == 10


@pytest.mark.parametrize("event", ["NodeAdded", "NodeReturned"])
def test_the_rest_after_a_limit_and_its_doubling_survive_a_nodes_event(event):
    trigger, schedule = parse_policy({}).spec.trigger, Schedule(START)
    schedule.stay_due(START, rest=30 * MINUTE)
    schedule.make_due(event, START + MINUTE, pool="default")
    assert "resting until" in schedule.decide(trigger, calm(), START + 29 * MINUTE).message
    assert schedule.decide(trigger, calm(), START + 30 * MINUTE) == Start(event)
    schedule.stay_due(START + 30 * MINUTE, rest=30 * MINUTE)
    assert schedule.rest_until == START + 90 * MINUTE


def test_a_change_of_policy_ends_the_rest_and_an_error_does_not():
    trigger, schedule = parse_policy({}).spec.trigger, Schedule(START)
    schedule.stay_due(START, rest=30 * MINUTE)
    schedule.stay_due(START + MINUTE)
    assert schedule.decide(trigger, calm(), START + 20 * MINUTE).reason == "Retrying"
    schedule.make_due("PolicyChanged", START + 20 * MINUTE)
    assert schedule.decide(trigger, calm(), START + 20 * MINUTE) == Start("PolicyChanged")


def test_a_cooldown_doubles_on_each_failure_up_to_a_day_and_a_success_resets_it():
    cooldown, waits = None, []
    for failed in [False, *[True] * 7, False]:
        cooldown = after_move(cooldown, failed=failed, base=30 * MINUTE, now=START)
        waits.append((cooldown.until - START) / MINUTE)
    assert waits == [30, 60, 120, 240, 480, 960, 1440, 1440, 30]


def test_failures_are_remembered_after_their_cooldown():
    cooldowns = {
        str(failed): after_move(None, failed=failed, base=MINUTE, now=START) for failed in (True, False)
    }
    assert list(worth_keeping(cooldowns, START + 60 * MINUTE)) == ["True"]
