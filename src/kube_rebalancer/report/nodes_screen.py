"""`nodes`, as a person reads it in a terminal."""

from rich.text import Text

from kube_rebalancer.model.usage import MEASURED
from kube_rebalancer.model.values.quantity import format_amount
from kube_rebalancer.planning.output.node_report import NodeReport, Room
from kube_rebalancer.report.text import BAR_WIDTH, Cell, Printer, plain, styled

ROOM_HEADER = ("NODE", "CAPACITY", "RESERVED", "ALLOCATABLE", "REQUESTED", "FREE")
_HEADER = (*ROOM_HEADER, "LOAD")
_NARROWEST_BAR = 5


def show_nodes(out: Printer, report: NodeReport) -> None:
    header = (*_HEADER, "USED") if any(node.usage for node in report.nodes) else _HEADER

    def rows(bar_width: int) -> list[list[Cell]]:
        return [row[: len(header)] for row in _rows(out, report, bar_width)]

    room = min(out.spare(header, rows(0)) - 1, BAR_WIDTH)
    out.table(header, rows(room if room >= _NARROWEST_BAR else 0))
    out.notes(report.notes)


def room_cells(resource: str, room: Room) -> list[str]:
    sizes = (room.capacity, room.reserved, room.allocatable, room.requested, room.free)
    return [f"  {resource}", *(format_amount(resource, size) for size in sizes)]


def _rows(out: Printer, report: NodeReport, bar_width: int) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    for node in report.nodes:
        pool = f"pool {node.pool}" if node.pool else f"in no pool: it is {node.excluded}"
        rows.append([Text.assemble(styled(node.name, "bold"), plain(f" ({node.role}; {pool})"))])
        for resource, room in node.resources.items():
            load = (
                out.bar(100 * room.requested / room.allocatable, width=bar_width) if room.allocatable else ""
            )
            used = (node.usage or {}).get(resource)
            known = used is not None and room.allocatable
            usage = (
                f"{100 * (used or 0) / room.allocatable:.0f}%"
                if known
                else "unknown" * (resource in MEASURED)
            )
            rows.append([*room_cells(resource, room), load, usage])
    return rows
