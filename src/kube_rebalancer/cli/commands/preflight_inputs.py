"""Gathers what `preflight` works on. Unlike the other commands, it goes on where it may not read."""

from kube_rebalancer.cli.inputs import InputFlags, Wanted
from kube_rebalancer.cluster.client.api import Api, ApiError
from kube_rebalancer.cluster.snapshot_reader import read_policies
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.snapshot import Snapshot, View
from kube_rebalancer.preflight.survey import Survey


class _PoliciesOnly(InputFlags):
    api: Api
    refusal: ApiError | None = None

    def read(self, wanted: Wanted = ()) -> tuple[View, None]:
        """Gives no Api, so that usage is left to its check."""
        self.api = self.connect()
        view = View(snapshot=Snapshot(), taken_at=self.clock.now())
        try:
            view.policies = read_policies(self.api)
        except ApiError as error:
            if error.status != 403:
                raise
            self.refusal = error
        return view, None


def survey_of(source: InputFlags, choice: str | None) -> Survey:
    lenient = _PoliciesOnly(**vars(source))
    try:
        inputs = lenient.gather(choice, any_will_do=True)
    except InputError as error:
        # A policy that was named may well be there.
        raise lenient.refusal or error from None
    return Survey(
        api=lenient.api,
        policy=inputs.policy,
        policy_title=inputs.policy_title,
        policy_is_chosen=choice is not None or inputs.policy_is_stored,
        policy_is_stored=inputs.policy_is_stored,
        policies=inputs.view.policies,
        policies_refused=lenient.refusal,
    )
