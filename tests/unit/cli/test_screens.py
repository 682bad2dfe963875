"""What people read: the terminal's screens and the HTML page."""

import io
import json
import re
from html.parser import HTMLParser

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from kube_rebalancer.cli.demo.example import example_view
from kube_rebalancer.clock import Clock
from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.planning.output.plan import Advice
from kube_rebalancer.planning.output.summary import promise, verdict
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.report.html import to_html
from kube_rebalancer.report.plan_screen import show_advice, show_plan
from kube_rebalancer.report.text import Printer, plain
from tests.support.builders import container, deployment, node, piled, pod, policy, taint
from tests.support.commands import cli, cli_json, run
from tests.support.manual import blocks
from tests.support.offline import NOW, as_list, expand, snapshot_of

LONG_NODE = "ip-10-120-130-{}.ap-southeast-2.compute.internal"
LONG_APP = "release-observability-stack-state-metrics-{}"
GPU = {"nvidia.com/gpu": "8", "ephemeral-storage": "47233297124"}


def planned(objects, **spec):
    return make_plan(snapshot_of(expand(objects)), parse_policy(policy(**spec)).spec, Situation(now=NOW))


def screen(show, *arguments, **options):
    stream = io.StringIO()
    show(Printer(stream), *arguments, **options)
    return stream.getvalue()


def flowed(text):
    return " ".join(text.split())


def too_wide(text):
    return [line for line in text.splitlines() if cell_len(line) > 80]


def saved(folder, objects):
    (folder / "cluster.json").write_bytes(as_list(expand(objects)))
    return f"--filename={folder / 'cluster.json'}"


def twice_blocked(name="dns", on=None):
    mounts = [{"name": "zones", "mountPath": "/var/lib/zones"}]
    return deployment(
        name,
        on=on or {"a": 2},
        priorityClassName="system-cluster-critical",
        containers=[container("1", volumeMounts=mounts)],
        volumes=[{"name": "zones", "emptyDir": {}}],
    )


def long_names():
    first, second, third = (LONG_NODE.format(number) for number in range(3))
    return [
        node(first, "8"),
        node(second, "8"),
        node(third, memory="263921664Ki", offers=GPU, taints=[taint("example.com/accelerated", value="yes")]),
        *(
            deployment(LONG_APP.format(number), on={first: 2}, namespace="platform-monitoring")
            for number in (0, 1)
        ),
        twice_blocked(on={first: 4}),
        pod("huge", "64", "300Gi"),
    ]


@pytest.fixture(scope="module")
def example_plan():
    view = example_view(Clock())
    return make_plan(view.snapshot, parse_policy(policy()).spec, Situation(now=view.taken_at))


def test_a_plan_leads_with_its_verdict_and_ends_with_advice(example_plan):
    shown = screen(show_plan, example_plan)
    assert flowed(shown).startswith(verdict(example_plan))
    assert re.findall(r"(?m)^\n(\w+)", shown) == ["Load", "Moves", "Staying", "Advice"]
    assert example_plan.advice
    for advice in example_plan.advice:
        assert f"{promise(advice, example_plan)} Risk: {advice.risk}" in flowed(shown)


def test_replicas_share_one_row_and_evictions_come_first():
    shown = screen(
        show_plan,
        planned([*piled(1, 4), deployment("z", on={"a": 2}, own={"strategy": {"type": "Recreate"}})]),
    )
    assert re.findall(r"(?m)^  default/(\S+) +(\d) +(\w+) +a +b$", shown) == [
        ("z", "1", "Evict"),
        ("app0", "2", "Surge"),
    ]


def test_a_remedy_that_is_not_enough_says_so_and_detail_has_every_blocker():
    plan = planned([node("a"), node("b"), twice_blocked()])
    assert "Allow SystemCritical. 2 have other blockers too." in flowed(screen(show_plan, plan))
    detail = flowed(screen(show_plan, plan, detail=True))
    assert len(plan.skipped[0].blockers) == 2
    for each in plan.skipped[0].blockers:
        assert f"{each.reason}: {each.message}. {each.remedy}" in detail


def test_a_blocked_plan_names_a_pod_for_each_reason():
    shown = screen(show_plan, planned([node("a"), node("b"), twice_blocked()]))
    assert shown.startswith("Blocked")
    assert "default/dns-0: it has a system-critical priority" in shown


