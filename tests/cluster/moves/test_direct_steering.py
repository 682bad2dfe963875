"""Steering with no webhook: we create the replacement, and hand it to the ReplicaSet."""

import json
import signal

import pytest

from kube_rebalancer.model.kube import kinds
from tests.support.builders import (
    BIN_PACKING,
    OURS,
    budget,
    deployment,
    node,
    piled,
    pod,
    policy,
    singles,
)
from tests.support.charts import enable_direct_steering, operator_api, refusal_of
from tests.support.cluster import load_scenario
from tests.support.commands import cli, error_line, outcomes
from tests.support.drains import drained
from tests.support.preflight import preflight
from tests.support.proxy import LOSE_ANSWER, Proxy
from tests.support.webhooks import mutating
from tests.support.witness import Witness

COST = "controller.kubernetes.io/pod-deletion-cost"
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
UNREADY = {"conditions": [{"type": "Ready", "status": "False"}]}


def name_of(item):
    return item["metadata"]["name"]


def is_hand_over(request):
    return request.is_move_step and b"ownerReferences" in request.body and request.method == "PATCH"


def pile_of_web(cluster, replicas=2, *others):
    cluster.arrange(node("a"), node("b"), deployment("web", "1", on={"a": replicas}), *others)
    return cluster.pod_names()


def await_own_pod(cluster):
    """Our pod once it is bound, and the name of the pod that it is to replace."""
    (ours,) = cluster.until(
        lambda: [each for each in cluster.marked("created") if each["spec"].get("nodeName")], "our pod"
    )
    old_uid = json.loads(ours["metadata"]["annotations"][OURS + "move-record"])["replaces"]
    return name_of(ours), next(name_of(each) for each in cluster.pods() if each["metadata"]["uid"] == old_uid)


@pytest.fixture
def steering(cluster):
    """`apply --steering` in the middle of a move of one of web's two pods. Our pod is not yet Ready."""
    originals = pile_of_web(cluster)
    cluster.kubelet.hold()
    process = cluster.start_apply(None, "--steering")
    return process, originals, *await_own_pod(cluster)


@pytest.mark.large
@pytest.mark.timeout(900)
def test_a_returned_zone_is_filled_to_five_points_with_nothing_installed(bare_cluster):
    cluster = bare_cluster
    budgets = [
        each for each in load_scenario("zone-returns")["objects"] if each["kind"] == "PodDisruptionBudget"
    ]
    cluster.arrange(*drained("zone-returns", 0), *budgets)
    replicas = cluster.replicas()
    with Witness(cluster.sandbox) as witness:
        run = cluster.apply("--steering", balance={"tolerancePoints": 5})
        cluster.assert_whole(replicas)
    assert witness.imbalance() <= 5
    assert set(outcomes(run)) == {"Moved"}
    assert witness.dipped == witness.written == witness.availability_changed == []
    assert sorted(witness.nominated.values()) == sorted(witness.arrived)
    assert witness.removed_names == {move["pod"] for move in run["moves"]}


def test_pods_land_as_nominated_against_a_bin_packing_scheduler_and_end_as_true_replicas(cluster):
    fields = {"annotations": {"note": "kept", COST: "7"}, "labels": {"tier": "front"}}
    cluster.arrange(*map(node, "abc"), *singles(6, **fields), profile=BIN_PACKING)
    before = {each["metadata"]["labels"]["app"]: each["metadata"] for each in cluster.pods()}
    replicas = cluster.replicas()
    with Witness(cluster.sandbox) as witness:
        run = cluster.apply("--steering")
    assert outcomes(run) == ["Moved"] * 4
    assert all(move["certainty"] == "Steered" and move["landedOn"] == move["to"] for move in run["moves"])
    assert cluster.layout() == {"a": 2, "b": 2, "c": 2}
    assert witness.dipped == witness.written == witness.availability_changed == []
    assert len(witness.arrived) == 4
    for metadata in (each["metadata"] for each in cluster.pods()):
        for field in ("labels", "annotations", "ownerReferences", "generateName"):
            assert metadata[field] == before[metadata["labels"]["app"]][field]
    cluster.scale("one0", 0)
    cluster.wait(lambda: not cluster.pods("one0"), "the ReplicaSet to remove the pod")
    assert cluster.replicas() == {**replicas, "one0": 0}


