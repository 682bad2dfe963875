"""Our own two webhooks. Both fail open, so nothing else shows that one is broken."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import Occasion
from kube_rebalancer.preflight.certificates import validities
from kube_rebalancer.preflight.result import Finding, Status, excerpt
from kube_rebalancer.preflight.survey import Survey

_REGISTRATION = "admissionregistration.k8s.io/v1"
_SLICE = kinds.Resource("EndpointSlice", "discovery.k8s.io/v1", "endpointslices")
# By default, cert-manager renews 30 days ahead.
_SOON = timedelta(days=14)
_RENEW = (
    f"Delete the Secret {names.PRODUCT}-webhook and upgrade the chart. With cert-manager, look at its "
    "Certificate."
)


class Hook(NamedTuple):
    kind: kinds.Resource
    name: str

    def find(self, api: Api) -> Json | None:
        configuration = api.find(self.kind.path(name=names.PRODUCT)) or {}
        return next((each for each in configuration.get("webhooks", ()) if each["name"] == self.name), None)


def _hook(kind: str, name: str) -> Hook:
    return Hook(kinds.Resource(kind, _REGISTRATION, f"{kind.lower()}s", False), f"{name}.{names.GROUP}")


STEER = _hook("MutatingWebhookConfiguration", "steer")
EVICT = _hook("ValidatingWebhookConfiguration", "evict")


def steering(survey: Survey) -> Iterator[Finding]:
    if registered := STEER.find(survey.api):
        yield from _health(survey.api, registered)
    elif survey.operator and survey.operator.steers_directly:
        yield Finding(Status.OK, "The operator steers directly, with no webhook.")
    else:
        yield Finding(Status.OFF, "No webhook is registered.")


def guard(survey: Survey) -> Iterator[Finding]:
    wanted = Occasion.EVICTION in survey.policy.spec.evacuate.when
    if registered := EVICT.find(survey.api):
        yield from _health(survey.api, registered)
        if not wanted:
            yield Finding(Status.OFF, "The policy has no Eviction in evacuate.when.")
        elif survey.policy_is_stored:
            yield _guarding(survey)
    elif wanted:
        message = "The policy asks for it, but no webhook is registered."
        yield Finding(Status.FAILED, message, "Set the chart's guard.enabled.")
    else:
        yield Finding(Status.OFF, "No webhook is registered.")


def _guarding(survey: Survey) -> Finding:
    status = survey.policy.status
    found = next((each for each in status.get("conditions", ()) if each["type"] == "Guarding"), None)
    if found is None:
        return Finding(Status.WARNING, "The policy has no Guarding condition yet.", "See the operator's log.")
    if found["status"] == "True" and not survey.leader:
        return Finding(
            Status.FAILED, "No operator leads, so every eviction passes.", "See the operator's log."
        )
    if found["status"] == "True":
        return Finding(Status.OK, f"The policy is Guarding: {found['reason']}.")
    message = f"The policy is not Guarding ({found['reason']}): {excerpt(found['message'])}"
    if found["reason"] == "DryRun":
        return Finding(Status.WARNING, message, f"Remove the annotation {names.DRY_RUN}.")
    return Finding(Status.FAILED, message, "See the operator's log.")


def _health(api: Api, hook: Json) -> Iterator[Finding]:
    client = hook["clientConfig"]
    certificate = _certificate(api, client)
    if certificate.status != Status.OK:
        yield certificate
    if not (service := client.get("service")):
        yield Finding(Status.UNKNOWN, "It is registered by URL, so it has no endpoints to look at.")
        return
    title, label = (
        f"{service['namespace']}/{service['name']}",
        f"kubernetes.io/service-name={service['name']}",
    )
    slices = api.items(_SLICE.path(service["namespace"]), labelSelector=label)
    endpoints = (endpoint for each in slices for endpoint in each.get("endpoints") or ())
    if not any(each.get("conditions", {}).get("ready", True) for each in endpoints):
        remedy = f"See that an operator's pod is Ready and has the label {names.LEADER_LABEL}."
        yield Finding(Status.FAILED, f"The Service {title} has no ready endpoint.", remedy, [title])
    elif certificate.status == Status.OK:
        yield certificate._replace(message=f"Has a ready endpoint. {certificate.message}")


def _certificate(api: Api, client: Json) -> Finding:
    """Goes by the caBundle, since the Secret holds the key too. The chart gives both the same lifetime."""
    now, periods = api.clock.now(), validities(client.get("caBundle", ""))
    if not periods:
        if "url" in client and "caBundle" not in client:
            return Finding(Status.UNKNOWN, "It has no caBundle, and relies on the system's authorities.")
        return Finding(Status.FAILED, "Its caBundle holds no certificate that can be read.", _RENEW)
    begun = [end for start, end in periods if start <= now]
    if not begun:
        message = f"Its certificate is not valid before {min(periods)[0]:%Y-%m-%d %H:%M} UTC."
        return Finding(Status.FAILED, message, "Check the clock of the machine that issued it.")
    end = max(begun)
    if end <= now:
        return Finding(Status.FAILED, f"Its certificate expired on {end:%Y-%m-%d}.", _RENEW)
    if end <= now + _SOON:
        return Finding(Status.WARNING, f"Its certificate expires on {end:%Y-%m-%d}.", _RENEW)
    return Finding(Status.OK, f"Certified to {end:%Y-%m-%d}.")
