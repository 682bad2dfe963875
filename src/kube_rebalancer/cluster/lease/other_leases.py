"""Keeps two processes from leading by Leases in different namespaces.

Each writes its own Lease first, and only then lists the others. So of any two, at least one sees the other,
and that one leads only if it could retire the other's Lease while nobody held it.
"""

import logging
from collections.abc import Callable

from kube_rebalancer.cluster.client.api import Api, ApiError
from kube_rebalancer.cluster.lease import location
from kube_rebalancer.cluster.lease.cooldown_store import carry_cooldowns
from kube_rebalancer.model.base import Json

logger = logging.getLogger(__name__)


class OtherLeases:
    def __init__(
        self, api: Api, home: str, is_free: Callable[[str, Json], bool], *, may_retire: bool
    ) -> None:
        self._api = api
        self._home = home
        self._is_free = is_free
        self._may_retire = may_retire
        self._said = ""

    def in_the_way(self) -> Json | None:
        """A look before the claim, so that a process that must wait or refuse leaves nothing behind."""
        return self._held_among(self._in_use(location.all_leases(self._api)))

    def retire_all(self, writer: Api) -> bool:
        """After the claim. Whether ours is now the only Lease in use. A conflict is raised."""
        leases = location.all_leases(self._api)
        rivals = self._in_use(leases)
        if self._held_among(rivals):
            return False
        for namespace, lease in rivals.items():
            # If the Lease is then retired as it was read, nobody has changed the cooldowns since.
            carry_cooldowns(writer, namespace, self._home)
            writer.write("PUT", location.lease_path(namespace), location.retired(lease, self._home))
            logger.info("Moved the Lease and the cooldowns from %s to %s.", namespace, self._home)
        if location.DEFAULT not in (self._home, *leases):
            self._inherit_cooldowns(writer)
        return True

    def _in_use(self, leases: dict[str, Json]) -> dict[str, Json]:
        rivals = {
            name: each
            for name, each in leases.items()
            if name != self._home and not location.is_retired(each)
        }
        if rivals and not self._may_retire:
            raise location.rivalry([self._home, *rivals])
        return rivals

    def _held_among(self, rivals: dict[str, Json]) -> Json | None:
        held = [name for name, lease in rivals.items() if not self._is_free(name, lease.get("spec", {}))]
        if not held:
            return None
        holder = location.holder_of(rivals[held[0]])
        self._say(f"Waiting for {holder} to give up the Lease in {held[0]}, to move it to {self._home}.")
        return rivals[held[0]]

    def _inherit_cooldowns(self, writer: Api) -> None:
        """With no operator, a user leaves the default namespace by deleting the Lease there."""
        try:
            carry_cooldowns(writer, location.DEFAULT, self._home)
        except ApiError as error:
            if error.status != 403:
                raise

    def _say(self, message: str) -> None:
        if message != self._said:
            logger.warning("%s", message)
        self._said = message