@pytest.mark.parametrize("detail", [False, True])
def test_a_plan_without_pools_says_only_what_there_is(detail):
    shown = screen(show_plan, planned(piled(), nodeSelector={"matchLabels": {"no": "such"}}), detail=detail)
    assert shown.startswith("No node is in a pool")
    assert "NodeNotInPool" in shown
    assert not re.search("Load|Moves|Advice", shown)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["plan"], f"platform-monitoring/{LONG_APP.format(0)}"),
        (["plan", "--detail"], LONG_NODE.format(1)),
        (["nodes"], LONG_NODE.format(2)),
        (["explain", "default/huge"], LONG_NODE.format(2)),
        (["explain", "default/dns-0"], LONG_NODE.format(1)),
        (["explain", "deployment/dns", "-n", "default"], "default/dns-3"),
    ],
    ids=lambda each: " ".join(each) if isinstance(each, list) else "",
)
def test_long_names_fit_80_columns_and_stay_whole(tmp_path, command, name):
    shown = cli(*command, saved(tmp_path, long_names())).stdout
    assert too_wide(shown) == []
    assert name in shown.split()


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.data(), st.integers(2, 7))
def test_a_table_loses_no_word_and_only_a_lone_word_is_ever_too_wide(data, columns):
    words = st.builds(str.__mul__, st.text("ab字[\x1b\n", min_size=1, max_size=3), st.integers(1, 30))
    cells = st.lists(words, max_size=3).map(" ".join)
    rows = data.draw(st.lists(st.lists(cells, min_size=columns, max_size=columns), max_size=4))
    shown = screen(Printer.table, ["TITLE"] * columns, rows, indent=2)
    assert [line for line in too_wide(shown) if " " in line] == []
    assert [word for word in shown.split() if word != "TITLE"] == [
        word for row in rows for cell in row for word in plain(cell).split()
    ]


def test_a_long_patch_with_quotes_can_be_pasted_into_a_shell(example_plan):
    volumes = [*(f"volume-{number}" for number in range(30)), "it's $(echo a) `b` \\ \x1b[2J\n"]
    patch = {"spec": {"protect": {"disposableVolumes": volumes}}}
    plan = msgspec.structs.replace(example_plan, advice=[Advice("List them", "None.", patch, 1, 1)])
    shown = screen(show_advice, plan)
    assert too_wide(shown) == []
    assert (
        json.loads(run("sh", "-c", f"printf %s {shown.partition('Risk: None.')[2].strip()}").stdout) == patch
    )


def test_advice_says_from_where_it_gains_and_is_a_whole_command_for_a_stored_policy(example_plan):
    shown, best = screen(show_advice, example_plan, "night"), example_plan.advice[0]
    assert f"from {example_plan.imbalance.after:g} to {best.imbalance:g} points" in flowed(shown)
    command = re.search(r"kubectl (patch.*\n.*)", shown)[1]
    *words, patch = run("sh", "-c", f"printf '%s\\n' {command}").stdout.splitlines()
    assert (words, json.loads(patch)) == (["patch", "rbp", "night", "--type=merge", "-p"], best.patch)


def test_on_the_command_line_remedies_name_flags(example_plan):
    for detail in (False, True):
        assert "Add --steering, or turn off" in flowed(screen(show_plan, example_plan, detail=detail))


def test_advice_to_steer_has_no_empty_patch(example_plan):
    steer = Advice("Turn on steering", "A webhook.", {"spec": {}}, 1, 1, steering=True)
    shown = screen(show_advice, msgspec.structs.replace(example_plan, advice=[steer]))
    assert "steering.enabled" in shown
    assert not re.search("patch|spec", shown)


def test_explain_tells_now_from_the_plan_and_gives_every_remedy(tmp_path):
    cluster = saved(tmp_path, [*piled(1, 2), twice_blocked()])
    moving = flowed(cli("explain", "default/app0-0", cluster).stdout)
    assert re.search(r"Now: It could move to b .* Plan: The plan moves it to b", moving)
    held = flowed(cli("explain", "default/dns-0", cluster).stdout).partition("What keeps it there")[2]
    assert re.search(r"Allow SystemCritical\..* list default/dns/zones in protect.disposableVolumes", held)


