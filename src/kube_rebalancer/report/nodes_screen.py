"""`nodes`, as a person reads it in a terminal."""

from kube_rebalancer.model.quantity import format_amount
from kube_rebalancer.planning.usage import NodeReport, Room
from kube_rebalancer.report.text import Cell, Printer

ROOM_HEADER = ("RESOURCE", "CAPACITY", "RESERVED", "ALLOCATABLE", "REQUESTED", "FREE")


def show_nodes(out: Printer, report: NodeReport) -> None:
    rows: list[list[Cell]] = []
    for node in report.nodes:
        title = [node.name, node.role, node.pool or "-"]
        for resource, room in node.resources.items():
            load = out.bar(100 * room.requested / room.allocatable) if room.allocatable else ""
            rows.append([*title, *room_cells(resource, room), load])
            title = ["", "", ""]
    out.table(("NODE", "ROLE", "POOL", *ROOM_HEADER, "REQUESTED OF ALLOCATABLE"), rows)
    excluded = [
        f"{node.name} is in no pool: it is {node.excluded}." for node in report.nodes if node.excluded
    ]
    out.notes(excluded + report.notes)


def room_cells(resource: str, room: Room) -> list[str]:
    sizes = (room.capacity, room.reserved, room.allocatable, room.requested, room.free)
    return [resource, *(format_amount(resource, size) for size in sizes)]
