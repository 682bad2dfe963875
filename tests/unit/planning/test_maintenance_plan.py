"""The forecast of a patch night, and how `maintain` reads its flags."""

import pytest

from kube_rebalancer.model.policy.spec import Policy
from kube_rebalancer.planning.drain.request import DrainRequest
from kube_rebalancer.planning.maintenance.waves import Waves
from kube_rebalancer.planning.situation import Situation
from tests.support.builders import CONTROL_PLANE, HOST, ZONE, budget, deployment, job, node, singles
from tests.support.commands import cli, cli_json, error_line
from tests.support.drains import drained
from tests.support.offline import NOW, as_list, expand, snapshot_of

STATEFUL = {"kind": "StatefulSet", "own": {"podManagementPolicy": "Parallel"}}


def plan_for(objects, *flags, code=0):
    return cli_json(
        "maintain", "--all", "--dry-run", "-f", "-", *flags, stdin=as_list(expand(objects)), code=code
    )


def waves_of(plan):
    return ["".join(each["nodes"]) for each in plan["waves"]]


def test_the_cheapest_node_goes_first_one_with_a_job_last_and_pods_go_to_nodes_that_are_done():
    db = deployment("db", on={"b": 1}, **STATEFUL)
    plan = plan_for(
        [*map(node, "abcd"), job("task", on={"a": 1}), db, deployment("web", on={"c": 2, "d": 3})]
    )
    assert (waves_of(plan)[0], waves_of(plan)[-1]) == ("c", "a")
    for number, wave in enumerate(plan["waves"][1:], 1):
        assert {each["to"] for each in wave["moves"]} <= set(waves_of(plan)[:number])
    (prospect,) = (each for each in plan["workloads"] if each["name"] == "db")
    assert (prospect["podsReplaced"], prospect["fewestReady"], plan["warnings"]) == (1, 0, [])


def test_pods_that_are_tied_to_a_zone_do_not_leave_two_nodes_for_the_rebalance_to_fill():
    nodes = [node(name, zone=zone) for name, zone in zip("abcd", "xxyy", strict=True)]
    free = [deployment(f"{name}{n}", "250m", on={name: 1}) for name in "abc" for n in range(6)]
    tied = [deployment(f"d{n}", "250m", on={"d": 1}, nodeSelector={ZONE: "y"}) for n in range(6)]
    plan = plan_for([*nodes, *free, *tied], "--steering")
    assert {each["to"] for each in plan["rebalance"]} == {waves_of(plan)[-1]}
    assert plan["imbalance"]["after"] <= 10


@pytest.mark.parametrize(
    ("newcomers", "expected"),
    [
        ([], "c"),
        ([job("task", on={"c": 1})], "a"),
        ([deployment("frozen", on={"c": 1}), budget("frozen", maxUnavailable=0)], "a"),
    ],
    ids=["nothing", "a Job", "a budget that blocks"],
)
def test_a_night_keeps_to_its_order_unless_something_has_come_to_the_next_node(newcomers, expected):
    snapshot = snapshot_of(expand([*map(node, "abc"), deployment("web", on={"b": 1, "c": 2}), *newcomers]))
    request = DrainRequest(node_names=(), node_selector=())
    waves = Waves(snapshot, Policy(), Situation(now=NOW), request, "abc")
    assert waves.next_wave(1, planned="cba").nodes == [expected]


def test_a_pod_that_restarts_twice_is_named_with_the_reason():
    pools = [node(name, labels={"pool": pool}) for name, pool in zip("abcd", "xxyy", strict=True)]
    apps = (
        deployment(pool, on=dict.fromkeys(names, 1), nodeSelector={"pool": pool}, **STATEFUL)
        for pool, names in (("x", "ab"), ("y", "cd"))
    )
    reasons = [each["message"].rpartition("as ")[2] for each in plan_for([*pools, *apps])["warnings"]]
    assert reasons == ["it is on the first node", "no finished node can take it"]


