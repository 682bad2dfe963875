"""What a Service's clients would see, by the real EndpointSlice controller."""

import pytest

from tests.support.builders import deployment, node, resource, singles
from tests.support.commands import outcomes
from tests.support.drainers import drain
from tests.support.recording import Recording

SLICES = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
# The controller works through its queue later than we act, and must get to see both pods.
OVERLAP = {"minOverlap": "500ms"}


def ready_pods(slices, app):
    return {
        endpoint["targetRef"]["name"]
        for each in slices
        if each["metadata"]["labels"]["kubernetes.io/service-name"] == app
        for endpoint in each.get("endpoints") or ()
        if endpoint["conditions"]["ready"]
    }


def counts(recording, app):
    return {len(ready_pods(state.values(), app)) for state in recording.states}


def await_endpoints(cluster):
    cluster.await_settled()
    for app in cluster.replicas():
        cluster.wait(
            lambda app=app: ready_pods(cluster.api.items(SLICES), app) == cluster.pod_names(app),
            f"the endpoints of {app}",
        )


@pytest.fixture
def serve(cluster):
    """Arranges workloads, each behind a Service. The sandbox's other controllers run on undisturbed."""
    sandbox = cluster.sandbox
    flags = ["--controllers=endpointslice", "--leader-elect=false", "--secure-port=0"]
    program = sandbox.programs / "kube-controller-manager"
    sandbox.processes.start("endpoints", [program, f"--kubeconfig={sandbox.kubeconfig}", *flags])

    def arrange(*workloads):
        cluster.arrange(node("a"), node("b"), *workloads)
        for app in cluster.replicas():
            spec = {"selector": {"app": app}, "ports": [{"port": 80}]}
            cluster.add(resource("v1", "Service", app, "default", spec=spec))
        await_endpoints(cluster)

    yield arrange
    sandbox.processes.stop("endpoints")
    # The collector would remove them too, but perhaps after the next test has begun.
    cluster.api.write("DELETE", SLICES, {})


@pytest.mark.parametrize("steered", [False, True], ids=["unsteered", "direct steering"])
def test_ready_endpoints_never_dip_during_surges(cluster, serve, steered):
    serve(*singles(3), deployment("web", on={"a": 3}))
    flags = ["--steering"] if steered else []
    with Recording(cluster.sandbox, SLICES) as recording:
        run = drain(cluster, "a", *flags, strategy="Surge", limits=OVERLAP)
        await_endpoints(cluster)
    assert (outcomes(run), cluster.layout()) == (["Moved"] * 6, {"b": 6})
    for app, replicas in cluster.replicas().items():
        assert min(counts(recording, app)) == replicas < max(counts(recording, app)), app


def test_the_old_pod_of_a_surge_that_is_undone_is_a_ready_endpoint_throughout(cluster, serve):
    serve(deployment("web", "1", on={"a": 2}))
    originals = cluster.pod_names()
    cluster.kubelet.hold()
    with Recording(cluster.sandbox, SLICES) as recording:
        run = cluster.apply(code=None, strategy="Surge", limits={"readyTimeout": "1s"})
        await_endpoints(cluster)
    assert outcomes(run) == ["NotReady"]
    assert all(ready_pods(state.values(), "web") == originals for state in recording.states)


def test_ready_endpoints_dip_by_one_during_an_eviction(cluster, serve):
    serve(deployment("web", "1", on={"a": 2}))
    cluster.kubelet.hold()
    with Recording(cluster.sandbox, SLICES) as recording:
        applying = cluster.start_apply(strategy="Evict")
        cluster.wait(lambda: len(ready_pods(cluster.api.items(SLICES), "web")) == 1, "the dip")
        cluster.kubelet.release()
        assert outcomes(cluster.finish_apply(applying)) == ["Moved"]
        await_endpoints(cluster)
    assert counts(recording, "web") == {1, 2}
