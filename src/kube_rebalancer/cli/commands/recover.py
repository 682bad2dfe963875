"""`recover`: undoes what an interrupted run left behind."""

from kube_rebalancer.cli.inputs import InputFlags
from kube_rebalancer.cli.output import emit
from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.client.retry import retrying
from kube_rebalancer.cluster.lease.lease import Lease, LeaseHeld
from kube_rebalancer.cluster.lease.location import state_namespace
from kube_rebalancer.model.errors import InputError, RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.moves.recovery import Recovery, recover
from kube_rebalancer.report import runs

_OPERATOR_STOP_SECONDS = 180


def recover_cluster(source: InputFlags, *, output: str, dry_run: bool, stop_operator: str | None) -> None:
    operator = stop_operator.split("/") if stop_operator else None
    if operator and (len(operator) != 2 or not all(operator) or dry_run):
        raise InputError("--stop-operator takes NAMESPACE/DEPLOYMENT, and cannot be used with --dry-run")
    api = source.connect()
    if dry_run:
        recovery = recover(api, dry_run=True)
    else:
        if operator:
            state_namespace(api)  # A wrong flag must not get as far as stopping the operator.
            api.amend(kinds.DEPLOYMENT.path(*operator), lambda _: {"spec": {"replicas": 0}})
        wait_seconds = _OPERATOR_STOP_SECONDS if operator else 0
        recovery = retrying(api.clock, lambda error: isinstance(error, LeaseHeld), wait_seconds)(
            _recover_under_lease, api
        )
    emit(recovery, output, runs.show_recovery)
    if recovery.errors:
        raise RebalancerError(recovery.errors[0])


def _recover_under_lease(api: Api) -> Recovery:
    with Lease(api, "recover").briefly() as guarded:
        return recover(guarded)
