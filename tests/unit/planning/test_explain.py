"""`explain` speaks of the cluster now and of the plan apart; it and `plan -n` find what the user names."""

import pytest

from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.planning.output.explain import Explainer
from kube_rebalancer.planning.situation import Situation
from tests.support.builders import deployment, mounting, node, policy, singles
from tests.support.commands import cli, cli_json, error_line, reasons
from tests.support.offline import NOW, as_list, expand, plan_of, snapshot_of
from tests.support.random_clusters import random_case
from tests.support.seeds import cases

SHOP = as_list(
    expand(
        [
            node("a"),
            node("b"),
            deployment("web", on={"a": 2}, namespace="shop"),
            deployment("web", on={"a": 2}, namespace="blog"),
            deployment("db", on={"a": 1}, namespace="shop", kind="StatefulSet", **mounting(db="/data")),
            deployment("odd", "10m", on={"a": 1}, namespace="deploy"),
        ]
    )
)


def explained(objects, name, steering=False, **spec):
    snapshot = snapshot_of(objects)
    explainer = Explainer(snapshot, parse_policy(policy(**spec)).spec, Situation(now=NOW, steering=steering))
    return explainer.explain_pod(
        next(pod for pod in snapshot.pods.values() if pod.name == name)
    ).to_builtins()


def ask(*arguments):
    return cli_json(*arguments, "-f", "-", stdin=SHOP)


def test_a_pod_that_the_plan_does_without_is_described_as_the_cluster_is_now():
    found = explained(expand([node("a"), node("b"), *singles(4, "1", None)]), "one3-0")
    assert (found["landing"], found["now"]) == (["b"], "It could move to b by Surge (Imbalance).")
    assert [(each["name"], each["fits"]) for each in found["nodes"]] == [("a", False), ("b", True)]
    assert found["planned"].startswith("The plan leaves it where it is: after its 2 moves of other pods")


def test_a_pod_that_the_plan_moves_is_given_with_its_step():
    found = explained(expand([node("a"), node("b"), *singles(4)]), "one1-0")
    assert found["planned"] == "The plan moves it to b by Surge (Imbalance), as move 2 of 2."
    assert (found["move"]["to"], found.get("skipped")) == ("b", None)


def test_a_repair_in_a_balanced_cluster_is_not_said_to_stay():
    found = explained(expand([node("a"), node("b"), deployment("web", "10m", on={"a": 2})]), "web-0")
    assert found["now"] == "It could move to b by Surge (ReplicaSpread)."


def test_the_first_move_of_any_plan_is_one_that_could_be_made_now():
    checked = 0
    for objects, settings in map(random_case, range(cases(14))):
        for move in plan_of(objects, advise=False, **settings)["moves"][:1]:
            if move["reason"] != "Exchange":
                checked += 1
                assert explained(objects, move["pod"], **settings)["now"].startswith("It could move")
    assert checked > cases(7)


@pytest.mark.parametrize("kind", ["deployment", "deploy", "Deployments", "deployment.apps"])
def test_a_workload_is_explained_pod_by_pod(kind):
    found = ask("explain", f"{kind}/web", "-n", "shop")
    assert (found["kind"], found["workload"]) == (
        "WorkloadExplanation",
        {"kind": "Deployment", "name": "web"},
    )
    assert found["summary"] == "Deployment shop/web has 2 pods on 1 node. The plan moves 1."
    assert [(each["namespace"], each["pod"]) for each in found["pods"]] == [
        ("shop", "web-0"),
        ("shop", "web-1"),
    ]


def test_a_name_that_only_one_namespace_has_needs_no_flag():
    (found,) = ask("explain", "sts/db")["pods"]
    assert [each["reason"] for each in found["skipped"]["blockers"]] == [
        "StatefulSet",
        "LocalStorage",
        "LastReplica",
    ]


@pytest.mark.parametrize(
    ("arguments", "key"),
    [
        (["shop/web-0"], ("shop", "web-0")),
        (["pod/web-0", "-n", "blog"], ("blog", "web-0")),
        (["deploy/odd-0"], ("deploy", "odd-0")),
    ],
)
def test_a_pod_is_still_named_by_its_namespace_even_one_called_like_a_kind(arguments, key):
    found = ask("explain", *arguments)
    assert (found["kind"], found["namespace"], found["pod"]) == ("Explanation", *key)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", "web"], "NAMESPACE/POD or KIND/NAME"),
        (["explain", "deployment/web"], "there is a Deployment web in blog, shop; choose with -n"),
        (
            ["explain", "deployment/wbe", "-n", "shop"],
            "no Deployment wbe in shop with pods; did you mean shop/web?",
        ),
        (["explain", "sts/db", "-n", "blog"], "did you mean shop/db?"),
        (["explain", "service/web", "-n", "shop"], "is not a kind such as deployment"),
        (["explain", "shop/web-7"], "there is no running or Pending pod shop/web-7"),
        (["plan", "-n", "shop", "-n", "blgo"], "did you mean blog?"),
    ],
)
def test_a_name_that_fits_nothing_or_several_things_is_refused(arguments, message):
    assert message in error_line(cli(*arguments, "-f", "-", stdin=SHOP, code=2))


def test_only_the_named_namespaces_move_while_all_count_as_load():
    whole, shop, both = ask("plan"), ask("plan", "-n", "shop"), ask("plan", "-n", "shop", "-n", "blog")
    assert {move["namespace"] for move in shop["moves"]} == {"shop"}
    assert {move["namespace"] for move in both["moves"]} == {"shop", "blog"}
    assert shop["imbalance"]["before"] == whole["imbalance"]["before"]
    assert reasons(shop, "odd") == {"NotSelected"}
