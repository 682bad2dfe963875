"""Asks the model of the scheduler about one pending pod."""

from kube_rebalancer.scheduler import filters
from kube_rebalancer.scheduler.ledger import Ledger
from tests.support.offline import snapshot_of


def incoming(objects, version="v1.37.0"):
    """The books, and the shape of the pod called new."""
    snapshot = snapshot_of(objects)
    snapshot.server_version = version
    ledger = Ledger(snapshot)
    return ledger, ledger.shape(snapshot.pods["default", "new"])


def fitting(objects, version="v1.37.0"):
    ledger, shape = incoming(objects, version)
    return [ledger.table.names[each] for each in filters.feasible(ledger, shape).nonzero()[0]]