def test_explaining_a_workload_names_each_pod_and_a_shared_blocker_once(tmp_path):
    cluster = saved(tmp_path, [node("a"), node("b"), twice_blocked(on={"a": 3})])
    shown = cli("explain", "deployment/dns", "-n", "default", cluster).stdout
    assert shown.startswith("Deployment default/dns has 3 pods on 1 node.")
    assert re.findall(r"(?m)^default/(\S+) on a$", shown) == ["dns-0", "dns-1", "dns-2"]
    assert shown.count("Allow SystemCritical.") == shown.count("LocalStorage: emptyDir zones") == 1


def test_the_example_moves_pods_with_scratch_and_keeps_those_with_data():
    plan = cli_json("plan", "--example")
    assert "web" in {move["workload"]["name"] for move in plan["moves"]}
    held = {each["pod"].split("-")[0]: each["reason"] for each in plan["skipped"] if each.get("blockers")}
    assert held.items() >= {"db": "StatefulSet", "media": "LocalStorage"}.items()
    assert plan["advice"][0]["patch"] == {"spec": {"allow": ["StatefulSets"]}}


def test_the_readme_shows_what_the_example_prints():
    assert cli("plan", "--example").stdout in blocks("text")


class Page(HTMLParser):
    """The text of a plan's page, and that of each row of its tables."""

    def __init__(self, plan):
        super().__init__()
        self.rows, self._parts = [[]], []
        self.feed(to_html(plan, policy="the default policy", taken_at=NOW).decode())
        self.text = flowed("".join(self._parts))

    def handle_starttag(self, tag, attributes):
        if tag in ("tr", "h2"):
            self.rows.append([])

    def handle_data(self, data):
        self._parts.append(data)
        self.rows[-1] += data.split()


def test_the_page_has_the_advice_and_every_blocker():
    plan = planned([node("a"), node("b"), twice_blocked()])
    text = Page(plan).text
    (advice,) = plan.advice
    patch = json.dumps(advice.patch, separators=(",", ":"))
    blockers = [part for each in plan.skipped[0].blockers for part in (each.message, each.remedy)]
    assert [each for each in (advice.summary, advice.risk, patch, *blockers) if each not in text] == []


def plan_of_1000_nodes():
    """In five pools, each with ten empty nodes."""
    nodes = [node(LONG_NODE.format(at), labels={"team": f"team-{at % 5}"}) for at in range(1000)]
    workloads = [
        deployment(f"app{at}", "1", on={LONG_NODE.format(at): 2}, nodeSelector={"team": f"team-{at % 5}"})
        for at in range(950)
    ]
    spec = parse_policy(policy(balance={"poolBy": ["team"]})).spec
    return make_plan(
        snapshot_of(expand([*nodes, *workloads])), spec, Situation(now=NOW, steering=True), advise=False
    )


def assert_one_screen_counts_every_move(large_plan):
    shown = screen(show_plan, large_plan)
    assert too_wide(shown) == []
    assert len(shown.splitlines()) <= 50
    assert "2 more pools" in shown
    listed = sum(map(int, re.findall(r"(?m)^  default/app\d+ +(\d+)", shown)))
    assert listed + int(re.search(r"and (\d+) pods of", shown)[1]) == large_plan.move_count >= 50


def assert_detail_names_everything(large_plan):
    shown = screen(show_plan, large_plan, detail=True)
    assert too_wide(shown) == []
    pods = {f"default/{each.pod}" for each in (*large_plan.moves, *large_plan.skipped)}
    assert len(pods) == 1900
    assert pods | {each.name for each in large_plan.nodes} <= set(shown.split())


def assert_page_has_each_node_and_move(large_plan):
    rows = Page(large_plan).rows
    loads = {row[0]: [word for word in row if word.endswith("%")][:2] for row in rows if row}
    for each in large_plan.nodes:
        assert loads[each.name] == [f"{each.before['cpu']:.0f}%", f"{each.after['cpu']:.0f}%"]
    for step, move in enumerate(large_plan.moves, 1):
        assert any({str(step), move.pod, move.source} <= set(row) for row in rows)


def test_a_thousand_nodes_fit_one_screen_while_the_detail_and_the_page_name_each():
    """One test, since the plan takes seconds and each worker would make its own."""
    plan = plan_of_1000_nodes()
    assert_one_screen_counts_every_move(plan)
    assert_detail_names_everything(plan)
    assert_page_has_each_node_and_move(plan)