def test_the_operator_steers_with_the_charts_permissions_and_within_its_admission_policy(cluster):
    cluster.arrange(*map(node, "abc"), *singles(6), profile=BIN_PACKING)
    replicas = cluster.replicas()
    cluster.operate(enable_direct_steering(cluster))
    cluster.add(policy())
    assert outcomes(cluster.await_run()) == ["Moved"] * 4
    assert cluster.layout() == {"a": 2, "b": 2, "c": 2}
    cluster.assert_whole(replicas)


def test_without_permission_to_create_pods_nothing_starts_but_a_plan_is_still_made(cluster):
    cluster.arrange(*piled())
    account = f"--kubeconfig={cluster.operator_kubeconfig()}"
    assert cluster.operate("--steering").wait(60) == 1
    assert "missing permission to create pods" in cluster.log()
    flags = ["--steering", "--policy=-", "-o", "json", account]
    refused = cli("apply", "--yes", *flags, stdin=json.dumps(policy()), code=1)
    assert "missing permission to create pods" in error_line(refused)
    plan = json.loads(cli("plan", *flags, stdin=json.dumps(policy())).stdout)
    assert [move["certainty"] for move in plan["moves"]] == ["Steered"] * 2
    assert any("You may not create pods" in note for note in plan["notes"])


@pytest.mark.parametrize("limit", [{"minAvailable": "100%"}, {"minAvailable": 1}, {"maxUnavailable": 1}])
def test_a_budget_that_allows_a_surge_allows_a_steered_one(cluster, limit):
    pile_of_web(cluster, 2, budget("web", **limit))
    with Witness(cluster.sandbox) as witness:
        assert outcomes(cluster.apply("--steering")) == ["Moved"]
    assert witness.dipped == []


def test_a_budget_that_is_tightened_mid_move_keeps_the_old_pod(cluster):
    originals = pile_of_web(cluster)
    cluster.kubelet.hold()
    process = cluster.start_apply(None, "--steering", limits={"readyTimeout": "4s"})
    await_own_pod(cluster)
    cluster.add(budget("web", minAvailable=5))
    cluster.kubelet.release()
    (move,) = cluster.finish_apply(process)["moves"]
    assert (move["outcome"], "disruption budget" in move["message"]) == ("Deferred", True)
    # The budget refuses the eviction of our pod too, so the ReplicaSet was made to drop it.
    cluster.assert_whole({"web": 2})
    assert cluster.pod_names() == originals


def test_with_a_sibling_unready_the_hand_over_waits_and_the_sibling_stays(cluster, steering):
    process, originals, ours, old = steering
    (sibling,) = originals - {old}
    cluster.set_status(kinds.POD, sibling, UNREADY)
    cluster.set_status(kinds.POD, ours, READY)
    cluster.await_words("cannot go yet: too few of the other replicas were available")
    assert cluster.pod_names() == originals | {ours}
    cluster.set_status(kinds.POD, sibling, READY)
    assert outcomes(cluster.finish_apply(process)) == ["Moved"]
    assert cluster.pod_names() == {sibling, ours}


def test_a_sibling_that_fails_in_the_instant_of_the_hand_over_is_reported_as_the_wrong_pod(cluster):
    originals, struck = pile_of_web(cluster), []

    def fail_the_sibling(request):
        if is_hand_over(request) and not struck:
            struck.extend(originals - {name_of(each) for each in cluster.marked("first-to-go")})
            cluster.kubelet.hold()
            cluster.set_status(kinds.POD, struck[0], UNREADY)

    with Proxy(cluster.sandbox, before=fail_the_sibling) as proxy, Witness(cluster.sandbox) as witness:
        run = cluster.finish_apply(cluster.start_apply(proxy.url, "--steering"), code=1)
        cluster.assert_whole({"web": 2})
    assert outcomes(run) == ["WrongPod"]
    assert witness.removed_names == set(struck)
    assert witness.dipped == []


@pytest.mark.parametrize("replicas", [1, 3])
def test_scaling_mid_move_removes_our_pod(cluster, steering, replicas):
    process, _, ours, _ = steering
    with Witness(cluster.sandbox) as witness:
        cluster.scale("web", replicas)
        assert outcomes(cluster.finish_apply(process)) == ["WorkloadChanged"]
        cluster.kubelet.release()
        cluster.assert_whole({"web": replicas})
    assert ours not in cluster.pod_names()
    assert witness.fewest["web"] == min(replicas, 2)


def test_a_rollout_mid_move_leaves_no_pod_of_the_old_template(cluster, steering):
    process, originals, ours, _ = steering
    with Witness(cluster.sandbox) as witness:
        cluster.kubectl("set", "image", "deployment/web", "app=example.invalid/app:2")
        assert outcomes(cluster.finish_apply(process)) == ["WorkloadChanged"]
        cluster.kubelet.release()
        cluster.assert_whole({"web": 2})
    assert not cluster.pod_names() & {ours, *originals}
    assert witness.dipped == []


