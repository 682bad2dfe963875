"""What is taken from a kubeconfig, and what is refused in it."""

import json
import os

import pytest

from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster.client.api import ApiError
from kube_rebalancer.cluster.connect import connect, load_configuration
from kube_rebalancer.model.errors import InputError
from tests.support.kubeconfigs import BOTH_WAYS, kubeconfig
from tests.support.stubs import Answer, StubApi

pytestmark = pytest.mark.usefixtures("no_ambient_proxy")


def test_the_first_file_with_a_current_context_decides_as_it_does_for_kubectl(tmp_path):
    files = [kubeconfig(tmp_path, f"http://127.0.0.1:{port}", name=f"at-{port}") for port in (1, 2)]
    assert load_configuration(os.pathsep.join(files), None).host == "http://127.0.0.1:1"
    assert load_configuration(os.pathsep.join(files), "at-2").host == "http://127.0.0.1:2"


@pytest.mark.parametrize("get", BOTH_WAYS)
def test_a_token_file_may_end_in_a_newline(tmp_path, get):
    (tmp_path / "token").write_text("secret\n")
    with StubApi() as stub:
        get(connect(Clock(), kubeconfig(tmp_path, stub.url, user={"tokenFile": "token"})), "/api")
    assert stub.requests[-1].token == "secret"


def test_a_misplaced_token_is_not_quoted(tmp_path):
    path = kubeconfig(tmp_path, "http://127.0.0.1:1")
    config = json.loads((tmp_path / "config").read_text()) | {
        "users": [{"name": "config", "token": "s3cr3t"}]
    }
    (tmp_path / "config").write_text(json.dumps(config))
    with pytest.raises(InputError, match="Expected key user") as raised:
        load_configuration(path, None)
    assert "s3cr3t" not in str(raised.value)


@pytest.mark.parametrize(
    ("user", "words"),
    [
        ({"as-groups": ["viewers"]}, "need a user"),
        ({"as-uid": "7"}, "need a user"),
        ({"as": " "}, "blank"),
        ({"as": "jo\nanne"}, "control character"),
        ({"as": "jo", "as-groups": "viewers"}, "as-groups"),
    ],
)
def test_an_impersonation_that_cannot_be_sent_is_refused_and_not_dropped(tmp_path, user, words):
    with pytest.raises(InputError, match=words):
        load_configuration(kubeconfig(tmp_path, "http://127.0.0.1:1", user=user), None)


def test_a_kubeconfig_that_is_read_again_cannot_shed_its_impersonation(tmp_path):
    with StubApi() as stub:
        api = connect(Clock(), kubeconfig(tmp_path, stub.url, user={"token": "old", "as": "jo"}))
        kubeconfig(tmp_path, stub.url, user={"token": "new"})
        stub.answer = lambda request: Answer(401 if request.token == "old" else 200)
        with pytest.raises(ApiError, match="rejected the credentials"):
            api.impatient().get("/api")
    assert {each.headers["Impersonate-User"] for each in stub.requests} == {"jo"}
    assert api.authorization()["Impersonate-User"] == "jo"
