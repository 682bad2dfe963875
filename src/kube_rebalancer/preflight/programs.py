"""The programs that a cluster's Deployments, DaemonSets and CronJobs run, known by their images."""

from collections.abc import Iterator
from typing import NamedTuple

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.client.listing import pages, starting_over
from kube_rebalancer.model.base import ApiObject, Part
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.podspec import program_in

RUNNERS = (
    kinds.DEPLOYMENT,
    kinds.Resource("DaemonSet", "apps/v1", "daemonsets"),
    kinds.Resource("CronJob", "batch/v1", "cronjobs"),
)
_DRY_RUN = ("--dry-run", "--dry-run=true")


class Program(NamedTuple):
    image: str
    """Without registry, folders and tag, which mirrors change."""
    place: str


class _Container(Part):
    image: str = ""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()


class _Template(Part):
    spec: "_Spec"


class _Spec(Part):
    """Of a workload, a Job or a pod."""

    replicas: int = 1
    suspend: bool = False
    job_template: _Template | None = None
    template: _Template | None = None
    containers: tuple[_Container, ...] = ()


class _Runner(ApiObject):
    spec: _Spec


def active_programs(api: Api, kind: kinds.Resource) -> list[Program]:
    """Leaves out what is scaled to zero, suspended or in dry-run."""

    def read() -> list[Program]:
        listed = pages(api, kind.path(), _Runner, on_unreadable=lambda _: None)
        return [
            Program(program_in(container.image), f"{kind.name} {'/'.join(each.key)}")
            for items, _ in listed
            for each in items
            for container in _active(each.spec)
        ]

    return starting_over(read)


def _active(spec: _Spec) -> Iterator[_Container]:
    if spec.suspend or not spec.replicas:
        return
    if inner := spec.job_template or spec.template:
        yield from _active(inner.spec)
    yield from (each for each in spec.containers if {*each.command, *each.args}.isdisjoint(_DRY_RUN))
