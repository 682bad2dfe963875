"""Lists whose `continue` token expires between two pages."""

from urllib.parse import parse_qs, urlsplit

import pytest

from kube_rebalancer.cluster.client.api import ApiError
from kube_rebalancer.cluster.connect import connect
from kube_rebalancer.cluster.snapshot_reader import read_view
from kube_rebalancer.model.kube import kinds
from tests.support.builders import node, pod
from tests.support.clock import FakeClock
from tests.support.kubeconfigs import kubeconfig
from tests.support.stubs import Answer, StubApi

pytestmark = pytest.mark.usefixtures("no_ambient_proxy")

EXPIRED = Answer(410, {"message": "too old", "metadata": {"continue": "inconsistent"}})


class Expiring:
    """Two pages. Until the last expiry, the first has two objects more, one of them unreadable."""

    def __init__(self, build, times):
        self.build, self.times, self.expiries = build, times, 0

    def __call__(self, request):
        token, stale = parse_qs(urlsplit(request.path).query).get("continue"), self.expiries < self.times
        if token and stale:
            self.expiries += 1
            return EXPIRED
        items = [self.build("last" if token else "first")]
        if stale:
            items += [self.build("deleted"), self.build("odd") | {"spec": {"priority": "high", "taints": 7}}]
        metadata = {"resourceVersion": str(self.expiries + 1), "continue": "" if token else "next"}
        return Answer(200, {"metadata": metadata, "items": items})


def view_from(tmp_path, kind, answer):
    with StubApi() as stub:
        api = connect(FakeClock(), kubeconfig(tmp_path, stub.url))
        stub.answer = answer
        return read_view(api, [kind])


@pytest.mark.parametrize(("kind", "build"), [(kinds.POD, pod), (kinds.NODE, node)], ids=["pods", "nodes"])
def test_the_pages_of_an_expired_list_are_discarded_and_the_kind_is_read_anew(tmp_path, kind, build):
    view = view_from(tmp_path, kind, Expiring(build, times=3))
    keys = [*view.snapshot.pods, *(each.key for each in view.snapshot.all(kinds.NODE))]
    assert [name for _, name in keys] == ["first", "last"]
    assert (view.snapshot.unreadable, view.versions) == ([], {kind.name: "4"})


def test_a_list_that_keeps_expiring_is_an_error_after_a_few_tries(tmp_path):
    server = Expiring(pod, times=99)
    with pytest.raises(ApiError, match="410: too old"):
        view_from(tmp_path, kinds.POD, server)
    assert server.expiries == 4
