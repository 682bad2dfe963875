"""Whether admission lets our writes through. It may decide by who asks, so the operator has its own turn."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from kube_rebalancer.cluster.auth.access import impersonation_headers
from kube_rebalancer.cluster.client.api import Api, ApiError, Unreachable, has_status, is_transient
from kube_rebalancer.cluster.permissions import Permission
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.model.values.words import a_few, counted
from kube_rebalancer.moves.denied_patch import SPEC_IS_ALTERED
from kube_rebalancer.moves.move import is_refusal
from kube_rebalancer.moves.outcome import MoveEnded, Outcome
from kube_rebalancer.moves.steering.own_pod import TWIN_REFUSED
from kube_rebalancer.preflight.refusals import Refuser, lacking_right, refuser_in
from kube_rebalancer.preflight.result import Finding, Status, excerpt
from kube_rebalancer.preflight.samples import choose_samples
from kube_rebalancer.preflight.survey import DryApi, Survey
from kube_rebalancer.preflight.writes import DryRun, Write, rehearsals

_PARALLEL_REHEARSALS = 4
_SERVICE_ACCOUNT = kinds.Resource("ServiceAccount", "v1", "serviceaccounts")
_WRITES_OF = {
    Strategy.AUTO: {Write.SURGE},
    Strategy.SURGE: {Write.SURGE},
    Strategy.EVICT: set(),
    Strategy.SCALE_CYCLE: {Write.SCALE_CYCLE},
}


class _Answer(NamedTuple):
    rehearsal: DryRun
    refuser: Refuser | None = None
    lasting: bool = True
    doubt: str = ""
    """Why it tells nothing about admission."""


def for_the_caller(survey: Survey) -> Iterator[Finding]:
    yield from _rehearse(survey, survey.api, set(Write))


def for_the_operator(survey: Survey) -> Iterator[Finding]:
    if not (operator := survey.operator):
        yield Finding(Status.OFF, "The operator is not installed.")
        return
    access = survey.api.configuration
    # Replacing the kubeconfig's impersonation would use rights that its user has set aside.
    if access.impersonation:
        yield Finding(Status.UNKNOWN, "Not checked: the kubeconfig impersonates someone else.")
    elif not survey.may(
        Permission("impersonate", _SERVICE_ACCOUNT, "", operator.namespace, operator.account)
    ):
        yield Finding(Status.UNKNOWN, "Not checked: you may not impersonate the operator.")
    else:
        api = Api(
            replace(access, impersonation=impersonation_headers({"as": operator.user})), survey.api.clock
        )
        unused = {Write.CORDON} if operator.steers_directly else {Write.CORDON, Write.STEERING}
        yield from _rehearse(survey, api, set(Write) - unused)


def _rehearse(survey: Survey, api: Api, writes: Collection[Write]) -> Iterator[Finding]:
    samples = choose_samples(survey)
    # A webhook that is down gives a 500, which a patient client would repeat for a minute.
    planned = rehearsals(DryApi(api.impatient()), samples, survey.state_namespace)
    with ThreadPoolExecutor(_PARALLEL_REHEARSALS) as pool:
        answers = list(filter(None, pool.map(_ask, (each for each in planned if each.write in writes))))
    needed = {Write.STATE, Write.EVICTION, Write.CORDON, *_WRITES_OF[survey.policy.spec.strategy]}
    refusals: dict[str, list[_Answer]] = {}
    for each in answers:
        if each.refuser:
            refusals.setdefault(each.refuser.title, []).append(each)
    for alike in refusals.values():
        yield _refusal(alike, needed)
    if doubts := [each for each in answers if each.doubt]:
        reasons = list(dict.fromkeys(each.doubt for each in doubts))
        yield Finding(Status.UNKNOWN, f"Not tried: {_writes_in(doubts)}, as {excerpt(a_few(reasons))}")
    if not samples:
        yield Finding(Status.UNKNOWN, "No workload that the policy may move is there to try.")
    elif not (refusals or doubts):
        passed = counted(len({each.rehearsal.write for each in answers}), "kind")
        message = f"{passed} of write pass, on {counted(len(samples), 'workload')}."
        yield Finding(Status.OK, message, subjects=[each.title for each in samples])


def _ask(rehearsal: DryRun) -> _Answer | None:
    """Nothing if there was no write to try, as when the pod has gone."""
    try:
        rehearsal.perform()
    except (ApiError, MoveEnded, Unreachable) as error:
        if has_status(error, 401):
            raise
        # A move rewords a refusal. The server's own words say more, unless they quote the pod's spec.
        reworded = isinstance(error, MoveEnded) and str(error) != SPEC_IS_ALTERED
        return _interpreted(
            rehearsal, error.__cause__ if reworded and isinstance(error.__cause__, ApiError) else error
        )
    return _Answer(rehearsal)


def _interpreted(rehearsal: DryRun, error: Exception) -> _Answer | None:
    message = error.message if isinstance(error, ApiError) else str(error)
    if refuser := refuser_in(message):
        if message.startswith(TWIN_REFUSED):  # Or it would seem that the replacement itself is refused.
            refuser = refuser._replace(words=f"{TWIN_REFUSED}: {refuser.words}")
        return _Answer(rehearsal, refuser, lasting=not has_status(error, 429))
    if right := lacking_right(message):
        return _Answer(rehearsal, doubt=f"{right} is not permitted")
    if _came_after_admission(error):
        return _Answer(rehearsal)
    if is_transient(error) or "does not support dry run" in message:
        return _Answer(rehearsal, doubt=message)
    overtaken = isinstance(error, MoveEnded) and error.outcome != Outcome.NOT_PERMITTED
    if overtaken or (has_status(error, 404) and rehearsal.write != Write.STATE):
        return None
    return _Answer(rehearsal, Refuser("the API server", message, "Remove the cause that it names."))


def _came_after_admission(error: Exception) -> bool:
    """A conflict, or a budget's refusal. A 429 that names no budget is throttling."""
    if not isinstance(error, ApiError):
        return False
    return error.by_budget if error.status == 429 else error.status == 409 or is_refusal(error)


def _refusal(alike: list[_Answer], needed: Collection[Write]) -> Finding:
    grave = [each for each in alike if each.lasting and each.rehearsal.write in needed]
    refuser = (grave or alike)[0].refuser
    assert refuser, "only refusals are grouped"
    targets = list(dict.fromkeys(each.rehearsal.target for each in alike))
    verb = "refuses" if any(each.lasting for each in alike) else "delays"
    message = f"For {a_few(targets)}, {refuser.title} {verb} {_writes_in(alike)}: {excerpt(refuser.words)}"
    remedy = refuser.remedy
    if not grave:
        remedy = "Moves can do without that, or will wait."
    elif {each.rehearsal.write for each in grave} == {Write.SURGE}:
        remedy += " Or use the strategy Evict."
    return Finding(Status.FAILED if grave else Status.WARNING, message, remedy, [refuser.title])


def _writes_in(answers: list[_Answer]) -> str:
    *others, last = (write for write in Write if any(each.rehearsal.write == write for each in answers))
    return f"{', '.join(others)} and {last}" if others else last
