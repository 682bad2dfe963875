"""A plan as one self-contained page. It has no script, and every value is escaped."""

from collections import Counter
from datetime import datetime

import jinja2

from kube_rebalancer.planning.plan import Plan
from kube_rebalancer.planning.verdict import counted, staying_groups, verdict
from kube_rebalancer.report.text import plain


def to_html(plan: Plan, *, policy: str, taken_at: datetime) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: plain(value) if isinstance(value, str) else value,
    )
    page = environment.get_template("plan.html.j2").render(
        plan=plan,
        policy=policy,
        taken_at=taken_at,
        verdict=verdict(plan),
        groups=staying_groups(plan),
        leaving=Counter(move.source for move in plan.moves),
        arriving=Counter(move.to for move in plan.moves),
        counted=counted,
        profile=_profile,
    )
    return page.encode()


def _profile(loads: list[float]) -> str:
    """The outline of the nodes' loads from fullest to emptiest, as an SVG path in a box of 100 by 100."""
    step = 100 / len(loads)
    edges = (
        f"V{100 - min(load, 100):g}H{(at + 1) * step:.2f}"
        for at, load in enumerate(sorted(loads, reverse=True))
    )
    return f"M0 100{''.join(edges)}V100"
