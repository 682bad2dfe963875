"""The list of checks. Their names are public; docs/command-line.md lists them."""

from collections.abc import Callable, Iterable, Iterator

from kube_rebalancer.cluster.client.api import Api, ApiError
from kube_rebalancer.preflight import admission, basics, metrics, neighbours, rights, scheduling, webhooks
from kube_rebalancer.preflight.refusals import lacking_right
from kube_rebalancer.preflight.result import Check, Finding, Preflight, Status, excerpt
from kube_rebalancer.preflight.survey import Survey

Probe = Callable[[Survey], Iterable[Finding]]

CHECKS: dict[str, Probe] = {
    "version": basics.version,
    "policy": basics.policy,
    "state": basics.state,
    "plan": rights.to_plan,
    "apply": rights.to_apply,
    "drain": rights.to_drain,
    "withdrawal": rights.to_withdraw,
    "admission": admission.for_the_caller,
    "operator": rights.to_operate,
    "leader": basics.leader,
    "operator-admission": admission.for_the_operator,
    "steering": webhooks.steering,
    "guard": webhooks.guard,
    "scheduler": scheduling.schedulers,
    "profile": scheduling.profile,
    "metrics": metrics.usage,
    "controllers": neighbours.controllers,
}


def run_checks(survey: Survey) -> Preflight:
    checks = [
        Check(name, each.status, each.message, each.remedy, list(each.subjects))
        for name, probe in CHECKS.items()
        for each in _findings(probe, survey)
    ]
    return Preflight(survey.api.host, survey.api.server_version, _user(survey.api), checks)


def _findings(probe: Probe, survey: Survey) -> Iterator[Finding]:
    try:
        yield from probe(survey)
    except ApiError as error:
        if error.status == 401:
            raise
        if right := lacking_right(error.message):
            yield Finding(Status.UNKNOWN, f"Not checked: you may not {right}.", subjects=[right])
        else:
            yield Finding(Status.UNKNOWN, f"Not checked: {excerpt(str(error))}")


def _user(api: Api) -> str:
    try:
        review = api.write("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    except ApiError:
        return ""
    return str(review["status"]["userInfo"].get("username", ""))
