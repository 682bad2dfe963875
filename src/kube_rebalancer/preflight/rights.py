"""Permissions, by the lists that the commands and the operator check for themselves."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from kube_rebalancer.cluster import permissions
from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.permissions import Permission
from kube_rebalancer.cluster.snapshot_reader import is_served
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.model.values.words import a_few
from kube_rebalancer.moves.steering.direct_surge import DirectSteering
from kube_rebalancer.preflight import webhooks
from kube_rebalancer.preflight.result import Finding, Status
from kube_rebalancer.preflight.survey import Operator, Survey

_PARALLEL_QUESTIONS = 4
_ASK = "Ask for a role with that; -o json lists it all."


def to_plan(survey: Survey) -> Iterator[Finding]:
    yield _of_the_caller(survey, [], "You may read all that a plan needs.")


def to_apply(survey: Survey) -> Iterator[Finding]:
    strategy = survey.policy.spec.strategy
    steers = all(map(survey.may, DirectSteering.permissions))
    good = f"You may move pods by {strategy}, {'also' if steers else 'but not'} with --steering."
    yield _of_the_caller(survey, permissions.to_run(strategy, survey.state_namespace), good)


def to_withdraw(survey: Survey) -> Iterator[Finding]:
    if not survey.policy.spec.limits.withdrawal:
        yield Finding(Status.OFF, "The policy's limits.withdrawal is 0s.")
        return
    needed = permissions.TO_WITHDRAW
    lack = f"may not {needed}, so a pod is stopped while it is still in its Services."
    if survey.may(needed):
        yield Finding(Status.OK, "You may take a pod out of its Services first.")
    else:
        yield Finding(Status.WARNING, f"You {lack}", _ASK, [str(needed)])
    if survey.operator and not _is_granted_to(survey.api, survey.operator, needed):
        yield Finding(Status.WARNING, f"The operator {lack}", "Apply the chart's RBAC again.", [str(needed)])


def to_drain(survey: Survey) -> Iterator[Finding]:
    strategy = Strategy.EVICT if survey.policy.spec.strategy == Strategy.EVICT else Strategy.AUTO
    needed = [*permissions.to_run(strategy, survey.state_namespace), permissions.TO_CORDON]
    yield _of_the_caller(survey, needed, "You may cordon nodes and move their pods.")


def to_operate(survey: Survey) -> Iterator[Finding]:
    if not (operator := survey.operator):
        if survey.policy_is_stored:
            message = "Not installed, so only `apply` acts on the policy."
            yield Finding(Status.WARNING, message, "Install the chart.")
        else:
            yield Finding(Status.OFF, "Not installed. The commands do not need it.")
        return
    title = f"{operator.namespace}/{operator.name}"
    if not operator.ready:
        remedy = f"See kubectl logs -n {operator.namespace} deployment/{operator.name}"
        yield Finding(Status.FAILED, f"{title} has no Ready pod.", remedy)
    if missing := _missing(_operators_needs(survey, operator), partial(_is_granted_to, survey.api, operator)):
        remedy = "Apply the chart's RBAC again."
        yield Finding(Status.FAILED, f"It may not {a_few(missing)}.", remedy, missing)
    elif operator.ready:
        yield Finding(Status.OK, f"{title} is Ready, and has its permissions.")


def _operators_needs(survey: Survey, operator: Operator) -> list[Permission]:
    needed, spec = permissions.to_operate(survey.state_namespace), survey.policy.spec
    if operator.steers_directly:
        needed += DirectSteering.permissions
    elif survey.may(Permission("get", webhooks.STEER.kind)) and webhooks.STEER.find(survey.api):
        needed.append(permissions.TO_NOMINATE)
    if spec.needs_usage and not spec.usage.prometheus:
        needed.append(Permission("list", kinds.POD_METRICS))
    return needed


def _of_the_caller(survey: Survey, further: list[Permission], good: str) -> Finding:
    """Every command plans first. What is particular to it is named before that."""
    read = (each for each in (*kinds.PLANNING_KINDS, kinds.POLICY) if not each.optional)
    to_read = [
        Permission("list", each)
        for each in read
        if not (each.custom or each is kinds.POLICY) or is_served(survey.api, each)
    ]
    own = [each for each in reversed(further) if each not in to_read]
    if missing := _missing([*own, *to_read], survey.may):
        return Finding(Status.FAILED, f"You may not {a_few(missing)}.", _ASK, missing)
    return Finding(Status.OK, good)


def _missing(needed: Iterable[Permission], is_granted: Callable[[Permission], bool]) -> list[str]:
    distinct = list(dict.fromkeys(needed))
    with ThreadPoolExecutor(_PARALLEL_QUESTIONS) as pool:
        answers = pool.map(is_granted, distinct)
        return [str(each) for each, granted in zip(distinct, answers, strict=True) if not granted]


def _is_granted_to(api: Api, operator: Operator, permission: Permission) -> bool:
    kind = permission.resource
    spec = {
        "user": operator.user,
        # A review has only the groups that it is given.
        "groups": [
            "system:serviceaccounts",
            f"system:serviceaccounts:{operator.namespace}",
            "system:authenticated",
        ],
        "resourceAttributes": permission._asdict() | {"group": kind.group, "resource": kind.plural},
    }
    review = api.write("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
    return bool(review["status"]["allowed"])
