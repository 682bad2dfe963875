"""Our list of a pod's fields, against the schema that the server publishes."""

from kube_rebalancer.model.known_fields import unknown_fields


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