@pytest.mark.parametrize("cascade", ["background", "foreground"])
def test_deleting_the_deployment_mid_move_leaks_no_pod(cluster, steering, cascade):
    cluster.kubectl("delete", "deployment/web", f"--cascade={cascade}", "--wait=false")
    assert outcomes(cluster.finish_apply(steering[0])) == ["WorkloadChanged"]
    cluster.wait(lambda: not cluster.api.items(kinds.POD.path()), "the pods to go")


def test_when_the_old_pod_is_deleted_mid_move_ours_keeps_the_workload_whole(cluster, steering):
    process, originals, ours, old = steering
    cluster.api.write("DELETE", kinds.POD.path("default", old), {})
    cluster.wait(lambda: len(cluster.pods()) == 3, "the ReplicaSet's own replacement")
    cluster.set_status(kinds.POD, ours, READY)
    assert outcomes(cluster.finish_apply(process)) == ["WorkloadChanged"]
    cluster.assert_whole({"web": 2})
    assert cluster.pod_names() == originals - {old} | {ours}


def test_when_our_pod_is_deleted_mid_move_the_old_one_stays(cluster, steering):
    process, originals, ours, _ = steering
    cluster.api.write("DELETE", kinds.POD.path("default", ours), {})
    assert outcomes(cluster.finish_apply(process)) == ["WorkloadChanged"]
    cluster.assert_whole({"web": 2})
    assert cluster.pod_names() == originals


def test_a_signal_removes_our_pod(cluster, steering):
    process, originals, *_ = steering
    process.send_signal(signal.SIGINT)
    (move,) = cluster.finish_apply(process, code=1)["moves"]
    assert (move["outcome"], "the old pod stays" in move["message"]) == ("Interrupted", True)
    cluster.assert_whole({"web": 2})
    assert cluster.pod_names() == originals


def test_answers_that_are_lost_make_no_second_pod(cluster):
    pile_of_web(cluster)
    answered = set()

    def lose_each_answer_once(request):
        if request.is_move_step and (step := request.body.split(b"resourceVersion")[0]) not in answered:
            answered.add(step)
            return LOSE_ANSWER
        return None

    with Proxy(cluster.sandbox, before=lose_each_answer_once) as proxy, Witness(cluster.sandbox) as witness:
        assert outcomes(cluster.finish_apply(cluster.start_apply(proxy.url, "--steering"))) == ["Moved"]
        cluster.assert_whole({"web": 2})
    assert len(answered) == 5
    assert witness.arrived == [("web", "b")]


@pytest.mark.parametrize(
    ("change", "what"),
    [
        ({"path": "/spec/securityContext", "value": {"runAsUser": 0}}, "security context"),
        ({"path": "/spec/containers/-", "value": {"name": "side", "image": "side"}}, "containers"),
        ({"path": "/spec/schedulingGates", "value": []}, "removes the gate"),
        ({"path": "/spec/tolerations/-", "value": {"key": "spot", "operator": "Exists"}}, "tolerations"),
        ({"path": "/metadata/labels/trusted", "value": "no"}, "labels"),
    ],
)
def test_a_workload_whose_pods_admission_treats_by_their_creator_moves_unsteered(
    cluster, tmp_path, change, what
):
    cluster.arrange(*piled())

    def by_creator(request):
        ours = "controller" not in request["userInfo"]["username"]
        return (
            [{"op": "add", **change}]
            if ours and request["object"]["metadata"]["labels"]["app"] == "app0"
            else []
        )

    with mutating(cluster, tmp_path, by_creator):
        planned = {move["workload"]["name"]: move for move in cluster.plan("--steering")["moves"]}
        screen = cluster.cli("plan", "--steering", "--policy=-", stdin=json.dumps(policy())).stdout
        run = cluster.apply("--steering")
    assert {name: move["certainty"] for name, move in planned.items()} == {"app0": "Exact", "app1": "Steered"}
    assert what in planned["app0"]["unsteered"]
    assert "default/app0 is not steered: " in screen
    assert outcomes(run) == ["Moved"] * 2
    assert {move["workload"]["name"]: move["certainty"] for move in run["moves"]}["app0"] == "Exact"


