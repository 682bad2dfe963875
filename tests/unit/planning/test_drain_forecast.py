"""What the forecast of a drain says, and how the command reads its flags."""

import json
from collections import Counter

import pytest

from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube.selectors import selects
from kube_rebalancer.model.values.selector_text import parse_selector
from tests.support.builders import (
    ZONE,
    apart,
    budget,
    deployment,
    job,
    merged,
    mounting,
    near,
    node,
    pod,
    policy,
    singles,
    spread,
)
from tests.support.commands import ROOT, cli, cli_json, error_line
from tests.support.drainers import problems_of
from tests.support.drains import drained
from tests.support.offline import as_list, changed, expand, forecast_of, plan_of
from tests.support.seeds import cases

RECREATE = {"strategy": {"type": "Recreate"}}


def counted_budget(app, pods, needed, **fields):
    counts = {"expectedPods": pods, "currentHealthy": pods, "desiredHealthy": needed}
    return merged(
        budget(app, minAvailable=needed),
        {"status": {**counts, "disruptionsAllowed": pods - needed}, **fields},
    )


def forecast(*objects, nodes="a", **options):
    return forecast_of(expand([node("a"), node("b"), *objects]), list(nodes), **options)


def test_a_pod_that_can_surge_is_a_problem_only_for_a_drain_by_evictions():
    plan = forecast(*singles(2), counted_budget("one0", 1, 1))
    assert [(move["to"], move["strategy"], move["reason"]) for move in plan["moves"]] == [
        ("b", "Surge", "Evacuation")
    ] * 2
    assert plan["problems"] == []
    assert problems_of(plan, "withoutSurges") == [
        ("one0", "DisruptionBudget", True),
        ("one1", "Downtime", True),
    ]


def test_each_kind_of_problem_is_named_with_its_cure():
    plan = forecast(
        deployment("lone", "100m", on={"a": 1, "b": 1}, affinity=apart("lone")),
        deployment("held", "100m", on={"a": 1}, own=RECREATE),
        counted_budget("held", 1, 1),
        deployment("sole", "100m", on={"a": 1}, own=RECREATE),
        deployment("store", on={"a": 1}, **mounting("100m", data="/var/lib/store")),
        deployment("twice", "100m", on={"a": 1, "b": 2}),
        counted_budget("twice", 3, 1),
        counted_budget("twice", 3, 1, metadata={"name": "again"}),
        deployment("sticky", "100m", on={"a": 1, "b": 1}, nodeName="a"),
        pod("bare", on="a"),
    )
    assert problems_of(plan) == [
        ("bare", "BarePod", True),
        ("held", "DisruptionBudget", True),
        ("lone", "NoFit", True),
        ("sole", "Downtime", True),
        ("sticky", "WouldReturn", True),
        ("store", "LocalStorage", True),
        ("twice", "MultipleBudgets", True),
    ]
    assert all(
        each["remedy"].endswith(".") or each["remedy"].startswith("kubectl ") for each in plan["problems"]
    )
    assert plan["missingFlags"] == ["--delete-emptydir-data", "--force"]
    costs = {
        each["name"]: (each["ready"], each["fewestReady"], each["readyAfter"]) for each in plan["workloads"]
    }
    assert [costs[name] for name in ("lone", "sole", "store")] == [(2, 1, 1), (1, 0, 1), (1, 1, 1)]


def test_where_there_is_room_for_either_of_two_both_are_uncertain():
    plan = forecast(deployment("ballast", "1", on={"b": 1}), *singles(2, "2"))
    assert [each for each in problems_of(plan) if each[1] == "NoFit"] == [
        ("one0", "NoFit", False),
        ("one1", "NoFit", False),
    ]


def test_of_replicas_behind_a_budget_one_is_left_pending_and_the_rest_are_blocked():
    plan = forecast(
        deployment("web", "1", on={"a": 3}), counted_budget("web", 3, 2), pod("ballast", "3500m", on="b")
    )
    assert Counter(problems_of(plan)) == {("web", "NoFit", True): 1, ("web", "DisruptionBudget", True): 2}


def test_a_replacement_that_may_preempt_is_not_certain_to_stay_pending():
    plan = forecast(deployment("urgent", "3", on={"a": 1, "b": 0}, priority=10), pod("ballast", "2", on="b"))
    (problem,) = (each for each in plan["problems"] if each["reason"] == "NoFit")
    assert not problem["certain"]
    assert "preempt" in problem["message"]


@pytest.mark.parametrize("steering", [False, True])
def test_the_pod_with_the_fewest_options_goes_first_and_keeps_its_room(steering):
    picky = deployment("picky", "1500m", on={"a": 2}, nodeSelector={"disk": "ssd"})
    nodes = [node("a", "8", labels={"disk": "ssd"}), node("b", labels={"disk": "ssd"}), node("c", "2")]
    plan = forecast_of(
        expand([*nodes, picky, deployment("any", "1200m", on={"a": 1})]), ["a"], steering=steering
    )
    assert sorted((move["workload"]["name"], move["to"]) for move in plan["moves"]) == [
        ("any", "c"),
        ("picky", "b"),
        ("picky", "b"),
    ]


