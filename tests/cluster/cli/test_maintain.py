"""`maintain`: a whole patch night, and each way in which one stops."""

import pytest

from kube_rebalancer.model.kube import kinds
from tests.support.builders import (
    HOST,
    budget,
    deployment,
    job,
    node,
    resource,
    singles,
    taint,
    volume,
)
from tests.support.charts import enable_direct_steering
from tests.support.commands import error_line
from tests.support.drainers import guard
from tests.support.nights import Night
from tests.support.witness import Witness

WEB = deployment("web", "1", on={"a": 1, "b": 2})


@pytest.fixture
def night(cluster):
    return Night(cluster)


@pytest.fixture
def pair(cluster, night):
    """Node a is the cheaper, and so goes first."""
    cluster.arrange(node("a"), node("b"), WEB)
    return night


@pytest.mark.early
@pytest.mark.parametrize("flags", [(), ("--steering",)], ids=["unsteered", "steered"])
def test_every_node_is_maintained_and_the_account_is_what_a_watcher_saw(cluster, night, tmp_path, flags):
    db = deployment("db", on={"b": 1, "c": 1}, kind="StatefulSet", own={"podManagementPolicy": "Parallel"})
    only = deployment("only", on={"c": 1}, own={"strategy": {"type": "Recreate"}})
    web = deployment("web", on={"a": 1, "b": 2, "c": 2})
    cluster.arrange(
        *map(node, "abc"), web, db, only, budget("db", maxUnavailable=1), job("task", on={"c": 1})
    )
    cluster.kubelet.start_delay = 1
    with Witness(cluster.sandbox) as witness:
        done = night.run("--all", f"--report={tmp_path / 'night.html'}", *flags)
    assert (night.commands_run, night.rebooted(), night.cordoned(), night.leftovers()) == (
        list("abc"),
        list("abc"),
        [],
        [],
    )
    assert ("[b] rebooting" in done.stderr, "Wave 2 of 3: b. About" in done.stderr) == (True, True)
    account = {each["name"]: each for each in done.result["workloads"]}
    assert (sorted(account), len(done.result["restartedJobs"])) == (["db", "only", "web"], 1)
    for app, each in account.items():
        assert each["podsReplaced"] == sum(name == app for name, _ in witness.removed)
        assert each["secondsShort"] == pytest.approx(witness.seconds_short[app], abs=0.7)
        assert each["secondsDown"] == pytest.approx(witness.seconds_down[app], abs=0.7)
    assert (
        account["only"]["podsReplaced"],
        account["only"]["secondsDown"] >= 0.9,
        account["db"]["podsReplaced"],
    ) == (1, True, 2)
    assert (account["web"]["secondsShort"], done.result["rebalance"]["counts"]["moved"] > 0) == (0, True)
    assert "default/only" in (tmp_path / "night.html").read_text()


def test_nodes_go_together_after_the_first_and_one_that_was_cordoned_stays_so(cluster, night):
    cluster.arrange(*map(node, "abcde"), deployment("web", on=dict.fromkeys("bcde", 1)))
    cluster.cordon(["a"])
    result = night.run("--all", "--max-unavailable=40%", "--wait-for=exit", script="true").result
    assert [len(each["nodes"]) for each in result["waves"]] == [1, 2, 2]
    assert (result["cordoned"], night.cordoned(), night.leftovers()) == (["a"], ["a"], [])


def test_a_failed_command_stops_it_and_a_resume_runs_that_one_again(cluster, pair):
    done = pair.run("--all", script="echo no; exit 7", code=1)
    assert "the command for a exited with 7; mend that, and go on with `maintain --resume`" in done.stderr
    assert (pair.cordoned(), done.result["cordoned"], done.result["remaining"]) == (["a"], ["a"], ["a", "b"])
    assert "is under way or was interrupted" in error_line(pair.run("--all", code=1))
    pair.run("--resume")
    assert (pair.commands_run, pair.cordoned(), pair.leftovers()) == (list("aab"), [], [])


def test_a_node_that_does_not_return_stops_it_and_is_only_waited_for_on_a_resume(cluster, pair):
    done = pair.run("--all", "--node-timeout=1s", script="true", code=1)
    assert ("a was not Ready with a new boot ID within 1s" in done.stderr, pair.cordoned()) == (True, ["a"])
    cluster.set_status(kinds.NODE, "a", {"nodeInfo": {"bootID": "at last"}})
    pair.run("--resume")
    assert (pair.commands_run, pair.leftovers()) == (["a", "b"], [])


def test_a_command_whose_outcome_is_unknown_is_not_run_again_without_asking(cluster, pair):
    done = pair.run("--all", "--node-timeout=1s", script="exec sleep 60", code=1)
    assert "did not end within 1s, and was stopped" in done.stderr
    assert "add --rerun or --no-rerun" in pair.run("--resume", code=1).stderr
    assert (pair.commands_run, pair.cordoned()) == (["a"], ["a"])
    pair.run("--resume", "--no-rerun", "--wait-for=exit", script="true")
    assert (pair.commands_run, pair.leftovers()) == (["a", "b"], [])


def test_a_workload_that_does_not_recover_stops_it_with_that_node_cordoned_again(cluster, night):
    local = deployment("local", on={"a": 1}, kind="StatefulSet", nodeSelector={HOST: "a"})
    cluster.arrange(node("a"), node("b"), local)
    cluster.kubelet.hold()
    done = night.run("a", "--allow-pending", code=1, limits={"readyTimeout": "2s"})
    assert ("in vain for default/StatefulSet/local to have 1 Ready" in done.stderr, night.cordoned()) == (
        True,
        ["a"],
    )
    cluster.kubelet.release()
    night.run("--resume", "--allow-pending")
    assert (night.commands_run, night.cordoned(), night.leftovers()) == (["a"], [], [])


