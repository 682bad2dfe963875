"""Every alert, on both sides of its threshold, as judged by promtool."""

import json
import re
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from kube_rebalancer.moves.outcome import Outcome
from tests.support.commands import ROOT, run

PROMTOOL = Path(sys.executable).with_name("promtool")  # `make test` puts it there.
ALERTS = ROOT / "deploy" / "chart" / "alerts.yaml"
RULES = {
    rule["alert"].removeprefix("KubeRebalancer"): rule
    for group in yaml.safe_load(ALERTS.read_text())["groups"]
    for rule in group["rules"]
}
DAY = 24 * 60
POLICY = {"policy": "p"}
POOL = {**POLICY, "pool": "default"}


class Case(NamedTuple):
    """Times are in minutes."""

    alert: str
    name: str
    series: list
    quiet: tuple = ()
    firing: tuple = ()
    labels: dict = POLICY
    scrape: float = 0.5
    evaluation: float = 0.5


def series(metric, changes, pod="a", **labels):
    """`changes` is {minute: value from then on}; None ends the series, as a scrape without it does."""
    pairs = ",".join(f'{key}="{value}"' for key, value in {"pod": pod, **labels}.items())
    return f"kube_rebalancer_{metric}{{{pairs}}}", changes


def leads(start=0, end=None, pod="a"):
    """A process that knows the policy while it leads, and is gone at `end`."""
    gone = {end: None} if end else {}
    return [
        series("leader", {start: 1, **gone}, pod),
        series("last_success_timestamp_seconds", {start: 0, **gone}, pod, **POLICY),
    ]


def deletes_the_policy(minute):
    return [
        series("leader", {0: 1}),
        series("last_success_timestamp_seconds", {0: 0, minute: None}, **POLICY),
    ]


def moves(changes, pod="a", outcome="NotReady", strategy="Surge", policy="p"):
    return series("moves_total", changes, pod, policy=policy, outcome=outcome, strategy=strategy)


def mispredictions(changes, pod="a", policy="p"):
    return series("mispredictions_total", changes, pod, policy=policy)


def ready(changes, pod="a"):
    return series("policy_ready", changes, pod, **POLICY)


def due_since(changes, pod="a"):
    return series("due_since_timestamp_seconds", changes, pod, **POLICY)


def plan(imbalance, pod="a", fixable=5):
    """With a tolerance of 10 points."""

    def alongside(constant):
        return {minute: None if value is None else constant for minute, value in imbalance.items()}

    return [
        series("imbalance_points", imbalance, pod, **POOL, resource="cpu"),
        series("fixable_imbalance_points", alongside(fixable), pod, **POOL, resource="cpu"),
        series("tolerance_points", alongside(10), pod, **POLICY),
    ]


def counting(alert, counter):
    def case(name, *history, leaders=None, **expected):
        return Case(alert, name, [*(leaders or leads()), *history], **expected)

    handover = [*leads(end=20), *leads(21, pod="b")]
    return [
        case(
            "the third in an hour fires, and the second does not",
            counter({0: 0, 70: 1, 80: 2, 90: 3}),
            scrape=1,  # Between two scrapes, increase() would extrapolate.
            quiet=(80, 89.5),
            firing=(90, 129.5),
        ),
        case(
            "it ends when the first is an hour old",
            counter({0: 0, 5: 1, 9: 3}),
            firing=(64.5,),
            quiet=(65.5,),
        ),
        case("three in over an hour", counter({0: 0, 5: 1, 30: 2, 66: 3}), quiet=(64, 66, 70)),
        case("three between two scrapes", counter({0: 0, 5: 3}), quiet=(4.5,), firing=(5,)),
        case("a young series", counter({10: 0, 11: 2, 15: 3}), quiet=(11, 11.5, 14.5), firing=(15,)),
        case("a series that is born counting", counter({10: 2, 15: 3}), quiet=(10, 14.5), firing=(15,)),
        case("a reset to zero", counter({0: 0, 5: 1, 10: 0, 15: 1, 20: 2}), quiet=(15, 19.5), firing=(20,)),
        case("a reset whose zero is not seen", counter({0: 0, 5: 2, 10: 1}), quiet=(9.5,), firing=(10,)),
        case(
            "what came before a reset ages",
            counter({0: 0, 5: 9, 70: 0, 75: 2, 80: 3}),
            quiet=(70, 79.5),
            firing=(80,),
        ),
        case(
            "a change of leader",
            counter({0: 0, 19.5: 1, 20: None}),
            counter({21: 1, 40: 2}, "b"),
            leaders=handover,
            quiet=(21, 39.5),
            firing=(40,),
        ),
        case(
            "failed scrapes count nothing twice",
            counter({0: 0, 5: 2, 10: None, 30: 2, 40: 3}),
            leaders=[series("leader", {0: 1, 10: None, 30: 1})],
            quiet=(30, 39.5),
            firing=(40,),
        ),
        case(
            "what happened before monitoring began has no known age",
            series("leader", {0: 0}, "b"),
            counter({1: 50, 10: 52, 20: 53}),
            leaders=leads(1),
            quiet=(1, 19.5),
            firing=(20,),
        ),
        case("slow scrapes", counter({0: 0, 4: 2, 10: 3}), scrape=2, quiet=(4, 9.5), firing=(10,)),
        case("fast scrapes", counter({0: 0, 4: 2, 10: 3}), scrape=1 / 12, quiet=(4, 9.5), firing=(10,)),
        case("policies count apart", counter({0: 0, 5: 2}), counter({0: 0, 5: 2}, policy="q"), quiet=(6,)),
    ]


