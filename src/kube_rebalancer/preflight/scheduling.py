"""Which schedulers place the pods, and what shows of the default one's profile, which no API serves."""

from collections import Counter
from collections.abc import Iterator

from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.podspec import DEFAULT_SCHEDULER, PACKING_SCHEDULER
from kube_rebalancer.model.policy.spec import Mode
from kube_rebalancer.model.values.words import a_few, counted
from kube_rebalancer.preflight.result import Finding, Status
from kube_rebalancer.preflight.survey import Survey, command_line

_OPENSHIFT = kinds.Resource("Scheduler", "config.openshift.io/v1", "schedulers", False, custom=True)
_OPENSHIFTS_DEFAULT = "LowNodeUtilization"
_STEER = "Turn on steering, if you want balance at all."
_NOT_NEEDED = "Not needed, as the policy balances nothing."


def schedulers(survey: Survey) -> Iterator[Finding]:
    if not survey.policy.spec.balances:
        yield Finding(Status.OFF, _NOT_NEEDED)
        return
    pods = survey.snapshot(kinds.POD).pods.values()
    tally = Counter(pod.spec.scheduler_name for pod in pods if pod.active)
    del tally[DEFAULT_SCHEDULER]
    if not tally:
        yield Finding(Status.OK, "No pod names another scheduler.")
    if packed := tally.pop(PACKING_SCHEDULER, 0):
        yield Finding(
            Status.FAILED,
            f"GKE's profile optimize-utilization packs {counted(packed, 'pod')}, which will stay.",
            "Use the autoscaling profile balanced, which Autopilot does not offer.",
            [PACKING_SCHEDULER],
        )
    if others := sorted(tally):
        message = f"{counted(tally.total(), 'pod')} will stay, being placed by {a_few(others)}."
        yield Finding(Status.WARNING, message, f"Only those of {DEFAULT_SCHEDULER} are balanced.", others)


def profile(survey: Survey) -> Iterator[Finding]:
    """What a run has seen counts for more than what is configured."""
    runs = {each["metadata"]["name"]: each.get("status", {}).get("lastRun", {}) for each in survey.policies}
    if not survey.policy.spec.balances:
        yield Finding(Status.OFF, _NOT_NEEDED)
    elif wrong := sorted(name for name, run in runs.items() if run.get("result") == "SchedulerDisagrees"):
        message = f"The last run of {a_few(wrong)} ended in SchedulerDisagrees, as under bin-packing."
        yield Finding(Status.WARNING, message, _STEER, wrong)
    else:
        yield (
            _on_openshift(survey)
            or _of_static_pods(survey)
            or _of_landings(list(runs.values()))
            or Finding(
                Status.UNKNOWN, "The scheduler's configuration cannot be seen. A run checks each landing."
            )
        )


def _on_openshift(survey: Survey) -> Finding | None:
    if not (found := survey.find_custom(_OPENSHIFT, "cluster")):
        return None
    name = found.get("spec", {}).get("profile") or _OPENSHIFTS_DEFAULT
    if name == _OPENSHIFTS_DEFAULT:
        return Finding(Status.OK, f"OpenShift's profile is {name}, the default.")
    remedy = "Turn on steering." if survey.policy.spec.balance.mode == Mode.PACK else _STEER
    return Finding(Status.WARNING, f"OpenShift's profile is {name}, which is not predicted.", remedy, [name])


def _of_static_pods(survey: Survey) -> Finding | None:
    """As kubeadm runs it. A profile can be set only in a file."""
    pods = survey.api.items(kinds.POD.path("kube-system"), labelSelector="component=kube-scheduler")
    lines = [command_line(container) for pod in pods for container in pod["spec"]["containers"]]
    # A wrapper, or an image's own entry point, could add flags that do not show.
    plain = lines and all(line and line[0].rpartition("/")[2] == "kube-scheduler" for line in lines)
    if plain and not any(word.partition("=")[0] == "--config" for line in lines for word in line):
        return Finding(Status.OK, "The default, since kube-scheduler has no --config.")
    return None


def _of_landings(runs: list[Json]) -> Finding | None:
    moves = [move for run in runs for move in run.get("moves", ())]
    unaided = [each for each in moves if each.get("landedOn") and each.get("certainty") in ("Exact", "Tied")]
    if unaided and not any(run.get("counts", {}).get("mispredicted") for run in runs):
        return Finding(Status.OK, f"{counted(len(unaided), 'pod')} of the last run landed as predicted.")
    return None