def test_a_pod_follows_the_one_that_it_must_be_near():
    plan = forecast(
        deployment("first", "100m", on={"a": 1}), deployment("after", on={"a": 1}, affinity=near("first"))
    )
    assert [(move["workload"]["name"], move["strategy"]) for move in plan["moves"]] == [
        ("first", "Surge"),
        ("after", "Surge"),
    ]


def test_a_pod_that_its_own_old_pod_keeps_out_is_evicted():
    nodes = [node("a", zone="x"), node("b", zone="x"), node("c", zone="y")]
    plan = forecast_of(
        expand([*nodes, deployment("web", on={"a": 1, "c": 1}, affinity=apart("web", ZONE))]), ["a"]
    )
    assert [(move["strategy"], move["to"]) for move in plan["moves"]] == [("Evict", "b")]
    assert plan["problems"] == []


def test_a_cordoned_node_still_counts_in_a_required_spread_which_only_a_surge_gets_past():
    plan = forecast(
        deployment("web", on={"a": 1, "b": 1}, topologySpreadConstraints=spread("web", hard=True))
    )
    assert (plan["problems"], problems_of(plan, "withoutSurges")) == ([], [("web", "NoFit", True)])


def test_a_pod_that_tolerates_the_cordon_may_come_back_unless_it_is_steered():
    objects = [
        deployment("agent", on={"a": 1, "b": 1}, tolerations=[{"operator": "Exists"}]),
        pod("ballast", "3", on="b"),
    ]
    assert ("agent", "WouldReturn") in [each[:2] for each in problems_of(forecast(*objects))]
    assert forecast(*objects, steering=True)["problems"] == []


def test_a_steered_drain_leaves_less_to_rebalance_than_the_scheduler_does():
    left = Counter()
    for seed in range(40, 40 + cases(2)):
        objects = drained("rolling-upgrade", seed)
        layout = Counter()
        for each in objects:
            layout.update(each.get("on", {}))
        busiest = [name for name, _ in layout.most_common(1)]
        for steering in (False, True):
            after = expand(objects)
            landings = {
                move["pod"]: move["to"] for move in forecast_of(after, busiest, steering=steering)["moves"]
            }
            after = [
                merged(each, {"spec": {"nodeName": landings[name]}})
                if each["kind"] == "Pod" and name in landings
                else each
                for each in after
                if (name := each["metadata"]["name"]) not in busiest
            ]
            left[steering] += plan_of(after, True, advise=False)["moveCount"]
    assert left[True] < left[False]


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "cluster.json"
    path.write_bytes(as_list(expand([node("a"), node("b"), *singles(1), pod("bare", on="b")])))
    return path


def test_check_exits_with_3_only_if_there_are_problems(saved):
    assert "No problem" in cli("drain", "a", "--dry-run=server", "--check", "-f", saved).stdout
    plan = json.loads(cli("drain", "b", "--dry-run", "--check", "-f", saved, "-o", "json", code=3).stdout)
    assert (plan["kind"], plan["nodes"], plan["problems"][0]["pod"]) == ("DrainPlan", ["b"], "bare")
    cli("drain", "b", "--dry-run", "-f", saved)


def test_check_exits_with_3_for_a_drain_that_would_be_refused_for_a_flag():
    cluster = as_list(expand([node("a"), node("b"), deployment("agent", kind="DaemonSet")]))
    check = "drain", "a", "--dry-run", "--check", "-f", "-"
    assert "The drain needs --ignore-daemonsets" in cli(*check, stdin=cluster, code=3).stdout
    cli(*check, "--ignore-daemonsets", stdin=cluster)


@pytest.mark.parametrize(
    "declaration", [{"allow": ["LocalStorage"]}, {"protect": {"disposableVolumes": ["db"]}}]
)
@pytest.mark.parametrize(
    ("scope", "missing"),
    [
        ({}, []),
        ({"podSelector": {"matchLabels": {"app": "other"}}}, ["--delete-emptydir-data"]),
        ({"annotations": {"dry-run": "true"}}, ["--delete-emptydir-data"]),
    ],
    ids=["its pod", "another's pod", "a draft"],
)
def test_a_policy_waives_the_flag_only_for_its_own_pods_and_once_it_is_live(declaration, scope, missing):
    plan = forecast(deployment("db", on={"a": 1}, **mounting(db="/data")), **declaration, **scope)
    assert plan["missingFlags"] == missing