def no_leader(name, *history, **expected):
    return Case("HasNoLeader", name, history, labels={}, **expected)


def overdue(name, *history, **expected):
    return Case("RunOverdue", name, history, scrape=1, evaluation=1, **expected)


def blocked(name, *history, **expected):
    return Case("ImbalanceBlocked", name, history, labels=POOL, scrape=1, evaluation=1, **expected)


def answers(decision, changes):
    return series("guard_answers_total", changes, decision=decision)


CASES = [
    *(
        Case(
            "GuardGaveUp",
            f"one answer of {decision}, for an hour",
            [
                *leads(),
                answers("Held", {0: 0, 2: 40}),
                answers("NoFit", {0: 0, 2: 3}),
                answers(decision, {0: 0, 5: 1}),
            ],
            quiet=(4.5, 65.5),
            firing=(5, 64.5),
            labels={},
        )
        for decision in ("Expired", "SurgeFailed")
    ),
    no_leader("ten minutes of standbys", series("leader", {0: 1, 5: 0}), quiet=(14.5,), firing=(15,)),
    no_leader("ten minutes of no replica", *leads(end=5), quiet=(14.5,), firing=(15,)),
    no_leader("a successor just in time", *leads(end=5), *leads(14.5, pod="b"), quiet=(15, 30)),
    Case("PolicyNotReady", "fifteen minutes", [*leads(), ready({0: 1, 5: 0})], quiet=(19.5,), firing=(20,)),
    Case("PolicyNotReady", "mended just in time", [*leads(), ready({0: 0, 14.5: 1})], quiet=(15, 20)),
    Case(
        "PolicyNotReady", "deleted in time", [*deletes_the_policy(14), ready({0: 0, 14: None})], quiet=(15,)
    ),
    Case(
        "PolicyNotReady",
        "a change of leader does not restart the clock",
        [*leads(end=5), *leads(6, pod="b"), ready({0: 0, 5: None}), ready({8: 0}, "b")],
        quiet=(14.5,),
        firing=(15,),
    ),
    Case(
        "PolicyNotReady",
        "the new leader's word counts at once",
        [*leads(end=20), *leads(21, pod="b"), ready({0: 0, 20: None}), ready({22: 1}, "b")],
        firing=(21.5,),
        quiet=(22,),
    ),
    *counting("MovesFailing", moves),
    Case(
        "MovesFailing",
        "outcomes and strategies add up",
        [
            *leads(),
            moves({0: 0, 5: 1}),
            moves({0: 0, 6: 1}, outcome="ApiError"),
            moves({0: 0, 7: 1}, strategy="Evict"),
        ],
        quiet=(6.5,),
        firing=(7,),
    ),
    *(
        Case(
            "MovesFailing",
            f"{outcome} {'is a' if outcome.failed else 'is no'} failure",
            [*leads(), moves({1: 1, 2: 3}, outcome=outcome)],
            **{"firing" if outcome.failed else "quiet": (2,)},
        )
        for outcome in Outcome
    ),
    *counting("Mispredicting", mispredictions),
    Case(
        "MoveStuck",
        "thirty minutes",
        [series("oldest_move_in_flight_seconds", {0: 1799, 1: 1800, 2: 0})],
        quiet=(0.5, 2),
        firing=(1,),
        labels={},
    ),
    overdue("eight days", *leads(), due_since({0: 0, 1: 60}), quiet=(8 * DAY,), firing=(8 * DAY + 1,)),
    overdue("no run is due", *leads(), due_since({0: 60, 8 * DAY: 0}), quiet=(8 * DAY + 1,)),
    overdue("deleted", *deletes_the_policy(8 * DAY), due_since({0: 60, 8 * DAY: None}), quiet=(8 * DAY + 1,)),
    overdue(
        "a change of leader does not resolve it",
        *leads(end=8 * DAY + 2),
        *leads(8 * DAY + 3, pod="b"),
        due_since({0: 60, 8 * DAY + 2: None}),
        due_since({8 * DAY + 4: 60}, "b"),
        firing=(8 * DAY + 2, 8 * DAY + 3, 8 * DAY + 4),
    ),
    blocked("three times the tolerance for six hours", *leads(), *plan({0: 35}), quiet=(359,), firing=(360,)),
    blocked("just under three times", *leads(), *plan({0: 34.9}), quiet=(360,)),
    blocked("far out of balance, but fixable", *leads(), *plan({0: 90}, fixable=61), quiet=(360,)),
    blocked("mended just in time", *leads(), *plan({0: 50, 359: 10}), quiet=(360,)),
    blocked("deleted in time", *deletes_the_policy(359), *plan({0: 50, 359: None}), quiet=(360,)),
    blocked(
        "a change of leader does not restart the clock",
        *leads(end=100),
        *leads(102, pod="b"),
        *plan({0: 50, 100: None}),
        *plan({105: 50}, "b"),
        quiet=(359,),
        firing=(360,),
    ),
    blocked(
        "the new leader's plan counts at once",
        *leads(end=357),
        *leads(358, pod="b"),
        *plan({0: 50, 357: None}),
        *plan({359: 10}, "b"),
        quiet=(360,),
    ),
]


