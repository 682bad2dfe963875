"""Steering from the command line, which can serve no webhook."""

from kube_rebalancer.cli.inputs import Inputs
from kube_rebalancer.cli.output import tell
from kube_rebalancer.cluster import permissions
from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.moves.steering.direct_surge import DirectSteering
from kube_rebalancer.moves.steering.method import check_version
from kube_rebalancer.planning.output.plan import Plan
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.run.live_plan import vetted_plan

_NOT_VETTED = "You may not create pods, so it was not tried whether admission lets each workload be steered."


def direct_steering(api: Api) -> DirectSteering:
    if warning := check_version(api.server_version):
        tell(warning)
    return DirectSteering()


def live_steered_plan(api: Api, inputs: Inputs, situation: Situation, *, advise: bool) -> Plan:
    """Someone who may only read still gets a plan."""
    snapshot, spec = inputs.view.snapshot, inputs.policy.spec
    if permissions.is_granted(api, permissions.TO_CREATE_PODS):
        return vetted_plan(api, DirectSteering(), snapshot, spec, situation, advise=advise)[0]
    plan = make_plan(snapshot, spec, situation, advise=advise)
    plan.notes += [_NOT_VETTED] if plan.moves else []
    return plan
