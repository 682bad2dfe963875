"""Whether the policy's source of usage has figures for the pods that run."""

from collections.abc import Iterator

from msgspec.structs import replace

from kube_rebalancer.cluster.snapshot_reader import is_served
from kube_rebalancer.cluster.usage.reader import add_usage
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import Load, Mode
from kube_rebalancer.model.snapshot import Snapshot, View
from kube_rebalancer.model.usage import MEASURED, Readings
from kube_rebalancer.model.values.words import counted
from kube_rebalancer.preflight.refusals import lacking_right
from kube_rebalancer.preflight.result import Finding, Status, excerpt
from kube_rebalancer.preflight.survey import Survey


def usage(survey: Survey) -> Iterator[Finding]:
    spec, readings = survey.policy.spec, _read(survey)
    source = readings.source[0].upper() + readings.source[1:]
    if not spec.needs_usage:
        state = "gives you no figures" if readings.trouble or not readings.pods else "would serve"
        yield Finding(Status.OFF, f"Not needed. {source} {state}.")
        return
    remedy = "Install or mend metrics-server, or set usage.prometheus."
    if spec.usage.prometheus:
        remedy = "Check usage.prometheus. It was asked from here, and the operator asks from its pod."
    if not spec.usage.prometheus and (right := lacking_right(readings.trouble)):
        # Authorisation comes first, so an API that is not installed can answer 403 as well.
        if is_served(survey.api, kinds.POD_METRICS):
            yield Finding(Status.UNKNOWN, f"Not checked: you may not {right} in the metrics API.")
            return
        readings.trouble = "it is not installed"
    if readings.trouble:
        # An address inside the cluster may serve the operator well.
        afar = survey.policy_is_stored and readings.trouble.startswith("it cannot be reached")
        status = Status.WARNING if afar else Status.FAILED
        yield Finding(status, f"{source} gives no usage: {excerpt(readings.trouble)}", remedy)
        return
    running = [
        pod for pod in survey.snapshot(kinds.POD).pods.values() if pod.phase == "Running" and pod.active
    ]
    measured = sum(len(readings.of_pod(pod) or ()) == len(MEASURED) for pod in running)
    message = f"{source} measures {measured} of {counted(len(running), 'running pod')}."
    if measured == len(running):
        yield Finding(Status.OK, message)
    elif measured:
        yield Finding(Status.WARNING, message, "Wait, if they are new. `nodes` shows where usage is unknown.")
    else:
        yield Finding(Status.FAILED, message, remedy)


def _read(survey: Survey) -> Readings:
    """As a policy that goes by usage would, whether or not this one does."""
    spec = survey.policy.spec
    view = View(snapshot=Snapshot(), taken_at=survey.api.clock.now())
    add_usage(
        survey.api, view, replace(spec, balance=replace(spec.balance, load=Load.USAGE, mode=Mode.SPREAD))
    )
    assert view.snapshot.usage, "that policy needs usage"
    return view.snapshot.usage