def seconds(minutes):
    return f"{round(minutes * 60)}s"


def samples(changes, scrape, end):
    at = {round(minute / scrape): value for minute, value in changes.items()}
    words, value = [], None
    for step in range(round(end / scrape) + 1):
        before, value = value, at.get(step, value)
        words.append(str(value) if value is not None else "_" if before is None else "stale")
    return " ".join(words)


def rule_test(case):
    rule = RULES[case.alert]
    summary = re.sub(
        r"{{ \$labels\.(\w+) }}", lambda name: case.labels[name[1]], rule["annotations"]["summary"]
    )
    alert = {"exp_labels": rule["labels"] | case.labels, "exp_annotations": {"summary": summary}}
    minutes = sorted([*case.quiet, *case.firing])
    return {
        "interval": seconds(case.scrape),
        "input_series": [
            {"series": name, "values": samples(changes, case.scrape, minutes[-1])}
            for name, changes in case.series
        ],
        "alert_rule_test": [
            {
                "alertname": rule["alert"],
                "eval_time": seconds(minute),
                "exp_alerts": [alert] if minute in case.firing else [],
            }
            for minute in minutes
        ],
    }


@pytest.mark.parametrize(("alert", "evaluation"), sorted({(case.alert, case.evaluation) for case in CASES}))
def test_an_alert_fires_from_its_threshold_and_not_before(alert, evaluation, tmp_path):
    cases = [case for case in CASES if (case.alert, case.evaluation) == (alert, evaluation)]
    # Only its own rule: promtool would evaluate all of them at each step of up to eight days.
    rules, tests = tmp_path / "rules.json", tmp_path / "tests.json"
    rules.write_text(json.dumps({"groups": [{"name": "alone", "rules": [RULES[alert]]}]}))
    suite = {
        "rule_files": [rules.name],
        "evaluation_interval": seconds(evaluation),
        "tests": [{"name": case.name, **rule_test(case)} for case in cases],
    }
    tests.write_text(json.dumps(suite))
    run(PROMTOOL, "test", "rules", tests)


def test_every_alert_is_tested_on_both_sides_of_its_threshold():
    assert {case.alert for case in CASES if case.quiet and case.firing} == set(RULES)


def test_prometheus_accepts_the_file_as_it_is():
    assert f"{len(RULES)} rules found" in run(PROMTOOL, "check", "rules", ALERTS).stdout
