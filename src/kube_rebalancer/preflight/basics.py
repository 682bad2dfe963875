"""The server's version, and the policy and the state's namespace by which the other checks go."""

from collections.abc import Iterator

from kube_rebalancer.cluster.lease.location import StateInDoubt, state_namespace
from kube_rebalancer.model.kube.versions import NEWEST_TESTED, newer_than_tested
from kube_rebalancer.model.snapshot import minor_of
from kube_rebalancer.model.values.words import a_few
from kube_rebalancer.preflight.result import Finding, Status
from kube_rebalancer.preflight.survey import Survey

_OLDEST_MINOR = 31


def version(survey: Survey) -> Iterator[Finding]:
    server = survey.api.server_version
    minor, tested = minor_of(server), f"1.{_OLDEST_MINOR} to 1.{NEWEST_TESTED[1]}"
    if warning := newer_than_tested(server):
        yield Finding(Status.WARNING, warning, "Look for a newer release. Each landing is checked anyway.")
    elif minor is None:
        yield Finding(Status.UNKNOWN, f"The server calls its version {server!r}.")
    elif minor < _OLDEST_MINOR:
        yield Finding(Status.FAILED, f"{server} is older than the tested {tested}.", "Upgrade the cluster.")
    else:
        yield Finding(Status.OK, f"{server} is among the tested {tested}.")


def policy(survey: Survey) -> Iterator[Finding]:
    if not survey.policy_is_chosen and survey.policies_refused:
        raise survey.policies_refused
    if not survey.policy_is_chosen and survey.policies:
        stored = sorted(each["metadata"]["name"] for each in survey.policies)
        message = f"There are several ({a_few(stored)}), so the checks go by the defaults."
        yield Finding(Status.UNKNOWN, message, "Choose one with --policy.", stored)
    elif survey.policy.suspended or survey.policy.dry_run:
        state = "suspended" if survey.policy.suspended else "in dry-run"
        remedy = "Clear spec.suspend and the annotations pause and dry-run when it should act."
        yield Finding(Status.WARNING, f"The checks go by {survey.policy_title}, which is {state}.", remedy)
    else:
        yield Finding(Status.OK, f"The checks go by {survey.policy_title}.")


def state(survey: Survey) -> Iterator[Finding]:
    try:
        yield Finding(Status.OK, f"The Lease and the cooldowns go in {state_namespace(survey.api)}.")
    except StateInDoubt as doubt:
        yield Finding(Status.FAILED, f"No command would act: {doubt}.")


def leader(survey: Survey) -> Iterator[Finding]:
    stale = sorted(each["metadata"]["name"] for each in survey.policies if each.get("status"))
    if survey.leader:
        yield Finding(Status.OK, f"{survey.leader} holds the Lease.")
    elif stale:
        message = f"No operator leads, so nothing acts on {a_few(stale)}, whatever its status says."
        yield Finding(Status.FAILED, message, "See the operator's pods, and their log.", stale)
    else:
        yield Finding(Status.OFF, "No operator leads.")