def test_harm_that_was_not_forecast_stops_it_before_that_node_is_touched(cluster, pair):
    recreate = """'{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}'"""
    access = f"--kubeconfig={cluster.sandbox.kubeconfig} --cache-dir={cluster.sandbox.folder}/kubectl"
    kubectl = f"{cluster.sandbox.programs}/kubectl {access}"
    script = f"{kubectl} patch deployment web -p {recreate}; {pair.reboot}"
    done = pair.run("--all", script=script, code=1, limits={"readyTimeout": "3s"})
    assert (
        "the drain of b would do more than was forecast: Deployment default/web would fall to 2"
        in done.stderr
    )
    assert (pair.stages(), pair.cordoned()) == ({"a": "Done", "b": "Waiting"}, [])


def test_the_command_waits_until_the_volumes_are_detached(cluster, pair):
    spec = {"attacher": "disk.example.com", "nodeName": "a", "source": {"persistentVolumeName": "disk"}}
    cluster.add(*volume("disk"), resource("storage.k8s.io/v1", "VolumeAttachment", "disk", spec=spec))
    process = pair.start("a")
    cluster.await_words("a: disk to be detached")
    assert pair.commands_run == []
    cluster.api.write("DELETE", kinds.ATTACHMENT.path(name="disk"), {})
    assert cluster.finish_apply(process)["result"] == "Completed"


def test_a_second_one_is_refused_and_abort_takes_the_marks_off(cluster, pair):
    process = pair.start("--all", script="true")
    cluster.wait(lambda: pair.stages().get("a") == "Returning", "the command")
    assert "another `maintain` is running" in error_line(pair.run("--resume", code=1))
    process.terminate()
    assert cluster.finish_apply(process, code=1)["result"] == "Interrupted"
    said = cluster.cli("maintain", "--abort").stderr
    assert ("Not maintained: a b" in said, "kubectl uncordon a" in said, pair.leftovers()) == (True, True, [])
    assert "no maintenance to resume" in error_line(pair.run("--resume", code=1))


def test_a_start_that_was_cut_short_is_resumed_whole_and_a_newer_format_is_refused(cluster, pair):
    """Those of format 1 are as that release wrote them, and must always be read."""

    def mark(text):
        cluster.patch(
            kinds.NODE.path(name="a"), {"metadata": {"annotations": {"kube-rebalancer.io/maintenance": text}}}
        )

    mark('{"version":2}')
    assert "begun by a newer release" in error_line(pair.run("--resume", code=1))
    mark('{"version":1,"stage":"Waiting","allNodes":["a","b"]}')
    pair.run("--resume")
    assert pair.commands_run == ["a", "b"]
    cluster.cordon(["a"])
    mark('{"version":1,"stage":"Returning","bootId":"old","ready":{"default/Deployment/web":3},"budgets":[]}')
    pair.run("--resume")
    assert (pair.commands_run, pair.cordoned(), pair.leftovers()) == (["a", "b"], [], [])


@pytest.mark.parametrize(
    ("flags", "words"), [(["nope"], "there is no node"), (["-l", "pool=none"], "matches no node")], ids=str
)
def test_a_wrong_selection_changes_nothing(cluster, pair, flags, words):
    assert words in error_line(pair.run(*flags, code=2))
    assert (pair.commands_run, pair.leftovers()) == ([], [])


@pytest.mark.early
def test_an_operator_guards_throughout_and_does_not_rebalance_in_between(cluster, night, tmp_path):
    cluster.arrange(
        *map(node, "abcd"), deployment("web", on={"b": 1, "c": 3}), deployment("one", on={"d": 1})
    )
    guard(cluster, tmp_path)
    cluster.wait(lambda: cluster.status().get("history"), "its first run")
    gate = tmp_path / "go-on"
    script = f'[ "$NODE" = a ] || until [ -e {gate} ]; do sleep 0.1; done; {night.reboot}'
    with Witness(cluster.sandbox) as witness:
        process = night.start("a", "b", script=script)
        cluster.wait(lambda: night.stages().get("b") == "Running", "the second wave")
        eager = {"trigger": {"maxWait": "1s"}, "balance": {"tolerancePoints": 5}}
        cluster.patch(kinds.POLICY.path(name="test"), {"spec": eager})
        cluster.wait(
            lambda: "`maintain` is under way" in cluster.condition("Progressing")["message"], "it to wait"
        )
        cluster.kubectl("drain", "d", "--timeout=60s")
        assert len(cluster.status()["history"]) == 1
        gate.touch()
        assert cluster.finish_apply(process)["result"] == "Completed"
    assert witness.dipped == []


@pytest.mark.parametrize(
    "mark",
    [
        {"spec": {"taints": [taint("kops.k8s.io/scheduled-for-update", "PreferNoSchedule")]}},
        {"metadata": {"annotations": {"weave.works/kured-reboot-in-progress": "2030"}}},
    ],
    ids=["kOps", "kured"],
)
def test_under_the_guard_a_steered_replacement_avoids_a_node_whose_turn_is_to_come(cluster, tmp_path, mark):
    cluster.arrange(
        node("a"), node("b", **mark), node("c"), *singles(2), deployment("ballast", "2", on={"c": 1})
    )
    guard(cluster, tmp_path, enable_direct_steering(cluster))
    cluster.kubectl("drain", "a", "--timeout=60s")
    assert cluster.layout() == {"c": 3}
