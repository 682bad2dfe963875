"""A client that cannot change anything, so that the moves' own code can be run through it."""

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.model.base import Json


class DryApi(Api):
    def __init__(self, api: Api) -> None:
        vars(self).update(vars(api))

    def write(
        self, method: str, path: str, body: object, content_type: str = "application/json", **query: str
    ) -> Json:
        # For an eviction too: a webhook is told of a dry run only if it is in the query.
        return super().write(method, path, body, content_type, **query | {"dryRun": "All"})
