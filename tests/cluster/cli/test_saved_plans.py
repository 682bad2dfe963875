"""`apply --plan` makes the moves that were reviewed, and no others."""

import json

import pytest

from kube_rebalancer.model.kube import kinds
from tests.support.builders import OURS, budget, node, piled, pod, policy, singles
from tests.support.cluster import load_scenario
from tests.support.commands import cli, error_line, outcomes
from tests.support.drains import drained
from tests.support.proxy import Proxy
from tests.support.witness import Witness


@pytest.fixture
def save(cluster, tmp_path):
    """Plans, and gives the plan and the flag that carries it out."""

    def saving(*flags, **spec):
        plan, path = cluster.plan(*flags, **spec), tmp_path / "plan.json"
        path.write_text(json.dumps(plan))
        return plan, f"--plan={path}"

    return saving


def routes(moves, destination="to"):
    return sorted((move["pod"], move[destination]) for move in moves)


def skipped(run):
    return {each["pod"]: each["reason"] for each in run.get("skipped", ())}


@pytest.mark.large
def test_a_large_steered_plan_is_carried_out_move_for_move_and_only_once(cluster, save):
    budgets = [
        each for each in load_scenario("rolling-upgrade")["objects"] if each["kind"] == "PodDisruptionBudget"
    ]
    cluster.arrange(*drained("rolling-upgrade", 0), *budgets)
    plan, flag = save("--steering", balance={"tolerancePoints": 3})
    assert any(move.get("sameStep") for move in plan["moves"]), "no step of several moves is tried"
    assert cluster.plan("--steering", balance={"tolerancePoints": 3})["id"] == plan["id"]
    with Witness(cluster.sandbox) as witness:
        run = cluster.apply(flag)
        again = cluster.apply(flag, "--ignore-cooldowns")
    assert (run["result"], run["plan"], skipped(run)) == ("Completed", plan["id"], {})
    assert routes(run["moves"], "landedOn") == routes(plan["moves"])
    assert run["imbalance"] == plan["imbalance"]
    assert witness.dipped == []
    assert len(witness.arrived) == plan["moveCount"]
    assert (again["result"], again["moves"], set(skipped(again).values())) == ("Incomplete", [], {"Gone"})


@pytest.mark.parametrize("flags", [(), ("--steering",)], ids=["unsteered", "steered"])
def test_a_reviewed_pod_that_was_deleted_gets_no_substitute(cluster, save, flags):
    cluster.arrange(node("a"), node("b"), *singles(8))
    plan, flag = save(*flags)
    gone, *rest = plan["moves"]
    cluster.kubectl("cordon", "b")
    cluster.api.write("DELETE", kinds.POD.path("default", gone["pod"]), {})
    cluster.wait(lambda: cluster.layout() == {"a": 8}, "its replacement")
    cluster.await_settled()
    cluster.uncordon(["b"])
    with Witness(cluster.sandbox) as witness:
        run = cluster.apply(flag)
        cluster.await_settled()
    assert routes(run["moves"], "landedOn") == routes(rest)
    assert witness.removed_names == {move["pod"] for move in rest}
    assert skipped(run) == {gone["pod"]: "Gone"}
    assert (run["result"], run["state"]) == ("Incomplete", "Fixable")
    assert f"3 of the 4 moves of plan {plan['id']} made, and 1 skipped (1 Gone)" in run["message"]


@pytest.mark.parametrize("flags", [(), ("--steering",)], ids=["unsteered", "steered"])
def test_no_pod_goes_to_another_node_when_the_reviewed_one_will_not_do(cluster, save, flags):
    cluster.arrange(*piled())
    plan, flag = save(*flags)
    cluster.add(node("c"))
    cluster.kubectl("cordon", "b")
    pods = cluster.pod_names()
    run = cluster.apply(flag)
    assert (run["moves"], cluster.pod_names()) == ([], pods)
    assert skipped(run) == {move["pod"]: "NoFit" if flags else "Outdated" for move in plan["moves"]}
    assert cluster.plan(*flags)["moves"]


def test_steering_takes_an_unsteered_plan_to_its_reviewed_nodes(cluster, save):
    cluster.arrange(*piled())
    plan, flag = save()
    cluster.add(node("larger", "6", "12Gi"))
    run = cluster.apply(flag, "--steering")
    assert routes(run["moves"], "landedOn") == routes(plan["moves"])