def test_a_node_that_is_down_at_the_start_takes_pods_once_it_has_had_its_turn():
    down = node("a", status={"conditions": [{"type": "Ready", "status": "False"}]})
    plan = plan_for([down, node("b"), deployment("db", on={"b": 2}, **STATEFUL)])
    assert (waves_of(plan), [each["problems"] for each in plan["waves"]]) == (["a", "b"], [[], []])
    assert plan["workloads"][0]["fewestReady"] == 1


def test_a_wave_is_as_wide_as_the_limit_and_the_room_allow():
    nodes, on = list(map(node, "abcdefg")), dict.fromkeys("abcdefg", 1)
    assert [
        len(e) for e in waves_of(plan_for([*nodes, deployment("web", on=on)], "--max-unavailable=3"))
    ] == [1, 3, 3]
    tight = plan_for([*nodes, deployment("web", "1", on=dict.fromkeys(on, 3))], "--max-unavailable=100%")
    assert (max(map(len, waves_of(tight))), [p for each in tight["waves"] for p in each["problems"]]) == (
        1,
        [],
    )


def test_control_plane_nodes_and_those_whose_pods_can_only_wait_go_alone():
    masters = [node(name, labels={CONTROL_PLANE: ""}) for name in "xy"]
    local = [deployment(f"on-{name}", on={name: 1}, nodeSelector={HOST: name}, **STATEFUL) for name in "de"]
    plan = plan_for([*map(node, "abcde"), *masters, *local], "--max-unavailable=9")
    assert (waves_of(plan)[:2], sorted(waves_of(plan)[2:])) == (["a", "bc"], list("dexy"))
    assert plan["missingFlags"] == ["--allow-pending"]


def test_check_goes_by_the_severities_of_all_waves():
    frozen = deployment("frozen", on={"b": 2}), budget("frozen", maxUnavailable=0)
    objects = [*map(node, "abc"), *singles(1), *frozen]
    assert waves_of(plan_for(objects, "--check", code=3))[-1] == "b"
    assert plan_for(objects, "--check", "--fail-on=Loss,Outage")["kind"] == "MaintenancePlan"


def test_thirty_nodes_of_which_ten_may_go_together_take_at_most_five_waves_and_nothing_dips():
    plan = plan_for(drained("zone-returns", 0), "--max-unavailable=10")
    assert len(plan["waves"]) <= 5
    assert all(each["fewestReady"] == each["ready"] and not each["pending"] for each in plan["workloads"])


@pytest.mark.parametrize("flags", [(), ("--detail",), ("-o", "html")], ids=str)
def test_text_from_a_cluster_stays_text(flags):
    objects = [node("<i>\x1b[2J"), node("b"), deployment("<script>", on={"b": 1}, **STATEFUL)]
    shown = cli("maintain", "--all", "--dry-run", "-f", "-", *flags, stdin=as_list(expand(objects))).stdout
    assert ("\x1b" in shown, "&lt;script&gt;" in shown, "Downtime" in shown) == (False, "html" in flags, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--", "true"], "name the nodes"),
        (["a", "--all", "--", "true"], "only one of these"),
        (["--all"], "give the command"),
        (["--all", "--", "ssh $NODE reboot"], "there is no program"),
        (["--all", "--max-unavailable=0", "--", "true"], "--max-unavailable"),
        (["--all", "--max-unavailable=101%", "--", "true"], "--max-unavailable"),
        (["--all", "--node-timeout=0s", "--", "true"], "--node-timeout"),
        (["--all", "--rerun", "--", "true"], "need --resume"),
        (["--all", "--report=/no/such/folder/night.html", "--", "true"], "cannot be written"),
        (["--all", "--example", "--", "true"], "need --dry-run"),
        (["--abort", "--all"], "stands alone"),
    ],
)
def test_bad_input_is_a_clear_error_before_any_cluster_is_asked(arguments, words):
    assert words in error_line(cli("maintain", *arguments, code=2))
