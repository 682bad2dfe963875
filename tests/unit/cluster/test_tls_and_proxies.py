"""The client and kopf check certificates alike, and take the same way to the cluster."""

import os
import socket
import ssl
from contextlib import suppress

import pytest
import urllib3

from kube_rebalancer.cluster.client.api import Api, Unreachable
from kube_rebalancer.cluster.connect import connect, load_configuration
from kube_rebalancer.model.errors import InputError
from tests.support.certificates import Authority
from tests.support.clock import FakeClock
from tests.support.commands import cli, error_line
from tests.support.kubeconfigs import BOTH_WAYS, kubeconfig
from tests.support.plugins import FakePlugin
from tests.support.stubs import Answer, StubApi, Tunnel

pytestmark = pytest.mark.usefixtures("no_ambient_proxy")

both_ways = pytest.mark.parametrize("get", BOTH_WAYS)
NAME = "api.cluster.invalid"


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "ca.crt")


@pytest.fixture
def stub(authority):
    with StubApi(tls=authority.serving(NAME)) as server:
        yield server


@pytest.fixture
def open_api(tmp_path, authority, stub):
    def opened(cluster=None, user=None, clock=None):
        fields = {"certificate-authority": str(authority.path), "tls-server-name": NAME, **(cluster or {})}
        return Api(
            load_configuration(kubeconfig(tmp_path, stub.url, fields, user), None), clock or FakeClock()
        )

    return opened


@both_ways
def test_a_certificate_without_key_identifiers_is_accepted(authority, stub, open_api, get):
    strict = ssl.create_default_context(cafile=authority.path)
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    with (
        socket.create_connection(stub.server_address) as plain,
        pytest.raises(ssl.SSLError, match="Key Identi"),
    ):
        strict.wrap_socket(plain, server_hostname=NAME)
    assert get(open_api(), "/api") == {}


def test_strictness_is_the_only_check_that_is_dropped(open_api):
    ours, usual = open_api().credentials.login.tls, urllib3.util.create_urllib3_context()
    assert ours.verify_flags == usual.verify_flags & ~ssl.VERIFY_X509_STRICT
    assert (ours.verify_mode, ours.check_hostname) == (ssl.CERT_REQUIRED, True)


@both_ways
def test_a_certificate_from_another_authority_is_refused(tmp_path, stub, open_api, get):
    other = Authority(tmp_path / "other.crt")
    with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
        get(open_api({"certificate-authority": str(other.path)}), "/api")
    assert stub.requests == []


@both_ways
@pytest.mark.parametrize("name", ["elsewhere.invalid", ""])
def test_a_certificate_for_another_name_is_refused(stub, open_api, get, name):
    with pytest.raises(Unreachable, match="mismatch"):
        get(open_api({"tls-server-name": name}), "/api")
    assert stub.requests == []


@both_ways
@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_the_kubeconfig_can_turn_the_checks_off(open_api, get):
    assert get(open_api({"tls-server-name": "", "insecure-skip-tls-verify": True}), "/api") == {}


@both_ways
def test_an_authority_that_is_replaced_on_disk_is_used(tmp_path, authority, open_api, get):
    mounted = Authority(tmp_path / "mounted.crt").path
    os.utime(mounted, (0, 0))
    api = open_api({"certificate-authority": str(mounted)})
    mounted.write_text(authority.path.read_text())
    assert get(api, "/api") == {}


def test_an_unreadable_authority_gets_one_line(authority, open_api):
    authority.path.write_text("not a certificate")
    with pytest.raises(InputError, match="cannot use the cluster's certificate authority"):
        open_api()


def clients_of(stub):
    return [each.certificate["subjectAltName"][0][1] for each in stub.requests]


@both_ways
def test_the_kubeconfigs_client_certificate_is_presented(tmp_path, authority, stub, open_api, get):
    for name, text in zip(("jo.crt", "jo.key"), authority.issue("jo"), strict=True):
        (tmp_path / name).write_text(text)
    get(open_api(user={"client-certificate": "jo.crt", "client-key": "jo.key"}), "/api")
    assert clients_of(stub) == ["jo"]


