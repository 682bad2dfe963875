"""What the fields of a real pod tell us that we cannot predict."""

from kube_rebalancer.model.kube.known_fields import unknown_fields
from tests.support.builders import piled
from tests.support.commands import staying


def test_we_know_every_field_that_the_server_allows_in_a_pod(cluster):
    schemas = cluster.api.get("/openapi/v3/api/v1")["components"]["schemas"]

    def filled(schema):
        (schema,) = schema.get("allOf", [schema])
        if "$ref" in schema:
            return filled(schemas[schema["$ref"].rpartition("/")[2]])
        if "items" in schema:
            return [filled(schema["items"])]
        return {name: filled(each) for name, each in schema.get("properties", {}).items()}

    spec = filled(schemas["io.k8s.api.core.v1.PodSpec"])
    assert unknown_fields(spec) == set()
    spec["containers"][0]["resources"]["novelty"] = 1
    assert unknown_fields(spec) == {"containers.resources.novelty"}


def test_pods_that_gke_packs_stay_and_the_balanced_profile_is_the_remedy(cluster):
    cluster.arrange(*piled(apps=1, cpu="2", schedulerName="gke.io/optimize-utilization-scheduler"))
    plan = cluster.plan()
    assert plan["moves"] == []
    for each in staying(plan, "app0"):
        (blocker,) = each["blockers"]
        assert each["reason"] == "Unpredictable"
        assert "packs its nodes on purpose" in blocker["message"]
        assert blocker["remedy"] == "Use GKE's autoscaling profile balanced."
