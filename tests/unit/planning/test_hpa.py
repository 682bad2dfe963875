"""Where the extra pod of a Surge would make a HorizontalPodAutoscaler add a replica."""

import math

import msgspec
import pytest

from kube_rebalancer.clock import Clock
from kube_rebalancer.files.snapshot_writer import snapshot_document
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.planning.protections.hpa import would_tip
from tests.support.builders import deployment, merged, node, resource
from tests.support.commands import staying
from tests.support.offline import as_list, expand, load_saved, plan_of, snapshot_of

FIELDS = {"Utilization": "averageUtilization", "AverageValue": "averageValue", "Value": "value"}
UNREAD = {"type": ""}


def metric(kind, identity, measure, current, target):
    """Its entries in the spec and in the status."""
    key, field = kind[0].lower() + kind[1:], FIELDS[measure]
    spec = {"type": kind, key: {**identity, "target": {"type": measure, field: target}}}
    status = {"type": kind, key: {**identity, "current": {field: current}}}
    return spec, UNREAD if current is None else status


def memory(current, target=100, measure="Utilization"):
    return metric("Resource", {"name": "memory"}, measure, current, target)


def cpu(current, target=100, measure="Utilization"):
    return metric("Resource", {"name": "cpu"}, measure, current, target)


def in_container(name, current, container="app"):
    return metric("ContainerResource", {"name": name, "container": container}, "Utilization", current, 100)


def custom(kind, measure, current, target="100"):
    return metric(kind, {"metric": {"name": "queue"}}, measure, current, target)


def hpa(*metrics, namespace="default", **spec):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = merged({"scaleTargetRef": target, "maxReplicas": 50, "metrics": [m for m, _ in metrics]}, spec)
    status = {"currentMetrics": [status for _, status in metrics]}
    return resource(kinds.HPA.api_version, kinds.HPA.name, "auto", namespace, spec=spec, status=status)


def typed(item):
    (found,) = snapshot_of([item]).all(kinds.HPA)
    return found


def tolerance(direction, amount):
    return {direction: {"tolerance": amount}}


CASES = {
    "memory that five pods would hold in four": (hpa(memory(80)), 4, False),
    "memory just above that": (hpa(memory(81)), 4, True),
    "memory within the tolerance, which a pod that is still warming up leaves": (hpa(memory(95)), 4, True),
    "memory over the tolerance": (hpa(memory(130)), 4, True),
    "half the target on one replica": (hpa(memory(50)), 1, False),
    "over half the target on one replica": (hpa(memory(51)), 1, True),
    "eight replicas just under the tolerance": (hpa(memory(89)), 8, True),
    "nine replicas just under the tolerance": (hpa(memory(89)), 9, False),
    "nine replicas at the top of the tolerance": (hpa(memory(110)), 9, False),
    "memory as an amount, with headroom": (hpa(memory("800Mi", "1000Mi", "AverageValue")), 4, False),
    "memory as an amount, without": (hpa(memory("891289600", "1000Mi", "AverageValue")), 4, True),
    "a container's memory, with headroom": (hpa(in_container("memory", 80)), 4, False),
    "a container's memory, without": (hpa(in_container("memory", 85)), 4, True),
    "CPU below its target": (hpa(cpu(85)), 4, False),
    "CPU at its target": (hpa(cpu(100)), 4, False),
    "CPU that only the tolerance holds at four": (hpa(cpu(105)), 4, True),
    "CPU that stays within the tolerance": (hpa(cpu(105)), 8, False),
    "CPU that may be just over its target before rounding": (hpa(cpu(70, 70)), 2, True),
    "CPU that scales up as far without the pod": (hpa(cpu(160)), 4, False),
    "CPU as an amount": (hpa(cpu("525m", "500m", "AverageValue")), 4, True),
    "a container's CPU": (hpa(in_container("cpu", 85)), 4, False),
    "a metric of pods, with headroom": (hpa(custom("Pods", "AverageValue", "80")), 4, False),
    "a metric of pods, without": (hpa(custom("Pods", "AverageValue", "80001m")), 4, True),
    "an object's value, with headroom": (hpa(custom("Object", "Value", "80")), 4, False),
    "an object's value, without": (hpa(custom("Object", "Value", "85")), 4, True),
    "an external value, with headroom": (hpa(custom("External", "Value", "-5")), 4, False),
    "an external value, without": (hpa(custom("External", "Value", "85")), 4, True),
    "an object's average, which counts no pods": (hpa(custom("Object", "AverageValue", "85")), 4, False),
    "an external average, which counts no pods": (hpa(custom("External", "AverageValue", "105")), 4, False),
    "any one metric is enough": (hpa(cpu(10), memory(85)), 4, True),
    "every metric has headroom": (hpa(cpu(85), memory(10)), 4, False),
    "at maxReplicas": (hpa(memory(85), maxReplicas=4), 4, False),
    "one under maxReplicas": (hpa(memory(85), maxReplicas=5), 4, True),
    "scaling up is disabled": (hpa(memory(85), behavior={"scaleUp": {"selectPolicy": "Disabled"}}), 4, False),
    "scaling down is disabled": (
        hpa(memory(85), behavior={"scaleDown": {"selectPolicy": "Disabled"}}),
        4,
        True,
    ),
    "a wide tolerance downwards": (hpa(memory(85), behavior=tolerance("scaleDown", "200m")), 4, False),
    "a wide tolerance upwards does not help": (
        hpa(memory(85), behavior=tolerance("scaleUp", "0.5")),
        4,
        True,
    ),
    "no tolerance downwards": (hpa(memory(97), behavior=tolerance("scaleDown", 0)), 20, True),
    "memory under a wide tolerance upwards": (
        hpa(memory(115), behavior=tolerance("scaleUp", 0.2)),
        20,
        False,
    ),
    "memory over the usual one": (hpa(memory(115)), 20, True),
    "unread memory": (hpa(memory(None)), 4, True),
    "unread memory at maxReplicas": (hpa(memory(None), maxReplicas=4), 4, False),
    "unread memory beside CPU that is read": (hpa(memory(None), cpu(10)), 4, True),
    "an unread metric of pods": (hpa(custom("Pods", "AverageValue", None)), 4, True),
    "an unread value": (hpa(custom("External", "Value", None)), 4, True),
    "an unread average": (hpa(custom("External", "AverageValue", None)), 4, False),
    "unread CPU": (hpa(cpu(None)), 4, False),
    "no metrics, which means CPU": (hpa(), 4, False),
    "no status yet": (hpa(memory(10)) | {"status": {"currentMetrics": None}}, 4, True),
    "a reading of zero is a reading": (hpa(memory(0)), 4, False),
    "a reading from before an edit is none": (hpa((memory(10)[0], cpu(10)[1])), 4, True),
    "so is another container's": (
        hpa((in_container("memory", 10)[0], in_container("memory", 10, "proxy")[1])),
        4,
        True,
    ),
    "a target of zero, which only a file can hold": (hpa(memory(85, 0)), 4, False),
}


