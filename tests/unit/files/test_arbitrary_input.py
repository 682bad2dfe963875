"""Whatever a reader is given, the result is a value or a clear error."""

import json
from datetime import timedelta
from fractions import Fraction
from math import ceil

from hypothesis import given, settings
from hypothesis import strategies as st

from kube_rebalancer.clock import Clock
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube.selectors import selects
from kube_rebalancer.model.policy.spec import Policy, PolicySpec, parse_policy
from kube_rebalancer.model.values.duration import format_duration, parse_duration
from kube_rebalancer.model.values.quantity import parse_milli
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.report.html import to_html
from tests.support.builders import apart, budget, mount, on_nodes, piled, policy, spread, volume
from tests.support.dumps import dump_stream
from tests.support.forms import FORMS
from tests.support.offline import NOW, as_list, expand, load_policy, load_saved
from tests.support.seeds import cases

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
words = st.sampled_from(
    ["", "In", "Exists", "1", "-1", "1Gi", "9" * 30, "5m", "a", "true", "0001-01-01T00:00:00+23:00", "../x"]
)
scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
    | words
)
keys = st.text(max_size=5) | st.sampled_from(["matchLabels", "matchExpressions", "key", "operator", "values"])
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)

RULES = {
    "affinity": {**apart("app0", weight=5), **on_nodes("kubernetes.io/hostname", "a", "b")},
    "topologySpreadConstraints": spread("app0", hard=True),
    "volumes": mount("data"),
}
DISK, CLAIM = volume("data", mode="ReadWriteMany")
OBJECTS = expand(
    [*piled(apps=1, **RULES), budget("other", minAvailable=1), DISK, {**CLAIM, "status": {"phase": "Bound"}}]
)
POLICY = policy(
    trigger={"windows": [{"start": "22:00", "end": "06:00", "timeZone": "UTC"}]},
    balance={"resources": ["cpu"]},
)
# Most changes leave the plan as it was, and drawing it takes longer than making it.
PAGES = {}


def value_or_error(read, *arguments):
    try:
        return read(*arguments)
    except InputError as error:
        return error


def assert_clear(result, kind):
    assert isinstance(result, kind) or (isinstance(result, InputError) and 0 < len(str(result)) < 2000)


def places(value):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    return [place for key, child in children for place in [(value, key), *places(child)]]


def mutated(data, document):
    document = json.loads(json.dumps(document))
    everywhere = places(document)
    parent, key = everywhere[data.draw(st.integers(0, len(everywhere) - 1))]
    parent[key] = data.draw(scalars | values)
    return document


def read_and_plan(data):
    snapshot = load_saved([("file", data)], Clock()).view.snapshot
    plan = make_plan(snapshot, PolicySpec(), Situation(now=NOW))
    if (key := repr(plan)) not in PAGES:
        PAGES[key] = to_html(plan, policy="", taken_at=NOW)
    return PAGES[key]


@seeded
@given(st.text() | st.text("0123456789.+-eEKMGimnu ") | st.integers() | st.floats())
def test_any_text_gives_a_quantity_or_a_clear_error(text):
    assert_clear(value_or_error(parse_milli, text), int)


@seeded
@given(
    st.decimals(0, 10**6, places=6),
    st.sampled_from([("", 1), ("m", Fraction(1, 1000)), ("Mi", 2**20), ("G", 10**9), ("e2", 100)]),
)
def test_valid_quantities_equal_exact_arithmetic(number, unit):
    assert parse_milli(f"{number:f}{unit[0]}") == ceil(Fraction(number) * unit[1] * 1000)


@seeded
@given(st.text() | st.text("0123456789.hms"))
def test_any_text_gives_a_duration_or_a_clear_error(text):
    assert_clear(value_or_error(parse_duration, text), timedelta)


@seeded
@given(st.integers(0, 8760 * 3600))
def test_durations_survive_a_round_trip(seconds):
    assert parse_duration(format_duration(timedelta(seconds=seconds))).total_seconds() == seconds


@seeded
@given(values, st.dictionaries(keys, words))
def test_any_selector_gives_an_answer_or_a_clear_error(selector, labels):
    def matches():
        return selects(parse_policy({"spec": {"podSelector": selector}}).spec.pod_selector.compile(), labels)

    assert_clear(value_or_error(matches), bool)


@seeded
@given(st.data())
def test_a_policy_with_any_one_value_replaced_is_read_or_gives_a_clear_error(data):
    assert_clear(value_or_error(load_policy, json.dumps(mutated(data, POLICY)).encode(), "file"), Policy)


@settings(seeded, max_examples=cases(340))
@given(st.data())
def test_a_cluster_with_any_one_value_replaced_gives_a_plan_or_a_clear_error(data):
    assert_clear(value_or_error(read_and_plan, as_list(mutated(data, [*OBJECTS, POLICY]))), bytes)


@seeded
@given(st.binary() | st.text("{}[]:,-&*!|>'\"#?%@ \nkind01.<=").map(str.encode))
def test_any_bytes_give_a_plan_or_a_clear_error(data):
    assert_clear(value_or_error(read_and_plan, data), bytes)


SAVED = [
    *(form(OBJECTS) for form in FORMS.values()),
    *(dump_stream(OBJECTS, output) for output in ("json", "yaml")),
]


@seeded
@given(st.sampled_from(SAVED), st.floats(0, 1), st.integers(0, 40) | st.just(10**6), st.binary(max_size=3))
def test_a_damaged_file_gives_a_plan_or_a_clear_error(saved, where, length, filler):
    at = int(where * len(saved))
    assert_clear(value_or_error(read_and_plan, saved[:at] + filler + saved[at + length :]), bytes)
