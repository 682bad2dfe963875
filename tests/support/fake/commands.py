"""Our commands, run in this process on a World."""

import json
import threading
from contextlib import suppress

from kube_rebalancer.cli.commands.drain import DrainCommand, forecast
from kube_rebalancer.cli.inputs import Inputs, read_live
from kube_rebalancer.cli.output import emit
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.planning.drain.request import DrainRequest
from kube_rebalancer.report.drain_screen import show_drain
from kube_rebalancer.run.run import Run
from tests.support.builders import merged, policy
from tests.support.fake.world import World

LIMITS = {"limits": {"minOverlap": "10s", "readyTimeout": "60s"}}


class Driven(World):
    def __init__(self, capture, *objects):
        super().__init__(*objects)
        self.capture = capture

    def inputs(self, spec=None):
        chosen = parse_policy(policy(**merged(LIMITS, spec or {})))
        return Inputs(
            view=read_live(self.api, kinds.DRAIN_KINDS), policy=chosen, policy_title="", api=self.api
        )

    def forecast(self, *nodes, spec=None, **flags):
        request = DrainRequest(node_names=nodes or ["a"], node_selector=None, **flags)
        return forecast(self.inputs(spec), request, steering=False).to_builtins()

    def drain(self, *nodes, spec=None, timeout=0, **flags):
        """Its JSON, if it printed any, with its exit code and what it said."""
        request = DrainRequest(node_names=nodes or ["a"], node_selector=None, **flags)
        command = DrainCommand(
            inputs=self.inputs(spec),
            api=self.api,
            request=request,
            confirmed=True,
            seconds_for_a_node=timeout,
        )
        ending = {"code": 0}
        try:
            emit(result := command.carry_out(), "json", show_drain)
            ending = ending if result.succeeded else {"code": 1, "error": result.complaint()}
        except RebalancerError as error:
            ending = {"code": 1, "error": str(error)}
        printed = self.capture.readouterr()
        print(printed.err)
        with suppress(ValueError):
            ending |= json.loads(printed.out[printed.out.index('{\n  "apiVersion"') :])
        return ending | {"said": " ".join(printed.err.split())}

    def rebalance(self, **spec):
        inputs = self.inputs(spec)
        run = Run(
            api=self.api,
            spec=inputs.policy.spec,
            situation=inputs.situation(),
            trigger="Apply",
            interrupt=threading.Event(),
        )
        return run.execute().result.to_builtins()
