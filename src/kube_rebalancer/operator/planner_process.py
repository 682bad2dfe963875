"""Plans for a large cluster in a child process, whose pauses and memory are then not the operator's."""

import os
import pickle
import subprocess
import sys

import msgspec

from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.operator.nodes.log import NodeLog
from kube_rebalancer.run.live_plan import FreshPlan, PlanRequest, plan_afresh

# Below that, starting an interpreter costs more than it spares.
_FEWEST_NODES = 50
_NICENESS = 10


def plan_apart(nodes: NodeLog, api: Api, request: PlanRequest) -> FreshPlan:
    if len(nodes.nodes(())) < _FEWEST_NODES:
        return plan_afresh(api, request)
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((api.credentials.read_again, api.server_version, request)),
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONMALLOC": "default"},  # It is the quicker one.
        start_new_session=True,
        check=False,
    )
    if child.returncode:
        cause = "was killed, perhaps for want of memory" if child.returncode < 0 else "failed; see the log"
        raise RebalancerError(f"the planner {cause}")
    answer: FreshPlan | str = msgspec.msgpack.decode(child.stdout, type=FreshPlan | str)
    if isinstance(answer, str):
        raise RebalancerError(answer)
    return answer


def _answer() -> FreshPlan | str:
    os.nice(_NICENESS)
    read_access, server_version, request = pickle.load(sys.stdin.buffer)
    try:
        api = Api(read_access(), Clock(), read_access)
        api.server_version = server_version
        return plan_afresh(api, request)
    except RebalancerError as error:
        return str(error)


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.msgpack.encode(_answer()))
