"""Exec credential plugins that are slow, failing or short-lived."""

import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from kube_rebalancer.cluster.client.api import Api, ApiError, Unreachable
from kube_rebalancer.cluster.connect import connect, load_configuration
from kube_rebalancer.sandbox.processes import isolated_environment, poll_until
from tests.support.clock import FakeClock
from tests.support.commands import COMMAND, cli, error_line
from tests.support.kubeconfigs import BOTH_WAYS, by_kopf, kubeconfig
from tests.support.plugins import VERSION, FakePlugin
from tests.support.stubs import Answer

pytestmark = pytest.mark.usefixtures("no_ambient_proxy")

SECRET = "k8s-aws-v1.aHR0cHM6Ly9zdHMuZXhhbXBsZQ"


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def plugin(tmp_path, clock):
    return FakePlugin(tmp_path, clock)


@pytest.fixture
def config(tmp_path, stub, plugin):
    return kubeconfig(tmp_path, stub.url, user=plugin.user())


def token_sent(api, stub):
    api.get("/api")
    return stub.requests[-1].token


def test_one_run_serves_every_request_even_if_the_token_is_short_lived(clock, plugin, stub, config):
    plugin.gives("first", seconds=60)
    api = connect(clock, config)
    for get in BOTH_WAYS * 3:
        clock.advance(4)
        get(api, "/api")
    assert ({each.token for each in stub.requests}, len(plugin.runs)) == ({"first"}, 1)


def test_a_token_is_renewed_ahead_of_its_expiry_and_nobody_waits_for_that(clock, plugin, stub, config):
    plugin.gives("first", seconds=900)
    api = connect(clock, config)
    plugin.gives("second", seconds=1800)
    clock.advance(780)
    with plugin.held():
        assert token_sent(api, stub) == "first"
        plugin.await_run(2)
        clock.advance(100)
        assert token_sent(api, stub) == "first"
    assert poll_until(lambda: token_sent(api, stub) == "second", 60)
    assert len(plugin.runs) == 2


def test_threads_that_find_the_token_expired_share_one_run(clock, plugin, stub, config):
    plugin.gives("first", seconds=60)
    api = connect(clock, config)
    plugin.gives("second")
    clock.advance(60)
    with ThreadPoolExecutor(8) as pool, plugin.held():
        calls = [pool.submit(api.get, "/api") for _ in range(8)]
        plugin.await_run(2)
    assert [each.result() for each in calls] == [{}] * 8
    assert ([each.token for each in stub.requests[1:]], len(plugin.runs)) == (["second"] * 8, 2)


def test_a_failed_renewal_is_a_warning_until_the_token_expires(clock, plugin, stub, config, caplog):
    plugin.gives("first", seconds=60)
    api = connect(clock, config)
    plugin.does("echo please log in >&2; exit 3")
    clock.advance(30)
    assert poll_until(lambda: token_sent(api, stub) == "first" and "please log in" in caplog.text, 60)
    clock.advance(30)
    with pytest.raises(Unreachable, match="get-token exited with 3: please log in"):
        api.impatient().get("/api")
    plugin.gives("second")
    assert token_sent(api, stub) == "second"


def test_a_token_that_seems_expired_on_arrival_is_used_until_it_is_rejected(clock, plugin, stub, config):
    plugin.gives("first", seconds=-60)
    api = connect(clock, config)
    clock.advance(10)
    assert (token_sent(api, stub), len(plugin.runs)) == ("first", 1)


def test_a_rejected_token_is_renewed_and_the_request_repeated(clock, plugin, stub, config):
    plugin.gives("first")
    api = connect(clock, config)
    plugin.gives("second")
    stub.answer = lambda request: Answer(401 if request.token == "first" else 200)
    api.impatient().write("POST", "/api", {})
    assert [each.token for each in stub.requests[1:]] == ["first", "second"]


def test_a_token_that_kopf_finds_rejected_is_renewed_too(clock, plugin, stub, config):
    plugin.gives("first")
    api = connect(clock, config)
    plugin.gives("second")
    stub.answer = lambda request: Answer(401 if request.token == "first" else 200)
    with pytest.raises(Unreachable, match="rejected the credentials"):
        by_kopf(api, "/api")
    assert by_kopf(api, "/api") == {}


