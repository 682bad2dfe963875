"""The rules that say "not now": what they find should pass by itself."""

from collections.abc import Iterator

from kube_rebalancer.model import names
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.values.duration import parse_duration
from kube_rebalancer.planning.protections.owners import unfinished
from kube_rebalancer.planning.protections.subject import Setting, Subject
from kube_rebalancer.planning.reasons import Reason, Refusal


def not_ready(pod: Pod, setting: Setting) -> Refusal | None:
    return None if pod.ready else Refusal(Reason.NOT_READY, "it is not Ready", temporary=True)


def too_young(pod: Pod, setting: Setting) -> Refusal | None:
    if setting.born_by and pod.created and pod.created > setting.born_by:
        return Refusal(Reason.TOO_YOUNG, f"it is under {setting.min_age} old", temporary=True)
    return None


def opted_out_for_a_time(pod: Pod, setting: Setting) -> Refusal | None:
    """Karpenter's annotation may hold a duration, which protects the pod for that long after it starts."""
    value = pod.annotations.get(names.DO_NOT_DISRUPT)
    if value is None:
        return None
    try:
        span = parse_duration(value)
    except InputError:
        return None
    if span and (pod.started is None or setting.situation.now - pod.started < span):
        return Refusal(Reason.OPTED_OUT, f"{names.DO_NOT_DISRUPT} protects its first {value}", temporary=True)
    return None


def unfinished_move(subject: Subject) -> Iterator[Refusal]:
    if subject.workload.key in subject.setting.unfinished:
        yield unfinished(f"{subject.workload.title} has a move that is not finished")


def unsettled(subject: Subject) -> Iterator[Refusal]:
    if how := subject.workload.unsettled:
        yield Refusal(Reason.WORKLOAD_UNSETTLED, f"{subject.workload.title} {how}", temporary=True)


def cooling_down(subject: Subject) -> Iterator[Refusal]:
    workload, situation = subject.workload, subject.setting.situation
    cooldown = situation.cooldowns.get(workload.key)
    if cooldown and cooldown.until > situation.now:
        until = cooldown.until.isoformat(timespec="seconds")
        yield Refusal(Reason.COOLDOWN, f"{workload.name} is left alone until {until}", temporary=True)