def test_a_pod_that_admission_changes_only_when_it_is_no_dry_run_never_runs(cluster, tmp_path):
    originals = pile_of_web(cluster)
    patch = [{"op": "add", "path": "/spec/securityContext", "value": {"runAsUser": 0}}]
    with (
        mutating(cluster, tmp_path, lambda request: [] if request["dryRun"] else patch),
        Witness(cluster.sandbox) as witness,
    ):
        (move,) = cluster.apply("--steering", code=1)["moves"]
        cluster.assert_whole({"web": 2})
    assert (move["outcome"], "security context" in move["message"]) == ("NotPermitted", True)
    assert witness.arrived == []
    assert cluster.pod_names() == originals


def test_the_preview_says_which_pods_the_operator_may_not_create(cluster):
    host = {"volumes": [{"name": "logs", "hostPath": {"path": "/var/log"}}]}
    cluster.arrange(node("a"), node("b"), *singles(4, **host))
    cluster.operate(enable_direct_steering(cluster))
    cluster.add(policy(annotations={"dry-run": "true"}, allow=["LocalStorage"]))
    cluster.await_condition("Balanced", "Fixable")
    for move in cluster.status()["plan"]["moves"]:
        assert "may create no pod that shares its node's files" in move["unsteered"]
        assert move["certainty"] == "Exact"


SIZED = [{"op": "add", "path": "/spec/containers/0/resources/requests/memory", "value": "64Mi"}]


def owner_kind(request):
    return request["object"]["metadata"]["ownerReferences"][0]["kind"]


def test_a_workload_whose_pods_admission_sizes_by_their_owner_moves_unsteered_and_is_sized(cluster, tmp_path):
    originals = pile_of_web(cluster)
    with mutating(cluster, tmp_path, lambda request: SIZED if owner_kind(request) == "ReplicaSet" else []):
        (planned,) = cluster.plan("--steering")["moves"]
        assert outcomes(cluster.apply("--steering")) == ["Moved"]
    (new,) = (each for each in cluster.pods() if name_of(each) not in originals)
    assert new["spec"]["containers"][0]["resources"]["requests"].get("memory") == "64Mi"
    assert planned["unsteered"].endswith("from one that its ReplicaSet owns in its resources")


def test_admission_that_has_come_to_size_every_pod_alike_does_not_prevent_steering(cluster, tmp_path):
    pile_of_web(cluster)
    with mutating(cluster, tmp_path, lambda _: SIZED):
        (move,) = cluster.apply("--steering")["moves"]
    assert (move["certainty"], move["outcome"]) == ("Steered", "Moved")


def test_the_pod_that_is_really_created_is_compared_with_the_replica_sets_too(cluster, tmp_path):
    originals = pile_of_web(cluster)
    with (
        mutating(cluster, tmp_path, lambda request: SIZED if request["dryRun"] else []),
        Witness(cluster.sandbox) as witness,
    ):
        (move,) = cluster.apply("--steering", code=1)["moves"]
        cluster.assert_whole({"web": 2})
    assert (move["outcome"], "in its resources" in move["message"]) == ("NotPermitted", True)
    assert witness.arrived == []
    assert cluster.pod_names() == originals


@pytest.mark.api_server("--enable-admission-plugins=OwnerReferencesPermissionEnforcement")
def test_the_comparison_needs_no_right_over_owners_but_a_policy_that_admits_its_dry_run(bare_cluster):
    cluster = bare_cluster
    cluster.install_operator()
    pile_of_web(cluster)
    enable_direct_steering(cluster)
    account = cluster.operator_kubeconfig()

    def planned():
        flags = ["--steering", "--policy=-", "-o", "json", f"--kubeconfig={account}"]
        (move,) = json.loads(cli("plan", *flags, stdin=json.dumps(policy())).stdout)["moves"]
        return move

    assert planned()["certainty"] == "Steered"

    older = {
        "expression": 'size(variables.owners) == 1 && variables.owners[0].kind == "Deployment"',
        "message": "only a Deployment's",
    }
    path = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/kube-rebalancer-create"
    cluster.patch(path, {"spec": {"validations": [older]}})
    api = operator_api(cluster)
    cluster.wait(lambda: older["message"] in refusal_of(api, pod("probe")), "the older policy")
    move = planned()
    assert move["certainty"] == "Exact"
    assert "cannot be compared" in move["unsteered"]
    assert older["message"] in move["unsteered"]
    (warning,) = (
        each for each in preflight(cluster, account).all("admission") if each["status"] == "Warning"
    )
    assert "refuses direct steering: its dry run with the ReplicaSet as owner" in warning["message"]