def test_a_plugin_whose_tokens_are_all_rejected_is_run_just_once_more(clock, plugin, stub, config):
    plugin.gives("useless")
    stub.answer = lambda request: Answer(401)
    with pytest.raises(ApiError, match="rejected the credentials"):
        connect(clock, config)
    assert (len(plugin.runs), len(stub.requests)) == (2, 2)


def test_a_slow_renewal_after_a_rejection_does_not_count_as_lost_credentials(clock, plugin, stub, config):
    plugin.gives("first")
    api = connect(clock, config)
    plugin.gives("second")
    stub.answer = lambda request: Answer(401 if request.token == "first" else 200)
    with ThreadPoolExecutor(1) as pool, plugin.held():
        call = pool.submit(api.get, "/api")
        plugin.await_run(2)
        clock.advance(20)
        api.check_credentials()
    assert call.result() == {}


def test_a_plugin_that_hangs_is_ended(clock, plugin, config):
    access = load_configuration(config, None)
    api = Api(replace(access, plugin=replace(access.plugin, seconds=0.05)), clock)
    plugin.gives("too late")
    with plugin.held(), pytest.raises(Unreachable, match=r"get-token did not answer within 0\.05 s"):
        api.impatient().get("/api")


def test_a_caller_in_a_hurry_does_not_wait_out_a_slow_plugin(clock, plugin, config):
    plugin.gives("first", seconds=60)
    api = connect(clock, config)
    clock.advance(60)
    with plugin.held(), pytest.raises(Unreachable, match="get-token has not answered yet"):
        api.impatient(0.01).get("/api")


@pytest.mark.parametrize(
    ("shell", "fields", "words"),
    [
        (
            f"printf 'bad {SECRET}\\nlog in\\n' >&2; exit 2",
            {},
            "get-token exited with 2: bad [hidden] log in",
        ),
        (f"echo {SECRET}", {}, "get-token did not print a valid ExecCredential"),
        (
            f"""echo '{{"apiVersion": "{VERSION}", "status": {{}}}}'""",
            {},
            "get-token gave neither a token nor a certificate with its key",
        ),
        (
            f"""echo '{{"apiVersion": "v0", "status": {{"token": "{SECRET}"}}}}'""",
            {},
            f"get-token did not answer in {VERSION}",
        ),
        (
            "",
            {"command": "./absent", "installHint": "See\nthe wiki."},
            "absent is not installed: See the wiki.",
        ),
        (
            "",
            {"interactiveMode": "Always"},
            "get-token needs a terminal, since its interactiveMode is Always",
        ),
    ],
    ids=["fails", "prints something else", "gives nothing", "wrong version", "absent", "needs a terminal"],
)
def test_a_failing_plugin_gets_one_line_and_no_request_goes_without_it(
    tmp_path, plugin, stub, shell, fields, words
):
    plugin.does(shell)
    done = cli("nodes", "--kubeconfig", kubeconfig(tmp_path, stub.url, user=plugin.user(**fields)), code=1)
    assert error_line(done) == done.stderr.strip() == f"error: the credential plugin {words}"
    assert stub.requests == []


def test_a_plugin_gets_its_arguments_its_variables_and_the_cluster(tmp_path, clock, plugin, stub):
    plugin.does(f"""echo '{{"apiVersion": "{VERSION}", "status": {{"token": "'$1-$REGION'"}}}}'""")
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "us"}}
    user = plugin.user(args=["prod"], env=[{"name": "REGION", "value": "north"}], provideClusterInfo=True)
    connect(clock, kubeconfig(tmp_path, stub.url, {"extensions": [extension]}, user))
    assert stub.requests[0].token == "prod-north"
    assert plugin.runs[0]["spec"]["cluster"] == {"server": stub.url, "config": {"audience": "us"}}


def test_on_a_terminal_a_plugin_can_ask_for_a_code(plugin, stub, config):
    answer = f"""'{{"apiVersion": "{VERSION}", "status": {{"token": "'$code'"}}}}'"""
    plugin.does(f"echo Your code: >&2; read code; echo {answer}")
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "r+b", buffering=0) as keyboard, os.fdopen(theirs) as terminal:
        keyboard.write(b"1234\n")
        command = [*COMMAND, "nodes", "--kubeconfig", config]
        subprocess.run(command, stdin=terminal, stderr=terminal, env=isolated_environment())
        assert (stub.requests[0].token, plugin.runs[0]["spec"]) == ("1234", {"interactive": True})
        assert any(b"Your code:" in line for line in keyboard)
