"""Whether the node that a move is aimed at can still be relied on."""

import msgspec

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.model.decoding import decode_fresh
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.node import Node


def read_node(api: Api, name: str) -> Node | None:
    found = api.find_by_list(kinds.NODE.path(), name)
    return decode_fresh(msgspec.json.encode(found), Node) if found else None


def unfit(name: str, node: Node | None) -> str | None:
    """Why no old pod should be given up for a new one there."""
    return lost(name, node) or (f"{name} is {node.unfit}" if node and node.unfit else None)


def closed(name: str, node: Node | None) -> str | None:
    """The same during a drain, when a node whose turn has yet to come will do."""
    return lost(name, node) or (f"{name} is {node.maintenance}" if node and node.draining else None)


def lost(name: str, node: Node | None) -> str | None:
    """Why a pod there does not serve, whatever its status still says."""
    if node is None:
        return f"{name} is gone"
    return None if node.ready else f"{name} is not Ready"
