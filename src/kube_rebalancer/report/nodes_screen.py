"""`nodes`, as a person reads it in a terminal."""

from rich.text import Text

from kube_rebalancer.model.quantity import format_amount
from kube_rebalancer.planning.usage import NodeReport, Room
from kube_rebalancer.report.text import BAR_WIDTH, Cell, Printer, plain, styled

ROOM_HEADER = ("NODE", "CAPACITY", "RESERVED", "ALLOCATABLE", "REQUESTED", "FREE")
_HEADER = (*ROOM_HEADER, "LOAD")
_NARROWEST_BAR = 5


def show_nodes(out: Printer, report: NodeReport) -> None:
    room = min(out.spare(_HEADER, _rows(out, report, 0)) - 1, BAR_WIDTH)
    out.table(_HEADER, _rows(out, report, room if room >= _NARROWEST_BAR else 0))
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
            rows.append([*room_cells(resource, room), load])
    return rows
