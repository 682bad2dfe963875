"""What keeps a pod on its node, as `plan --detail` and `explain` show it."""

from collections.abc import Iterable

from kube_rebalancer.planning.output.plan import Blocker
from kube_rebalancer.report.text import Printer, styled


def show_blockers(out: Printer, blockers: Iterable[Blocker], *, indent: int) -> None:
    for each in blockers:
        out.paragraph(styled(each.reason, "yellow"), f": {each.message}.", indent=indent, hanging=2)
        out.paragraph(styled(each.remedy, "dim"), indent=indent + 2)
