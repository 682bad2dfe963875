"""Jobs, as far as they decide whether an eviction would fail one."""

from msgspec import field

from kube_rebalancer.model import names
from kube_rebalancer.model.base import ApiObject, Condition, Count, Int32, Labels, Part

# What a container exits with after SIGKILL and after SIGTERM, unless it handles that.
_SIGNALLED = (137, 143)


class ExitCodes(Part):
    operator: str = "In"
    values: tuple[Int32, ...] = ()


class FailureRule(Part):
    action: str = "Count"
    on_exit_codes: ExitCodes | None = None
    on_pod_conditions: tuple[Condition, ...] | None = None

    @property
    def matches_an_eviction(self) -> bool:
        conditions = self.on_pod_conditions or ()
        return any(each.type == "DisruptionTarget" and each.status in ("", "True") for each in conditions)

    @property
    def may_match_its_exit(self) -> bool:
        codes = self.on_exit_codes
        return bool(codes and any((each in codes.values) == (codes.operator == "In") for each in _SIGNALLED))


class FailurePolicy(Part):
    rules: tuple[FailureRule, ...] = ()


class JobSpec(Part):
    backoff_limit: Count | None = None
    backoff_limit_per_index: Count | None = None
    pod_failure_policy: FailurePolicy = field(default_factory=FailurePolicy)


class JobStatus(Part):
    failed: Count = 0


class Job(ApiObject):
    spec: JobSpec = field(default_factory=JobSpec)
    status: JobStatus = field(default_factory=JobStatus)

    def why_evictions_fail_it(self, annotations: Labels, evictions: int) -> str | None:
        """In words that follow its name. `annotations` are those of one of the pods to be evicted."""
        spec = self.spec
        for rule in spec.pod_failure_policy.rules:  # The first that matches decides.
            if rule.action.startswith("Fail") and (rule.matches_an_eviction or rule.may_match_its_exit):
                return "has a podFailurePolicy that does not retry it"
            if rule.matches_an_eviction and rule.action == "Ignore":
                return None
            if rule.matches_an_eviction or (rule.may_match_its_exit and rule.action == "Count"):
                break
        limit = spec.backoff_limit
        if spec.backoff_limit_per_index is not None:
            failures = annotations.get(names.INDEX_FAILURES, "0")
            if not failures.isdecimal() or int(failures[:18]) >= spec.backoff_limit_per_index:
                return "has no retry left for its index"
        elif limit is None:
            limit = 6
        if limit is None or self.status.failed + evictions <= limit:
            return None
        return (
            "has no retry left" if self.status.failed >= limit else "has fewer retries left than pods to go"
        )
