"""Makes a plan in a child process, so that the webhooks never wait for the planner's interpreter."""

import os
import pickle
import subprocess
import sys
from contextlib import suppress

from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.output.plan import Plan
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.situation import Situation

_NICENESS = 10


def plan_in_child(snapshot: Snapshot, spec: PolicySpec, situation: Situation) -> Plan:
    """Both ways the data is streamed, since other threads run only between two pieces of a pickle."""
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    # Python's own allocator is the quicker one, and this process ends soon.
    environment = {**os.environ, "PYTHONMALLOC": "default"}
    with (
        suppress(BrokenPipeError, EOFError, pickle.UnpicklingError),
        subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True) as child,
    ):
        assert child.stdin
        assert child.stdout
        with child.stdin:
            pickle.dump((snapshot, spec, situation), child.stdin)
        plan: Plan = pickle.load(child.stdout)
        return plan
    cause = "was killed, perhaps for want of memory" if child.wait() < 0 else "failed; see the operator's log"
    raise RebalancerError(f"the planner {cause}")


if __name__ == "__main__":
    os.nice(_NICENESS)
    pickle.dump(make_plan(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
