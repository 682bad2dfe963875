"""Results as self-contained pages. They have no script, and every value is escaped."""

from collections import Counter
from datetime import datetime

import jinja2

from kube_rebalancer.model.values.words import a_few, counted
from kube_rebalancer.planning.output.plan import NodeChange, Plan
from kube_rebalancer.planning.output.summary import gain_of, staying_groups, verdict
from kube_rebalancer.planning.resilience.failures import Resilience
from kube_rebalancer.report import grouping
from kube_rebalancer.report.resilience_screen import causes_of
from kube_rebalancer.report.text import either, plain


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
