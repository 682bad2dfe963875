"""A plan as one self-contained page. It has no script, and every value is escaped."""

from collections import Counter
from datetime import datetime

import jinja2

from kube_rebalancer.model.values.words import counted
from kube_rebalancer.planning.output.plan import NodeChange, Plan
from kube_rebalancer.planning.output.summary import staying_groups, verdict
from kube_rebalancer.report import grouping
from kube_rebalancer.report.text import either, plain


def to_html(plan: Plan, *, policy: str, taken_at: datetime) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    page = environment.get_template("plan.html.j2").render(
        plan=plan,
        policy=policy,
        taken_at=taken_at,
        verdict=verdict(plan),
        by_usage=any(each.endswith("-usage") for pool in plan.pools for each in pool.before),
        pools=grouping.loads_by_pool(plan),
        workloads=grouping.moves_by_workload(plan),
        groups=staying_groups(plan),
        leaving=Counter(move.source for move in plan.moves),
        arriving=Counter(move.to for move in plan.moves),
        grouping=grouping,
        counted=counted,
        either=either,
        fullest_first=_fullest_first,
        histogram=_histogram,
    )
    return page.encode()


def _printable(value: object) -> object:
    """What a macro returns is markup, whose values have been through here already."""
    return plain(value) if isinstance(value, str) and not hasattr(value, "__html__") else value


def _fullest_first(nodes: list[NodeChange]) -> list[NodeChange]:
    return sorted(nodes, key=lambda node: -max(node.before.values()))


def _histogram(loads: list[float]) -> list[int]:
    """How many nodes are in each tenth of the scale. The last takes those that are overfull too."""
    counts = Counter(min(int(load // 10), 9) for load in loads)
    return [counts[tenth] for tenth in range(10)]
