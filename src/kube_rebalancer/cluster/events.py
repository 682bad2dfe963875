"""Posts Events that `kubectl describe` shows. Losing one is never a reason to stop."""

import logging

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.model import names
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds

logger = logging.getLogger(__name__)

_LONGEST_MESSAGE = 1000


def post_event(
    api: Api,
    resource: kinds.Resource,
    *,
    name: str,
    uid: str,
    namespace: str = "",
    reason: str,
    message: str,
    warning: bool = False,
) -> None:
    now = api.clock.now().isoformat(timespec="seconds")
    subject = {"apiVersion": resource.api_version, "kind": resource.name, "name": name, "uid": uid}
    event = {
        "metadata": {"generateName": f"{name[:50].rstrip('.-')}-"},
        "involvedObject": {**subject, "namespace": namespace},
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:_LONGEST_MESSAGE],
        "source": {"component": names.PRODUCT},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        # Events about cluster-scoped objects must be in `default` to be found.
        api.impatient().write("POST", kinds.EVENT.path(namespace or "default"), event)
    except RebalancerError as error:
        logger.warning("Could not post an Event on %s %s: %s", resource.name, name, error)