@pytest.mark.parametrize(("item", "replicas", "tips"), CASES.values(), ids=CASES)
def test_an_extra_pod_tips_an_autoscaler_only_when_it_would_add_a_replica(item, replicas, tips):
    assert would_tip(typed(item), replicas) is tips


@pytest.mark.parametrize(("down", "up"), [(0.1, 0.1), (0, 0), (0.18, 0.05), (0.03, 0.4)])
@pytest.mark.parametrize("target", [7, 50, 80])
def test_the_rule_agrees_with_trying_every_size_of_the_new_pod(target, down, up):
    def asked(total, pods, replicas):
        ratio = total // pods / target
        return replicas if 1 - down <= ratio <= 1 + up else max(replicas, math.ceil(ratio * pods))

    behavior = tolerance("scaleDown", down) | tolerance("scaleUp", up)
    for reading in range(2 * target):
        scaler = typed(hpa(memory(reading, target), behavior=behavior))
        for count in range(1, 21):
            total = reading * count
            most = max(asked(total + size, count + 1, count) for size in range(reading + 1))
            assert would_tip(scaler, count) == (most > asked(total, count, count)), (reading, count)


def piled_web(*others):
    return expand([node("a"), node("b"), deployment("web", on={"a": 4}), *others])


def test_a_named_surge_is_refused_with_the_name_of_the_autoscaler():
    plan = plan_of(piled_web(hpa(memory(85))), strategy="Surge")
    assert plan["moves"] == []
    assert {(each["reason"], each["message"]) for each in staying(plan, "web")} == {
        ("CannotSurge", "an extra pod would make HorizontalPodAutoscaler auto add a replica")
    }


@pytest.mark.parametrize(
    ("item", "strategy"),
    [
        pytest.param(hpa(memory(85)), "Evict", id="tipped"),
        pytest.param(hpa(memory(75)), "Surge", id="headroom"),
        pytest.param(hpa(memory(85), namespace="other"), "Surge", id="another namespace"),
        pytest.param(hpa(memory(85), scaleTargetRef={"name": "api"}), "Surge", id="another name"),
        pytest.param(hpa(memory(85), scaleTargetRef={"kind": "StatefulSet"}), "Surge", id="another kind"),
    ],
)
def test_auto_evicts_only_where_its_own_autoscaler_would_tip(item, strategy):
    assert [move["strategy"] for move in plan_of(piled_web(item))["moves"]] == [strategy] * 2


@pytest.mark.parametrize("item", [item for item, _, _ in CASES.values()], ids=CASES)
def test_a_snapshot_keeps_all_that_the_rule_reads(item):
    view = load_saved([("objects", as_list([item]))], Clock()).view
    reopened = load_saved([("snapshot", msgspec.json.encode(snapshot_document(view)))], Clock()).view
    assert reopened.snapshot.all(kinds.HPA) == [typed(item)]


def test_an_autoscaler_from_an_older_snapshot_holds_nothing_back():
    spec = {"scaleTargetRef": {"name": "web"}}
    assert not would_tip(typed(resource(kinds.HPA.api_version, kinds.HPA.name, "old", spec=spec)), 4)


@pytest.mark.parametrize(
    "item", [hpa(memory("lots", "1Gi", "AverageValue")), hpa(behavior=tolerance("scaleUp", "lots"))]
)
def test_a_bad_quantity_is_reported_with_its_place(item):
    with pytest.raises(InputError, match=r"HorizontalPodAutoscaler default/auto.*'lots' is not a quantity"):
        typed(item)
