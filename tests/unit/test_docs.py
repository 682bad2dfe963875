"""The manual's examples work, and its tables are complete."""

import re
import runpy
import shlex

import pytest
import typer
import yaml

from kube_rebalancer.cli.main import app
from kube_rebalancer.clock import Clock
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import Allow, PolicySpec, parse_policy
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.operator.policy.schedule import Progress
from kube_rebalancer.operator.server.metrics import Metrics
from kube_rebalancer.planning.output.plan import State
from kube_rebalancer.planning.reasons import Purpose, Reason
from kube_rebalancer.run.result import Ending
from kube_rebalancer.scheduler.landing import Certainty
from tests.support.commands import ROOT, cli
from tests.support.manual import PAGES, blocks, command_lines, entries, names_in, table

COMMANDS = typer.main.get_command(app).commands
CHART = ROOT / "deploy" / "chart"


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_example_policies_are_valid_and_the_reference_shows_the_defaults():
    policies = [
        each
        for text in blocks("yaml")
        if "kind: RebalancePolicy" in text
        for each in yaml.safe_load_all(text)
    ]
    specs = {policy.name: policy.spec for policy in map(parse_policy, policies)}
    assert specs["defaults"] == PolicySpec()


def test_example_commands_parse_and_those_that_need_no_cluster_run(tmp_path):
    lines = [line for line in command_lines() if re.match(r"(\.venv/bin/)?kube-rebalancer ", line)]
    assert len(lines) > 10
    assert any("--example" in line for line in lines)
    for line in lines:
        command, *arguments = shlex.split(line.partition(" > ")[0])[1:]
        COMMANDS[command].make_context(command, list(arguments))
        if "--example" in arguments:
            assert cli(command, *arguments, cwd=tmp_path).stdout


def test_make_targets_and_files_in_the_examples_exist():
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
    for line in command_lines():
        assert not line.startswith("make ") or line.split()[1] in targets
        assert all((ROOT / path).exists() for path in re.findall(r"\b(?:config|deploy)/[\w./-]+", line)), line


def crd_fields(part):
    crd = yaml.safe_load((ROOT / "config" / "crd" / f"{kinds.POLICY.plural}.yaml").read_text())
    return crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][part]["properties"]


def policy_fields():
    """By path. The spec's groups of settings are opened, and a selector is Kubernetes's own."""
    found = dict(crd_fields("status"))
    for name, field in crd_fields("spec").items():
        if "properties" in field and not name.endswith("Selector"):
            found |= {f"{name}.{key}": child for key, child in field["properties"].items()}
        else:
            found[name] = field
    return found


def test_each_field_of_a_policy_has_a_row_that_explains_it_and_no_row_is_left_over():
    rows = entries("policy.md", "Field")
    assert rows.keys() == policy_fields().keys() - {"allow"}  # It has a table of its own.
    assert [name for name, (meaning,) in rows.items() if not meaning] == []


def test_the_row_of_a_field_names_its_choices_and_the_fields_of_its_items():
    fields, expected = policy_fields(), {}
    for name, (meaning,) in entries("policy.md", "Field").items():
        item = fields[name].get("items", fields[name])
        parts = item.get("enum") or (item.get("properties", ()) if "items" in fields[name] else ())
        in_code = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]*)`", meaning))))
        expected[name] = set(parts)
        assert expected[name] <= in_code, name
    assert all(expected[name] for name in ("strategy", "trigger.events", "trigger.windows", "conditions"))


@pytest.mark.parametrize(
    ("heading", "enumerations"),
    [
        ("`allow`", [Allow]),
        ("`certainty`", [Certainty]),
        ("`reason`", [Purpose, Reason]),
        ("`outcome`", [Outcome]),
        ("A run's `result`", [Ending]),
    ],
    ids=["allow", "certainty", "reason", "outcome", "result"],
)
def test_each_value_of_an_enumeration_has_a_row_that_explains_it_and_no_row_is_left_over(
    heading, enumerations
):
    rows = entries("policy.md", heading)
    assert rows.keys() == {value.value for each in enumerations for value in each}
    assert [name for name, rest in rows.items() if not rest[-1]] == []


@pytest.mark.parametrize(("condition", "enumeration"), [("Balanced", State), ("Progressing", Progress)])
def test_a_condition_has_a_row_for_each_of_its_reasons(condition, enumeration):
    reasons, current = set(), None
    for kind, names, _ in table("policy.md", "Condition"):
        current = kind or current
        reasons.update(names_in(names) if current == condition else ())
    assert reasons == {each.value for each in enumeration}


def test_the_pages_of_flags_and_json_are_what_the_code_generates():
    pages = runpy.run_path(ROOT / "deploy" / "reference.py")["pages"]()
    assert {path: path.read_text() for path in pages} == pages, "run `make manifests`"


def test_each_command_has_a_row():
    assert {names_in(usage)[0] for usage, _ in table("command-line.md", "Command")} == COMMANDS.keys()


def test_the_monitoring_page_has_a_row_for_each_metric_and_alert_and_for_no_other():
    metrics = {
        family.name.removeprefix("kube_rebalancer_") + "_total" * (family.type == "counter")
        for family in Metrics(Clock()).registry.collect()
        if family.name.startswith("kube_")
    }
    assert entries("monitoring.md", "Metric").keys() == metrics
    alerts = re.findall(r"alert: (\w+)", (CHART / "alerts.yaml").read_text())
    assert entries("monitoring.md", "Alert").keys() == set(alerts)


def test_the_install_page_has_a_row_for_each_chart_value_and_for_no_other():
    values = set()
    for name, value in yaml.safe_load((CHART / "values.yaml").read_text()).items():
        is_group = value and isinstance(value, dict) and name != "resources"
        values.update([f"{name}.{key}" for key in value] if is_group else [name])
    documented, group = set(), ""
    for name in names_in(*(row[0] for row in table("install.md", "Value"))):
        # In `image.repository`, `.tag`, the second is short for image.tag.
        group = name.partition(".")[0] or group
        documented.add(group + name if name.startswith(".") else name)
    assert documented == values


def test_the_install_page_has_a_row_for_each_permission_and_for_no_other_resource():
    rules = re.findall(r"(?m)^- (\{apiGroups.*)", (CHART / "templates" / "rbac.yaml").read_text())
    granted = {
        (name, verb)
        for rule in map(yaml.safe_load, rules)
        for name in rule["resources"]
        for verb in rule["verbs"]
    }
    documented = {
        (name, verb)
        for names, verbs, _ in table("install.md", "Resources")
        for name in names_in(names)
        for verb in re.findall(r"\w+", verbs)
    }
    assert granted <= documented
    assert {name for name, _ in granted} == {name for name, _ in documented}
