"""No pod that a DeschedulerPolicy protected becomes movable.

`shields` says what descheduler would do, and shares no code with the converter. The planner's own
protections say what the result would do.
"""

import random
from collections import Counter
from datetime import timedelta

import pytest

from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.planning.protections.candidates import Movable
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.scheduler.ledger import Ledger
from tests.support.builders import budget, deployment, merged, mount, mounting, node, resource, volume
from tests.support.descheduler import (
    AFFINITY,
    APART,
    DUPLICATES,
    HIGH,
    LEAST_ARGUMENTS,
    LIFETIME,
    LOW,
    RESTARTS,
    SPREAD,
    TAINTS,
    converted,
    original,
    profile,
)
from tests.support.offline import NOW, expand, plan_of, snapshot_of

NAMESPACES = {"shop": {"tier": "gold"}, "dev": {"tier": "tin"}, "ops": {}}
NODES = {"a": {"pool": "main"}, "b": {}}
OLDER_FLAGS = {
    "PodsWithLocalStorage": "evictLocalStoragePods",
    "SystemCriticalPods": "evictSystemCriticalPods",
    "DaemonSetPods": "evictDaemonSetPods",
    "PodsWithPVC": "ignorePvcPods",
    "PodsWithoutPDB": "ignorePodsWithoutPDB",
}
HOST_PATH = [{"name": "host", "hostPath": {"path": "/srv"}}]
WORKLOADS = {
    "plain": {},
    "gold": {"labels": {"tier": "gold"}},
    "tin": {"labels": {"tier": "tin"}},
    "single": {"on": {"a": 1}},
    "pair": {"on": {"a": 1, "b": 1}},
    "young": {},
    "unbudgeted": {},
    "scratch": mounting(cpu="1m", tmp="/tmp"),
    "host": {"volumes": HOST_PATH},
    "memory": {"volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}]},
    "mesh": mounting(cpu="1m", **{"istio-data": "/var/lib/istio"}),
    "freed": {
        "volumes": HOST_PATH,
        "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"},
    },
    "claim": {"volumes": mount("disk")},
    "stateful": {"kind": "StatefulSet"},
    "stateful-claim": {"kind": "StatefulSet", "volumes": mount("disk")},
    "daemon": {"kind": "DaemonSet"},
    "important": {"priority": 5000},
    "critical": {"priority": 2_000_000_000},
    "driven": {"resourceClaims": [{"name": "gpu"}]},
    "reluctant": {"annotations": {"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""}},
}


def world():
    objects = [node(name, labels=labels) for name, labels in NODES.items()]
    for namespace, labels in NAMESPACES.items():
        objects.append(resource("v1", "Namespace", namespace, metadata={"labels": labels}))
        stored, claim = volume(f"disk-{namespace}", mode="ReadWriteMany", namespace=namespace)
        objects += [stored, merged(claim, {"metadata": {"name": "disk"}, "status": {"phase": "Bound"}})]
        for app, fields in WORKLOADS.items():
            objects.append(deployment(app, "1m", namespace=namespace, **{"on": {"a": 2, "b": 1}} | fields))
            if app != "unbudgeted":
                room = {"disruptionsAllowed": 1, "currentHealthy": 3, "desiredHealthy": 2, "expectedPods": 3}
                objects.append(merged(budget(app), {"metadata": {"namespace": namespace}, "status": room}))

    def born(pod):
        age = timedelta(minutes=10 if pod["metadata"]["labels"]["app"] == "young" else 600)
        return merged(pod, {"metadata": {"creationTimestamp": (NOW - age).isoformat()}})

    return [born(each) if each["kind"] == "Pod" else each for each in expand(objects)]


def random_original(rng):
    def some(choices, chance):
        return [each for each in choices if rng.random() < chance]

    def maybe(chance, **fields):
        return dict(some(fields.items(), chance))

    def labels():
        operator = rng.choice(["In", "NotIn", "NotIn", "Exists", "DoesNotExist"])
        values = {"values": rng.sample(["gold", "tin"], rng.randint(1, 2))} if operator.endswith("In") else {}
        return {"matchExpressions": [{"key": "tier", "operator": operator, **values}]}

    def plugin(name):
        names, owners = (
            rng.sample(list(NAMESPACES), rng.randint(1, 2)),
            [rng.choice(["ReplicaSet", "StatefulSet"])],
        )
        if name in (LOW, HIGH):
            return name, maybe(0.4, evictableNamespaces={"exclude": names})
        more = maybe(0.5, namespaces={rng.choice(["include", "exclude"]): names})
        if name == DUPLICATES:
            return name, more | maybe(0.5, excludeOwnerKinds=owners)
        if name == LIFETIME:
            more |= maybe(0.5, ownerKinds={rng.choice(["include", "exclude"]): owners})
        return name, more | maybe(0.2, labelSelector=labels())

    def evictor():
        lifted = some(["PodsWithLocalStorage", "SystemCriticalPods", "DaemonSetPods"], 0.4)
        added = some(["PodsWithPVC", "PodsWithoutPDB"], 0.3)
        if rng.random() < 0.5:
            protections = {OLDER_FLAGS[each]: True for each in lifted + added}
        else:
            added += some(["PodsWithResourceClaims"], 0.3)
            protections = {"podProtections": {"defaultDisabled": lifted, "extraEnabled": added}}
        protections |= maybe(0.7, minPodAge=rng.choice(["5m", "1h"]))
        return protections | maybe(
            0.2,
            labelSelector=labels(),
            namespaceLabelSelector=labels(),
            priorityThreshold={"value": rng.choice([5000, 5001])},
            minReplicas=rng.randint(1, 3),
            noEvictionPolicy="Mandatory",
        )

    profiles = [
        profile(
            *map(plugin, rng.sample(list(LEAST_ARGUMENTS), rng.randint(1, 3))), name=f"p{number}", **evictor()
        )
        for number in range(rng.randint(1, 3))
    ]
    return original(
        *profiles, **maybe(0.2, nodeSelector="pool=main", maxNoOfPodsToEvictPerNode=rng.randint(0, 3))
    )


def matches(selector, labels):
    return all(
        (labels.get(each["key"]) in each["values"] if "values" in each else each["key"] in labels)
        == (each["operator"] in ("In", "Exists"))
        for each in selector.get("matchExpressions", [])
    )


def shields(pod, policy, evictor, arguments):
    """All that keeps one plugin from evicting the pod."""
    metadata, spec = pod["metadata"], pod["spec"]
    labels, namespace, owner = (
        metadata["labels"],
        metadata["namespace"],
        metadata["ownerReferences"][0]["kind"],
    )
    app, priority = labels["app"], spec.get("priority", 0)
    volumes = {kind for each in spec.get("volumes", []) for kind in each}
    switched = {name for name, flag in OLDER_FLAGS.items() if evictor.get(flag)}
    switched |= {name for names in evictor.get("podProtections", {}).values() for name in names}
    names = arguments.get("namespaces") or arguments.get("evictableNamespaces", {})
    owners = arguments.get("ownerKinds", {"exclude": arguments.get("excludeOwnerKinds", [])})
    threshold = evictor.get("priorityThreshold", {}).get("value", 2_000_000_000)
    found = {
        "PodsWithLocalStorage": "PodsWithLocalStorage" not in switched and volumes & {"emptyDir", "hostPath"},
        "SystemCriticalPods": "SystemCriticalPods" not in switched and priority >= 2_000_000_000,
        "priorityThreshold": "SystemCriticalPods" not in switched and priority >= threshold,
        "DaemonSetPods": "DaemonSetPods" not in switched and owner == "DaemonSet",
        "PodsWithPVC": "PodsWithPVC" in switched and "persistentVolumeClaim" in volumes,
        "PodsWithoutPDB": "PodsWithoutPDB" in switched and app == "unbudgeted",
        "PodsWithResourceClaims": "PodsWithResourceClaims" in switched and "resourceClaims" in spec,
        "minReplicas": {"single": 1, "pair": 2}.get(app, 3) < evictor.get("minReplicas", 0),
        "minPodAge": app == "young" and evictor.get("minPodAge") == "1h",
        "noEvictionPolicy": app == "reluctant" and "noEvictionPolicy" in evictor,
        "labelSelector": not all(
            matches(each.get("labelSelector", {}), labels) for each in (evictor, arguments)
        ),
        "namespaceLabelSelector": not matches(
            evictor.get("namespaceLabelSelector", {}), NAMESPACES[namespace]
        ),
        "namespaces": namespace in names.get("exclude", [])
        or namespace not in names.get("include", NAMESPACES),
        "ownerKinds": owner in owners.get("exclude", []) or owner not in owners.get("include", [owner]),
        "nodeSelector": "nodeSelector" in policy and "pool" not in NODES[spec["nodeName"]],
        "limit": policy.get("maxNoOfPodsToEvictPerNode") == 0,
    }
    return {name for name, holds in found.items() if holds}


def goals_of(spec):
    """For each goal that is on, the plugins that could stand behind it."""
    on = {
        (LOW,): spec.balance.mode == "Spread" and spec.balance.tolerance_points < 100,
        (HIGH,): spec.balance.mode == "Pack",
        (DUPLICATES,): spec.balance.spread_replicas,
        (SPREAD, AFFINITY, APART): spec.balance.repair_rules,
        (TAINTS,): spec.evacuate.when,
        (RESTARTS,): spec.recycle.max_restarts,
        (LIFETIME,): spec.recycle.max_pod_age,
        (): spec.make_room,
    }
    return [plugins for plugins, is_on in on.items() if is_on]


def uses(policy, plugins):
    for each in policy["profiles"]:
        arguments = {config["name"]: config["args"] for config in each["pluginConfig"]}
        yield from (
            (arguments.get("DefaultEvictor", {}), arguments[name]) for name in plugins if name in arguments
        )


def test_whatever_a_random_original_protects_is_protected_by_the_result():
    objects = world()
    snapshot = snapshot_of(objects)
    ledger = Ledger(snapshot)
    pods = {(o["metadata"]["namespace"], o["metadata"]["name"]): o for o in objects if o["kind"] == "Pod"}
    seen = Counter()
    for seed in range(150):
        policy = random_original(random.Random(seed))
        conversion = converted(policy)
        owners = Counter()
        for spec in (parse_policy(each).spec for each in conversion.policies):
            movable = Movable(ClusterState(ledger, spec, Situation(now=NOW)))
            for key in (each.key for each in snapshot.pods.values() if not spec.suspend and movable.of(each)):
                seen[pods[key]["metadata"]["labels"]["app"]] += 1
                for plugins in goals_of(spec):
                    lost = [shields(pods[key], policy, *use) for use in uses(policy, plugins)]
                    assert not all(lost), (seed, key, plugins, lost)
                owners[key] += 1
        assert set(owners.values()) <= {1}, seed
    # Keeping every pod in place would pass as well.
    assert seen.keys() == WORKLOADS.keys() - {"daemon", "driven", "reluctant"}


def movable_apps(*documents):
    """With the strategies by which each may move."""
    (policy,) = converted(*documents).policies
    snapshot = snapshot_of(world())
    movable = Movable(ClusterState(Ledger(snapshot), parse_policy(policy).spec, Situation(now=NOW)))
    found = filter(None, map(movable.of, snapshot.pods.values()))
    return {each.mobility.workload.name: each.mobility.strategies for each in found}


def test_only_replicas_keep_their_data_under_min_replicas_with_local_storage_evictable():
    stores = [deployment(f"db{n}", on={"a": 1}, **mounting(data="/var/lib/db")) for n in range(3)]
    objects = expand([*map(node, "abcd"), *stores])

    def moves(**evictor):
        low = LOW, {"thresholds": {"cpu": 10}, "targetThresholds": {"cpu": 20}}
        (policy,) = converted(original(profile(low, evictLocalStoragePods=True, **evictor))).policies
        return plan_of(objects, **policy["spec"])["moves"]

    assert moves()
    assert moves(minReplicas=2) == []


@pytest.mark.parametrize(
    ("evictor", "kept"),
    [
        ({"minReplicas": 3}, {"single", "pair"}),
        ({"priorityThreshold": {"value": 5000}}, {"important"}),
        ({"priorityThreshold": {"name": "gold"}}, {"important"}),
        ({"priorityThreshold": {"name": "system-cluster-critical"}}, set()),
        ({"ignorePvcPods": True}, {"claim", "stateful-claim"}),
        ({"podProtections": {"extraEnabled": ["PodsWithPVC"]}}, {"claim", "stateful-claim"}),
        ({"ignorePodsWithoutPDB": True}, {"unbudgeted"}),
        ({"podProtections": {"extraEnabled": ["PodsWithoutPDB"]}}, {"unbudgeted"}),
    ],
    ids=lambda value: str(sorted(value) if isinstance(value, set) else value),
)
def test_a_protection_keeps_its_own_pods_and_no_others(evictor, kept):
    gold = {"kind": "List", "items": [resource("scheduling.k8s.io/v1", "PriorityClass", "gold", value=5000)]}
    before, after = (
        movable_apps(original(profile(LOW))),
        movable_apps(original(profile(LOW, **evictor)), gold),
    )
    assert before.keys() - after.keys() == kept


def test_a_priority_class_that_is_not_in_the_file_keeps_every_pod_and_says_what_to_do():
    policy = original(profile(LOW, priorityThreshold={"name": "gold"}))
    assert movable_apps(policy) == {}
    (note,) = (each for each in converted(policy).notes if each.topic == "priorityThreshold")
    assert str(note).startswith("warning")
    assert "Set it to that class's value" in note.text


@pytest.mark.parametrize(
    ("plugins", "evictor", "topic"),
    [
        ([(HIGH, {"evictionModes": ["OnlyThresholdingResources"]})], {}, "OnlyThresholdingResources"),
        ([(RESTARTS, {"states": ["CrashLoopBackOff"], "includingInitContainers": True})], {}, "states"),
        ([RESTARTS], {}, "includingInitContainers"),
        ([DUPLICATES], {}, "balance.spreadReplicas"),
        ([AFFINITY], {}, "balance.repairRules"),
        ([LOW], {"nodeFit": True, "nodeSelector": "pool=main"}, "nodeFit"),
        ([LOW, LIFETIME], {"nodeFit": True}, "nodeFit"),
    ],
)
def test_where_no_field_singles_out_the_spared_pods_no_move_costs_a_replica_or_data(plugins, evictor, topic):
    policy = original(profile(*plugins, evictLocalStoragePods=True, **evictor))
    apps = movable_apps(policy)
    assert set(apps.values()) == {("Surge",)}
    assert apps.keys().isdisjoint({"scratch", "host", "memory", "mesh", "freed", "stateful"})
    assert [note.topic for note in converted(policy).notes if "strategy is Surge" in note.text] == [topic]


def test_pods_that_another_plugin_could_evict_were_not_spared():
    policy = original(profile(LOW, AFFINITY, RESTARTS, evictLocalStoragePods=True, nodeSelector="idle"))
    assert movable_apps(policy).keys() >= {"scratch", "stateful"}
