"""Properties of every plan, on seeded random clusters. The rules are checked by plain loops of our own."""

import copy
import random
from collections import Counter
from functools import partial

import pytest

from kube_rebalancer.model.values.quantity import amounts
from kube_rebalancer.scheduler.requests import pod_requests
from tests.support import offline
from tests.support.builders import REQUIRED
from tests.support.offline import snapshot_of
from tests.support.random_clusters import random_case
from tests.support.random_rules import NAMESPACES
from tests.support.seeds import cases

SEEDS = range(cases(40))
plan_of = partial(offline.plan_of, advise=False)  # Advice has properties of its own, in test_advice.py.


def of_kind(objects, kind):
    return {each["metadata"]["name"]: each for each in objects if each["kind"] == kind}


def holds(expression, labels):
    value, values = labels.get(expression["key"]), expression.get("values", [])
    if expression["operator"] in ("Gt", "Lt"):
        return (value or "").isdigit() and (int(value) - int(values[0])) * (
            1 if expression["operator"] == "Gt" else -1
        ) > 0
    return {
        "In": value in values,
        "NotIn": value not in values,
        "Exists": value is not None,
        "DoesNotExist": value is None,
    }[expression["operator"]]


def selected(selector, labels):
    if selector is None:
        return False
    equal = selector.get("matchLabels", {}).items() <= labels.items()
    return equal and all(holds(each, labels) for each in selector.get("matchExpressions", []))


def picks(term, holder, other):
    ours, theirs, namespace = (
        holder["metadata"]["labels"],
        other["metadata"]["labels"],
        other["metadata"]["namespace"],
    )
    listed = term.get("namespaces") or (
        [] if "namespaceSelector" in term else [holder["metadata"]["namespace"]]
    )
    return (
        (namespace in listed or selected(term.get("namespaceSelector"), NAMESPACES[namespace]))
        and selected(term.get("labelSelector"), theirs)
        and all(theirs.get(key) == ours[key] for key in term.get("matchLabelKeys", []) if key in ours)
        and all(theirs.get(key) != ours[key] for key in term.get("mismatchLabelKeys", []) if key in ours)
    )


def suits(pod, node):
    labels, name = node["metadata"]["labels"], {"metadata.name": node["metadata"]["name"]}
    required = pod["spec"]["affinity"].get("nodeAffinity", {}).get(REQUIRED)
    terms_met = not required or any(
        term and selected(term, labels) and all(holds(each, name) for each in term.get("matchFields", []))
        for term in required["nodeSelectorTerms"]
    )
    return terms_met and pod["spec"].get("nodeSelector", {}).items() <= labels.items()


def tolerates(pod, node):
    return all(
        any(
            each.get("key", taint["key"]) == taint["key"]
            and each.get("effect", taint["effect"]) == taint["effect"]
            and (each.get("operator") == "Exists" or each.get("value", "") == taint["value"])
            for each in pod["spec"].get("tolerations", [])
        )
        for taint in node["spec"]["taints"]
        if taint["effect"] != "PreferNoSchedule"
    )