def test_an_ephemeral_volume_is_named_as_lost():
    disk = {"name": "work", "ephemeral": {}}
    plan = forecast(deployment("web", on={"a": 1, "b": 1}, volumes=[disk]))
    assert ("web", "LocalStorage", True) in problems_of(plan)


def jobs_pods(count, failed=0, **own):
    batch = merged(job("batch", on={"a": count}, own=own), {"status": {"failed": failed}})
    return [node("a"), node("b"), *expand([batch])[1:], {key: batch[key] for key in batch.keys() - {"on"}}]


def failing_on(operator, *codes):
    return {"rules": [{"action": "FailJob", "onExitCodes": {"operator": operator, "values": codes}}]}


@pytest.mark.parametrize(
    ("objects", "problems"),
    [
        (jobs_pods(1, 5), 0),
        (jobs_pods(1, 6), 1),
        (jobs_pods(2, backoffLimit=2), 0),
        (jobs_pods(3, backoffLimit=2), 3),
        (jobs_pods(1, podFailurePolicy=failing_on("In", 42)), 0),
        (jobs_pods(1, podFailurePolicy=failing_on("NotIn", 42)), 1),
        (jobs_pods(1)[:-1], 1),
    ],
    ids=["a retry", "none", "one for each", "too few", "another code", "any code", "unread"],
)
def test_a_job_is_a_problem_unless_it_is_known_to_survive_the_eviction_of_all_its_pods(objects, problems):
    assert problems_of(forecast_of(objects, ["a"])) == [("batch", "Job", True)] * problems


def test_a_snapshot_of_format_4_keeps_jobs_restart_policies_and_how_many_a_rollout_may_stop():
    """The file is as the release that brought this format wrote it, and is never to be regenerated."""
    path = ROOT / "tests" / "formats" / "snapshot-4.json"
    assert json.loads(path.read_text())["formatVersion"] == 4
    plan = cli_json("drain", "a", "--dry-run", "-f", path)
    assert problems_of(plan) == [("elected", "Downtime", True), ("flow", "Job", True), ("once", "Job", True)]


@pytest.mark.parametrize(
    ("flags", "missing"), [(["--force", "--force=false"], ["--force"]), (["--force=false", "--force"], [])]
)
def test_of_a_repeated_switch_the_last_counts_as_for_kubectl(saved, flags, missing):
    plan = json.loads(cli("drain", "b", "--dry-run", *flags, "-f", saved, "-o", "json").stdout)
    assert plan.get("missingFlags", []) == missing


def test_a_policy_that_only_evicts_makes_the_downtime_ours(saved):
    evicting = json.dumps(policy(strategy="Evict"))
    assert (
        "Downtime"
        in cli("drain", "a", "--dry-run", "--check", "-f", saved, "--policy=-", stdin=evicting, code=3).stdout
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--dry-run"], "name the nodes"),
        (["a", "-l", "x=y", "--dry-run"], "not both"),
        (["-l", " ", "--dry-run"], "name the nodes"),
        (["-l", "x=y", "--dry-run"], "matches no node"),
        (["-l", "x in y", "--dry-run"], "not a selector"),
        (["aa", "--dry-run"], "did you mean a?"),
        (["a"], "need --dry-run"),
        (["a", "--dry-run=none"], "need --dry-run"),
        (["a", "--dry-run", "--timeout=5"], "--timeout"),
        (["a", "--dry-run", "--disable-eviction"], "budgets"),
    ],
)
def test_bad_flags_get_one_clear_line(saved, arguments, words):
    assert words in error_line(cli("drain", *arguments, "-f", saved, code=2))


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("a=1", True),
        ("a == 1, example.com/b!=x", True),
        ("a!=1", False),
        ("a in (2, 1),c notin (1)", True),
        ("a notin (1)", False),
        ("a,!c", True),
        ("!a", False),
        ("empty=", True),
    ],
)
def test_selectors_read_as_in_kubectl(text, matches):
    assert selects(parse_selector(text).compile(), {"a": "1", "example.com/b": "y", "empty": ""}) == matches


@pytest.mark.parametrize("text", ["a=1,", ",a", "a b", "a=(1)", "a in 1", "a:1", "=1", "a" * 20_000])
def test_what_is_no_selector_is_refused(text):
    with pytest.raises(InputError):
        parse_selector(text)


def test_a_pod_that_a_budget_holds_only_until_an_unready_sibling_is_replaced_may_stay_pending_too():
    counts = {"status": {"currentHealthy": 1, "disruptionsAllowed": 0}}
    objects = [
        node("a"),
        node("b", "1500m"),
        deployment("web", "1", on={"a": 2}),
        merged(counted_budget("web", 2, 1), counts),
    ]
    objects = changed(expand(objects), "Pod", "web-0", status={"conditions": []})
    plan = forecast_of(objects, ["a"])
    assert ("web", "NoFit", False) in problems_of(plan) + problems_of(plan, "withoutSurges")
