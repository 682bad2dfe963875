"""Quantities, durations, selectors and requests."""

from datetime import timedelta

import msgspec
import pytest

from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube.node import Node
from kube_rebalancer.model.kube.podspec import PodSpec
from kube_rebalancer.model.kube.selectors import Requirement
from kube_rebalancer.model.values.duration import format_duration, parse_duration
from kube_rebalancer.model.values.quantity import amounts, format_amount, parse_milli
from kube_rebalancer.scheduler.requests import pod_requests, scored_requests, scored_requests_without_sidecars
from tests.support.builders import container, node


@pytest.mark.parametrize(
    ("text", "milli"),
    [
        ("100m", 100),
        ("0.1", 100),
        (0.1, 100),
        (2, 2000),
        ("1.", 1000),
        (".5", 500),
        ("+1", 1000),
        ("-1.5", -1500),
        ("1n", 1),
        ("1500u", 2),
        ("1k", 10**6),
        ("1E", 10**21),
        ("1E3", 10**6),
        ("129e6", 129 * 10**9),
        ("1e-3", 1),
        ("1Ki", 1024000),
        ("1.5Gi", 3 * 2**29 * 1000),
        ("9007199254740993", 9007199254740993000),
        ("16Ei", (2**63 - 1) * 1000),
    ],
)
def test_quantities_are_exact(text, milli):
    assert parse_milli(text) == milli


@pytest.mark.parametrize(
    "text", ["", ".", "m", "1K", "1 Gi", "1GB", "1,5", "1e", "0x10", "\u0663", "1e9999", "nan", float("inf")]
)
def test_what_is_not_a_quantity_is_refused(text):
    with pytest.raises(InputError, match="is not a quantity"):
        parse_milli(text)


def test_cpu_is_in_millicores_and_the_rest_is_rounded_up_to_units():
    assert amounts({"cpu": "100m", "memory": "100m"}) == {"cpu": 100, "memory": 1}


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [
        ("cpu", 7800, "7800m"),
        ("cpu", 8000, "8"),
        ("memory", 2762 * 2**20, "2762Mi"),
        ("memory", 29270956 * 1024, "27.9Gi"),
        ("pods", 2048, "2048"),
    ],
)
def test_amounts_read_as_kubernetes_writes_them(resource, amount, text):
    assert format_amount(resource, amount) == text


@pytest.mark.parametrize(("text", "seconds"), [("0s", 0), ("1h30m", 5400), ("1.5m", 90), ("250ms", 0.25)])
def test_a_duration_is_read_as_go_writes_it(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


def test_a_duration_is_written_in_its_shortest_form():
    assert [format_duration(timedelta(seconds=each)) for each in (0, 600, 3661)] == ["0s", "10m", "1h1m1s"]


@pytest.mark.parametrize(
    ("operator", "values", "accepted"),
    [
        ("In", ("2",), {"2"}),
        ("NotIn", ("2",), {None, "10", "x"}),
        ("Exists", (), {"2", "10", "x"}),
        ("DoesNotExist", (), {None}),
        ("Gt", ("2",), {"10"}),
        ("Lt", ("10",), {"2"}),
    ],
)
def test_each_selector_operator_accepts_just_its_values(operator, values, accepted):
    assert set(filter(Requirement("key", operator, values).accepts, [None, "2", "10", "x"])) == accepted


def spec(**fields):
    return msgspec.convert(fields, PodSpec)


def test_an_init_container_counts_with_the_sidecars_before_it_only():
    before, after = (container("1", name=name, restartPolicy="Always") for name in ("before", "after"))
    pod = spec(
        containers=[container("100m")],
        initContainers=[before, container("2", name="init"), after],
        overhead={"cpu": "5m"},
    )
    assert pod_requests(pod) == {"cpu": 3005, "pods": 1}


def test_the_scheduler_of_1_31_scores_a_sidecar_only_while_the_pod_starts():
    sidecar = container("1", name="sidecar", restartPolicy="Always")
    pod = spec(containers=[container("3")], initContainers=[sidecar, container("2500m", name="init")])
    assert scored_requests_without_sidecars(pod)[0] == 3500
    assert scored_requests(pod, None, incoming=False)[0] == 4000


def test_a_pod_is_summed_exactly_and_rounded_once():
    assert pod_requests(spec(containers=[container(memory="500m"), container(memory="500m")]))["memory"] == 1


def test_only_a_missing_request_gets_the_scores_default():
    pod = spec(containers=[container("0"), container()])
    assert scored_requests(pod, None, incoming=True) == (100, 400 * 2**20)


def test_nodes_share_the_images_that_they_both_have():
    stored = node("a", status={"images": [{"names": ["example.invalid/app:1"], "sizeBytes": 5}]})
    first, second = (msgspec.convert(stored, Node).status.images[0] for _ in range(2))
    assert first is second