def broken_rules(nodes, pods):
    def domain(pod, key):
        return nodes[pod["spec"]["nodeName"]]["metadata"]["labels"].get(key)

    def together(pod, other, term):
        key = term["topologyKey"]
        return other is not pod and domain(pod, key) is not None and domain(pod, key) == domain(other, key)

    broken = set()
    for name, pod in pods.items():
        node, affinity = nodes[pod["spec"]["nodeName"]], pod["spec"]["affinity"]
        if not (suits(pod, node) and tolerates(pod, node)):
            broken.add((name, "node", node["metadata"]["name"]))
        for term in affinity.get("podAntiAffinity", {}).get(REQUIRED, []):
            broken |= {
                (name, "anti", key)
                for key, other in pods.items()
                if together(pod, other, term) and picks(term, pod, other)
            }
        wanted = affinity.get("podAffinity", {}).get(REQUIRED, [])
        partners = [other for other in pods.values() if all(picks(term, pod, other) for term in wanted)]
        if not all(any(together(pod, other, term) for other in partners) for term in wanted):
            broken.add((name, "affinity"))
        hard = [
            each
            for each in pod["spec"].get("topologySpreadConstraints", [])
            if each["whenUnsatisfiable"] == "DoNotSchedule"
        ]
        for position, rule in enumerate(hard):
            eligible = {
                key: each["metadata"]["labels"][rule["topologyKey"]]
                for key, each in nodes.items()
                if all(other["topologyKey"] in each["metadata"]["labels"] for other in hard)
                and (rule.get("nodeAffinityPolicy") == "Ignore" or suits(pod, each))
                and (rule.get("nodeTaintsPolicy") != "Honor" or tolerates(pod, each))
            }
            counts = dict.fromkeys(eligible.values(), 0)
            for other in pods.values():
                if (
                    rule.get("labelSelector")
                    and other["spec"]["nodeName"] in eligible
                    and picks(rule, pod, other)
                ):
                    counts[eligible[other["spec"]["nodeName"]]] += 1
            floor = min(counts.values()) if len(counts) >= rule.get("minDomains", 1) else 0
            if max(counts.values(), default=0) - floor > rule["maxSkew"]:
                broken.add((name, "spread", position))
    return broken


@pytest.mark.parametrize("seed", SEEDS)
def test_no_move_breaks_a_required_rule_or_overfills_a_node(seed):
    objects, settings = random_case(seed)
    nodes, pods = of_kind(objects, "Node"), of_kind(objects, "Pod")
    sizes = {pod.name: pod_requests(pod.spec) for pod in snapshot_of(objects).pods.values()}
    plan = plan_of(objects, **settings)
    assert sorted(each["pod"] for each in plan["moves"] + plan["skipped"]) == sorted(pods)
    for move in plan["moves"]:
        before = broken_rules(nodes, pods)
        # The predicted node comes last, so that the next move starts from it.
        for landing in [*move.get("candidates", []), move["to"]]:
            pods[move["pod"]]["spec"]["nodeName"] = landing
            assert broken_rules(nodes, pods) <= before, move
            assert not nodes[landing]["spec"]["unschedulable"]
            used = sum(
                (Counter(sizes[name]) for name, pod in pods.items() if pod["spec"]["nodeName"] == landing),
                Counter(),
            )
            room = amounts(nodes[landing]["status"]["allocatable"])
            assert all(used[resource] <= room.get(resource, 0) for resource in sizes[move["pod"]]), move


@pytest.mark.parametrize("seed", SEEDS)
def test_planning_again_and_again_comes_to_rest_and_never_revisits_a_layout(seed):
    objects, settings = random_case(seed)
    pods, layouts = of_kind(objects, "Pod"), []
    while moves := plan_of(objects, **settings)["moves"]:
        for move in moves:
            layouts.append(
                Counter((name.rpartition("-")[0], pod["spec"]["nodeName"]) for name, pod in pods.items())
            )
            assert layouts[-1] not in layouts[:-1]
            pods[move["pod"]]["spec"]["nodeName"] = move["to"]
    assert len(layouts) <= 3 * len(pods)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_order_of_the_input_does_not_matter(seed):
    objects, settings = random_case(seed)
    shuffled = copy.deepcopy(objects)
    random.Random(seed).shuffle(shuffled)
    assert plan_of(shuffled, **settings) == plan_of(objects, **settings)


def test_the_random_clusters_call_for_every_kind_of_move():
    plans = [plan_of(objects, **settings) for objects, settings in map(random_case, SEEDS)]
    purposes = Counter(move["reason"] for plan in plans for move in plan["moves"])
    assert purposes.keys() >= {"RequiredRule", "Preference", "ReplicaSpread", "Imbalance"}
    assert purposes.total() > 2 * len(SEEDS)
