"""The manual's examples work, and its tables are complete."""

import re
import shlex

import pytest
import typer
import yaml

from kube_rebalancer.cli.main import app
from kube_rebalancer.clock import Clock
from kube_rebalancer.model import kinds
from kube_rebalancer.model.policy import Allow, PolicySpec, parse_policy
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.operator.metrics import Metrics
from kube_rebalancer.operator.schedule import Progress
from kube_rebalancer.planning.plan import State
from kube_rebalancer.planning.reasons import Purpose, Reason
from kube_rebalancer.run.result import Ending
from kube_rebalancer.scheduler.forecast import Certainty
from tests.support.commands import ROOT, cli
from tests.support.manual import PAGES, blocks, command_lines

COMMANDS = typer.main.get_command(app).commands


def page(name):
    return (ROOT / "docs" / name).read_text()


def fields(schema):
    for name, child in schema.get("items", schema).get("properties", {}).items():
        yield name
        if not name.endswith("Selector"):
            yield from fields(child)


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
    for line in lines:
        command, *arguments = shlex.split(line.partition(" > ")[0])[1:]
        COMMANDS[command].make_context(command, list(arguments))
        if "--example" in arguments:
            assert cli(command, *arguments, cwd=tmp_path).stdout


def test_make_targets_and_files_in_the_examples_exist():
    targets = re.findall(r"(?m)^(\w+):", (ROOT / "Makefile").read_text())
    for line in command_lines():
        assert not line.startswith("make ") or line.split()[1] in targets
        assert all((ROOT / path).exists() for path in re.findall(r"\b(?:config|deploy)/[\w./-]+", line)), line


def test_the_policy_page_has_every_field_and_every_enumeration():
    crd = yaml.safe_load((ROOT / "config" / "crd" / f"{kinds.POLICY.plural}.yaml").read_text())
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    text = page("policy.md")
    assert [name for part in ("spec", "status") for name in fields(schema[part]) if name not in text] == []
    enumerations = (Allow, Certainty, Ending, Outcome, Progress, Purpose, Reason, State)
    assert [value for each in enumerations for value in each if f"`{value}`" not in text] == []


def test_the_command_line_page_has_every_command_and_flag():
    flags = {
        flag
        for command in COMMANDS.values()
        for each in command.params
        for flag in each.opts
        if flag[0] == "-"
    }
    assert [word for word in [*COMMANDS, *flags] if f"`{word}" not in page("command-line.md")] == []


def test_the_monitoring_page_has_every_metric_and_alert():
    metrics = [
        family.name.removeprefix("kube_rebalancer_")
        for family in Metrics(Clock()).registry.collect()
        if family.name.startswith("kube_")
    ]
    alerts = re.findall(r"alert: (\w+)", (ROOT / "deploy" / "chart" / "alerts.yaml").read_text())
    assert [name for name in metrics + alerts if f"`{name}" not in page("monitoring.md")] == []


def test_the_install_page_has_every_chart_value_and_permission():
    values = yaml.safe_load((ROOT / "deploy" / "chart" / "values.yaml").read_text())
    rules = re.findall(
        r"resources: \[([^\]]*)\]", (ROOT / "deploy" / "chart" / "templates" / "rbac.yaml").read_text()
    )
    resources = {name for rule in rules for name in rule.split(", ")}
    assert [name for name in [*values, *resources] if f"`{name}" not in page("install.md")] == []
