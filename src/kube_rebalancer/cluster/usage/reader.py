"""Reads usage from the source that a policy names. A source that fails is no error: usage is then unknown."""

from kube_rebalancer.cluster.client.api import Api, has_status
from kube_rebalancer.cluster.client.listing import pages
from kube_rebalancer.cluster.snapshot_reader import read_view
from kube_rebalancer.cluster.usage import prometheus
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.model.snapshot import View
from kube_rebalancer.model.usage import Readings

_SECONDS = 15


def view_for(api: Api, spec: PolicySpec) -> View:
    """With usage, if the policy needs it."""
    view = read_view(api)
    add_usage(api, view, spec)
    return view


def add_usage(api: Api, view: View, spec: PolicySpec, *, in_any_case: bool = False) -> None:
    if not (spec.needs_usage or in_any_case):
        return
    settings, now = spec.usage.prometheus, api.clock.now()
    source = "Prometheus" if settings else "the metrics API"
    readings = Readings(source=source, as_of=now)
    try:
        if settings:
            for each in prometheus.pod_metrics(settings, now):
                readings.add(each)
        else:
            _read_metrics_api(api.impatient(_SECONDS), readings, of_nodes=in_any_case)
    except RebalancerError as error:
        trouble = "it is not installed" if has_status(error, 404) else str(error)
        readings = Readings(source=source, as_of=now, trouble=trouble)
    view.snapshot.usage = readings


def _read_metrics_api(api: Api, readings: Readings, *, of_nodes: bool) -> None:
    for kind in (kinds.POD_METRICS, kinds.NODE_METRICS) if of_nodes else (kinds.POD_METRICS,):
        for items, _ in pages(api, kind.path(), kind.type, on_unreadable=lambda _: None):
            for item in items:
                readings.add(item)