@both_ways
def test_a_plugins_client_certificate_is_renewed(tmp_path, authority, stub, open_api, get):
    clock = FakeClock()
    plugin = FakePlugin(tmp_path, clock)
    api = open_api(user=plugin.user(), clock=clock)
    for name in ("first", "second"):
        certificate, key = authority.issue(name)
        plugin.gives(seconds=60, clientCertificateData=certificate, clientKeyData=key)
        get(api, "/api")
        clock.advance(60)
    assert clients_of(stub) == ["first", "second"]


@both_ways
@pytest.mark.parametrize(
    ("exempt", "proxied"),
    [("", True), ("elsewhere.invalid", True), ("x.invalid, 127.0.0.1", False), ("127.0.0.0/8", False)],
)
def test_the_environments_proxy_is_used_unless_no_proxy_lists_the_cluster(
    monkeypatch, stub, open_api, get, exempt, proxied
):
    with Tunnel(stub.server_port) as tunnel:
        monkeypatch.setenv("HTTPS_PROXY", tunnel.url.removeprefix("http://"))
        monkeypatch.setenv("NO_PROXY", exempt)
        assert get(open_api(), "/api") == {}
    assert tunnel.asked_for == [f"127.0.0.1:{stub.server_port}"] * proxied


@both_ways
def test_the_kubeconfigs_proxy_is_used_whatever_no_proxy_says(monkeypatch, stub, open_api, get):
    monkeypatch.setenv("NO_PROXY", "*")
    with Tunnel(stub.server_port) as tunnel:
        get(open_api({"proxy-url": tunnel.url}), "/api")
    assert len(tunnel.asked_for) == 1


@both_ways
def test_a_proxys_password_is_sent_to_it_alone_and_never_shown(stub, open_api, get):
    expected = urllib3.make_headers(basic_auth="jo:p@ss")["authorization"]
    with Tunnel(stub.server_port, authorization=expected) as tunnel:
        get(open_api({"proxy-url": tunnel.url.replace("//", "//jo:p%40ss@")}), "/api")
        with pytest.raises(Unreachable, match="407") as raised:
            get(open_api({"proxy-url": tunnel.url.replace("//", "//jo:mistyped@")}), "/api")
    assert "mistyped" not in str(raised.value)
    assert [each.headers["Proxy-Authorization"] for each in stub.requests] == [None]


@pytest.mark.parametrize("command", ["nodes", "operator"])
def test_a_socks_proxy_is_refused_in_one_line(tmp_path, stub, command):
    config = kubeconfig(tmp_path, stub.url, {"proxy-url": "socks5://jo:s3cr3t@127.0.0.1:1"})
    line = error_line(cli(command, "--kubeconfig", config, code=2))
    assert "proxy-url is SOCKS, which is not supported" in line
    assert "s3cr3t" not in line


def test_a_socks_proxy_in_the_environment_matters_only_if_it_would_be_used(monkeypatch, open_api):
    monkeypatch.setenv("ALL_PROXY", "socks5h://127.0.0.1:1")
    with pytest.raises(InputError, match=r"SOCKS.*NO_PROXY"):
        open_api()
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert open_api().get("/api") == {}


def test_groups_are_not_sent_where_they_would_be_joined_into_one(tmp_path):
    nowhere = "http://127.0.0.1:1"
    config = kubeconfig(tmp_path, nowhere, {"proxy-url": nowhere}, {"as": "jo", "as-groups": ["a", "b"]})
    with pytest.raises(InputError, match="several groups"):
        load_configuration(config, None)


@both_ways
def test_in_a_pod_the_service_account_is_used_and_its_token_read_again(tmp_path, monkeypatch, authority, get):
    token = tmp_path / "token"
    token.write_text("first")
    monkeypatch.setattr("kubernetes.config.incluster_config.SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr("kubernetes.config.incluster_config.SERVICE_CERT_FILENAME", str(authority.path))
    monkeypatch.delenv("KUBECONFIG")
    with StubApi(tls=authority.serving("localhost")) as stub:
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "localhost")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(stub.server_port))
        api = connect(FakeClock())
        token.write_text("second")
        stub.answer = lambda request: Answer(200 if request.token.endswith("second") else 401)
        with suppress(Unreachable):  # kopf is the one to ask again.
            get(api, "/api")
        assert get(api, "/api") == {}
    assert stub.requests[0].token.endswith("first")
