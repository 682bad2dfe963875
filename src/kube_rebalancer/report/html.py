"""Results as self-contained pages. They have no script, and every value is escaped."""

from collections import Counter
from datetime import datetime

import jinja2

from kube_rebalancer.model.values.words import a_few, counted
from kube_rebalancer.planning.drain.problems import gravest_first
from kube_rebalancer.planning.maintenance.night import MaintenancePlan
from kube_rebalancer.planning.output.plan import NodeChange, Plan
from kube_rebalancer.planning.output.summary import gain_of, staying_groups, verdict
from kube_rebalancer.planning.resilience.failures import Resilience
from kube_rebalancer.report import grouping
from kube_rebalancer.report.drain_screen import destination_of
from kube_rebalancer.report.maintenance_screen import suffering
from kube_rebalancer.report.problems import by_cause, title_of, words_of
from kube_rebalancer.report.resilience_screen import causes_of
from kube_rebalancer.report.text import either, plain
from kube_rebalancer.run.maintenance.result import MaintenanceResult
from kube_rebalancer.run.sources.drain.result import DrainResult


def to_html(plan: Plan, *, policy: str, taken_at: datetime, stored_policy: str = "") -> bytes:
    return _page(
        "plan",
        title=f"Rebalancing plan: {counted(plan.move_count, 'move')}",
        plan=plan,
        policy=policy,
        taken_at=taken_at,
        stored_policy=stored_policy,
        gain_of=gain_of,
        verdict=verdict(plan),
        by_usage=any(each.endswith("-usage") for pool in plan.pools for each in pool.before),
        pools=grouping.loads_by_pool(plan),
        workloads=grouping.moves_by_workload(plan),
        groups=staying_groups(plan),
        leaving=Counter(move.source for move in plan.moves),
        arriving=Counter(move.to for move in plan.moves),
        grouping=grouping,
        either=either,
        fullest_first=_fullest_first,
        histogram=_histogram,
    )


def resilience_page(result: Resilience, *, taken_at: datetime) -> bytes:
    harmful = [each for each in result.failures if each.down or each.pending]
    title = "The loss of a node or a zone"
    return _page(
        "resilience",
        title=title,
        result=result,
        taken_at=taken_at,
        harmful=harmful,
        causes=causes_of(harmful),
    )


def maintenance_page(plan: MaintenancePlan, *, taken_at: datetime) -> bytes:
    return _page(
        "maintenance",
        title="Maintenance plan",
        plan=plan,
        taken_at=taken_at,
        problems=by_cause(sorted(plan.problems, key=gravest_first), exactly=True),
        warnings=by_cause(plan.warnings, exactly=True),
        suffering=suffering(plan),
        title_of=title_of,
        words_of=words_of,
        destination_of=destination_of,
        strategies_of=grouping.strategies_of,
    )


def account_page(result: DrainResult | MaintenanceResult) -> bytes:
    if isinstance(result, DrainResult):
        steps = [(a_few(result.nodes, 3), result.start_time, result.end_time, len(result.moves))]
        return _page(
            "account", title="Account of a drain", result=result, steps=steps, workloads=result.account
        )
    steps = [(a_few(each.nodes, 3), each.start_time, each.end_time, len(each.moves)) for each in result.waves]
    if last := result.rebalance:
        start = max([last.start_time, *(each.end_time for each in result.waves)])  # Its own is rounded down.
        steps.append(("Rebalance", start, result.end_time, len(last.moves)))
    return _page(
        "account", title="Account of a maintenance", result=result, steps=steps, workloads=result.workloads
    )


def _page(name: str, **values: object) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    return environment.get_template(f"{name}.html.j2").render(counted=counted, a_few=a_few, **values).encode()


def _printable(value: object) -> object:
    """What a macro returns is markup, whose values have been through here already."""
    return plain(value) if isinstance(value, str) and not hasattr(value, "__html__") else value


def _fullest_first(nodes: list[NodeChange]) -> list[NodeChange]:
    return sorted(nodes, key=lambda node: -max(node.before.values()))


def _histogram(loads: list[float]) -> list[int]:
    """How many nodes are in each tenth of the scale. The last takes those that are overfull too."""
    counts = Counter(min(int(load // 10), 9) for load in loads)
    return [counts[tenth] for tenth in range(10)]
