"""Gathers what a command works on: a cluster, live or saved, and the policy that applies."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kube_rebalancer.cli.object_lookup import check_namespaces
from kube_rebalancer.cli.output import tell
from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster.client.api import Api, ApiError
from kube_rebalancer.cluster.connect import connect
from kube_rebalancer.cluster.lease.cooldown_store import load_cooldowns
from kube_rebalancer.cluster.lease.location import StateInDoubt
from kube_rebalancer.cluster.permissions import may_withdraw
from kube_rebalancer.cluster.snapshot_reader import read_policies, read_view
from kube_rebalancer.cluster.usage.reader import add_usage
from kube_rebalancer.files.completeness import check_complete
from kube_rebalancer.files.saved import read_policy_file, read_saved
from kube_rebalancer.model.base import ApiObject, Json
from kube_rebalancer.model.errors import InputError, quoted
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import Policy, parse_policy
from kube_rebalancer.model.snapshot import View
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.run.policies import balancing, older_live_policies

Wanted = Sequence[kinds.Kind[ApiObject]]
_POLICY_SUFFIXES = (".yaml", ".yml", ".json", ".gz")


@dataclass(kw_only=True)
class Inputs:
    view: View
    policy: Policy
    policy_title: str
    policy_is_stored: bool = False
    older_policies: tuple[Policy, ...] = ()
    api: Api | None = None

    @property
    def stored_policy(self) -> str:
        """Its name, if it is one of the cluster's."""
        return self.policy.name if self.policy_is_stored else ""

    def situation(
        self, *, steering: bool = False, ignore_cooldowns: bool = False, namespaces: Sequence[str] = ()
    ) -> Situation:
        if namespaces:
            check_namespaces(self.view.snapshot, namespaces)
        return Situation(
            now=self.view.taken_at,
            cooldowns={} if ignore_cooldowns else self.view.cooldowns,
            steering=steering,
            may_withdraw=not self.api or may_withdraw(self.api, self.view.snapshot),
            older_policies=self.older_policies,
            namespaces=frozenset(namespaces),
        )


@dataclass(kw_only=True)
class InputFlags:
    kubeconfig: str | None = None
    context: str | None = None
    state_namespace: str = ""
    files: list[str] = field(default_factory=list)
    example: bool = False
    clock: Clock = field(default_factory=Clock)

    def connect(self) -> Api:
        api = connect(self.clock, self.kubeconfig, self.context)
        api.state_flag = self.state_namespace
        return api

    def gather(
        self,
        choice: str | None,
        wanted: Wanted = kinds.PLANNING_KINDS,
        *,
        any_will_do: bool = False,
        with_usage: bool = False,
    ) -> Inputs:
        """With `any_will_do`, the defaults stand in where the cluster has several policies."""
        if [*self.files, choice].count("-") > 1:
            raise InputError("standard input can be read only once")
        # A wrong policy file is reported before the cluster is even contacted.
        from_file = read_policy_file(choice) if choice and _is_file(choice) else None
        view, api = self.read(wanted)
        eligible = (choice is None and balancing(view.policies)) or view.policies
        ambiguous = choice is None and len(eligible) > 1
        if from_file:
            inputs = Inputs(view=view, policy=from_file, policy_title=f"the policy in {choice}", api=api)
        elif stored := None if ambiguous and any_will_do else _pick(eligible, choice):
            policy = _parse_stored(stored)
            older = older_live_policies(policy, view.policies)
            inputs = Inputs(
                view=view,
                policy=policy,
                policy_title=f"the policy {policy.name}",
                policy_is_stored=True,
                older_policies=older,
                api=api,
            )
        else:
            inputs = Inputs(view=view, policy=Policy(), policy_title="the default policy", api=api)
        tell(f"Using {inputs.policy_title}.")
        if api:
            add_usage(api, view, inputs.policy.spec, in_any_case=with_usage)
        return inputs

    def read(self, wanted: Wanted = kinds.PLANNING_KINDS) -> tuple[View, Api | None]:
        api = None
        if self.example and self.files:
            raise InputError("--example and -f cannot be used together")
        if self.example:
            from kube_rebalancer.cli.demo.example import example_view

            view = example_view(self.clock)
        elif self.files:
            saved = read_saved(self.files, self.clock)
            check_complete(saved, wanted)
            view = saved.view
        else:
            api = self.connect()
            view = read_live(api, wanted)
        for warning in view.warnings:
            tell(warning)
        return view, api


def read_live(api: Api, wanted: Wanted = kinds.PLANNING_KINDS) -> View:
    view = read_view(api, wanted)
    view.policies = read_policies(api)
    if kinds.DEPLOYMENT in wanted:
        try:
            view.cooldowns = load_cooldowns(api)
        except ApiError as error:
            if error.status != 403:
                raise
            view.warnings.append(f"Cooldowns are left out, as reading them is {error}")
        except StateInDoubt as doubt:
            view.warnings.append(f"Cooldowns are left out, as {doubt}")
    return view


def _is_file(choice: str) -> bool:
    looks_like_one = choice == "-" or "/" in choice or choice.endswith(_POLICY_SUFFIXES)
    return looks_like_one or (len(choice) < 255 and Path(choice).is_file())


def _pick(policies: list[Json], name: str | None) -> Json | None:
    by_name = {each.get("metadata", {}).get("name", ""): each for each in policies}
    if name is not None and name not in by_name:
        known = f"; there is {', '.join(sorted(by_name))}" if by_name else ""
        raise InputError(f"there is no file or RebalancePolicy named {quoted(name)}{known}")
    if name is None and len(by_name) > 1:
        raise InputError(
            f"there are several policies ({', '.join(sorted(by_name))}); choose one with --policy"
        )
    return by_name[name] if name is not None else next(iter(by_name.values()), None)


def _parse_stored(stored: Json) -> Policy:
    try:
        return parse_policy(stored)
    except InputError as error:
        raise InputError(f"RebalancePolicy {stored['metadata']['name']}: {error}") from None