def test_a_move_that_would_no_longer_help_is_skipped(cluster, save):
    cluster.arrange(node("a"), node("b"), *singles(4))
    _, flag = save("--steering")
    cluster.add(pod("ballast", "1600m", "3200Mi", on="b"))
    run = cluster.apply(flag)
    assert (run["moves"], set(skipped(run).values())) == ([], {"NoGain"})


def test_a_saved_plan_overrides_no_protection_budget_cooldown_or_limit(cluster, save):
    cluster.arrange(node("a"), node("b"), *singles(8))
    plan, flag = save("--steering")
    opted_out, budgeted, first, second = plan["moves"]
    cluster.kubectl("annotate", "pod", opted_out["pod"], f"{OURS}skip=true")
    cluster.add(budget(budgeted["workload"]["name"], maxUnavailable=0))
    pinned = {opted_out["pod"]: "OptedOut", budgeted["pod"]: "DisruptionBudget"}

    young = cluster.apply(flag, protect={"minPodAge": "1h"})
    assert skipped(young) == pinned | {first["pod"]: "TooYoung", second["pod"]: "TooYoung"}
    assert cluster.apply(flag, suspend=True)["result"] == "Suspended"
    limited = cluster.apply(flag, limits={"maxMoves": 1})
    assert (limited["result"], routes(limited["moves"])) == ("MoveLimit", routes([first]))
    assert skipped(limited) == pinned | {second["pod"]: "NotReached"}


def test_each_move_is_checked_again_just_before_it_starts(cluster, save):
    cluster.arrange(node("a"), node("b"), *singles(4, cpu="800m"))
    plan, flag = save("--steering")
    first, second = plan["moves"]
    cluster.kubelet.hold()
    process = cluster.start_apply(None, flag, limits={"maxConcurrent": 1})
    cluster.wait(lambda: cluster.marked("created"), "the first move")
    cluster.kubectl("annotate", "pod", second["pod"], f"{OURS}skip=true")
    cluster.kubelet.release()
    run = cluster.finish_apply(process)
    assert (routes(run["moves"]), skipped(run)) == (routes([first]), {second["pod"]: "OptedOut"})


def test_evictions_are_carried_out_from_yaml_after_a_prompt_that_shows_them(cluster, tmp_path):
    cluster.arrange(*piled(), policy(strategy="Evict"))
    path = tmp_path / "plan.yaml"
    path.write_text(cluster.cli("plan", "-o", "yaml").stdout)
    pods = cluster.pod_names()
    declined = cluster.cli("apply", f"--plan={path}", stdin="n\n")
    assert "2 of its 2 moves can be made now" in declined.stderr
    assert "Move 2 pods in" in declined.stderr
    assert cluster.pod_names() == pods
    run = json.loads(cluster.cli("apply", f"--plan={path}", "-o", "json", stdin="y\n").stdout)
    assert outcomes(run) == ["Moved"] * 2
    assert all(move["pod"] in declined.stderr and move["strategy"] == "Evict" for move in run["moves"])


def test_a_plan_made_offline_from_a_snapshot_is_carried_out(cluster):
    cluster.arrange(*piled(), policy())
    snapshot = cluster.cli("snapshot").stdout
    plan = cli("plan", "-f", "-", "-o", "json", "--steering", stdin=snapshot).stdout
    run = json.loads(cluster.cli("apply", "--plan=-", "--yes", "-o", "json", stdin=plan).stdout)
    assert outcomes(run) == ["Moved"] * 2


def test_a_plan_for_another_cluster_writes_nothing(cluster, save, tmp_path):
    cluster.arrange(*piled())
    plan, _ = save()
    assert plan["cluster"] == cluster.api.get(kinds.NAMESPACE.path(name="kube-system"))["metadata"]["uid"]
    nameless = json.loads(cli("plan", "--example", "-o", "json").stdout) | {"cluster": ""}
    with Proxy(cluster.sandbox) as proxy:
        kubeconfig = cluster.sandbox.write_kubeconfig("applier", cluster.sandbox.admin_token, proxy.url)
        for foreign, words in (
            (plan | {"cluster": "other"}, "another cluster"),
            (nameless, "none of its pods"),
        ):
            done = cli(
                "apply", "--plan=-", "-y", f"--kubeconfig={kubeconfig}", stdin=json.dumps(foreign), code=2
            )
            assert words in error_line(done)
    assert {each.method for each in proxy.requests} == {"GET"}
