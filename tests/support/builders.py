"""Small builders for Kubernetes objects. Nodes have 4 CPU and 8Gi unless told otherwise."""

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
OURS = "kube-rebalancer.io/"
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


def merged(base, extra):
    if not (isinstance(base, dict) and isinstance(extra, dict)):
        return extra
    return {**base, **{key: merged(base.get(key), value) for key, value in extra.items()}}


def resource(api_version, kind, name, namespace=None, **fields):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    return merged({"apiVersion": api_version, "kind": kind, "metadata": metadata}, fields)


def node(name, cpu="4", memory="8Gi", *, zone=None, labels=None, taints=(), offers=None, **fields):
    size = {"cpu": cpu, "memory": memory, "pods": "110", **(offers or {})}
    built = resource(
        "v1",
        "Node",
        name,
        metadata={"labels": {HOST: name, **({ZONE: zone} if zone else {}), **(labels or {})}},
        spec={"taints": list(taints)},
        status={"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]},
    )
    return merged(built, fields)


def taint(key, effect="NoSchedule", value=""):
    return {"key": key, "effect": effect, "value": value}


def container(cpu=None, memory=None, name="app", **fields):
    requests = {key: size for key, size in (("cpu", cpu), ("memory", memory)) if size}
    return merged(
        {"name": name, "image": "example.invalid/app:1", "resources": {"requests": requests}}, fields
    )


def pod(name, cpu=None, memory=None, *, on=None, namespace="default", metadata=None, **spec):
    spec = {"containers": [container(cpu, memory)], **({"nodeName": on} if on else {}), **spec}
    return resource("v1", "Pod", name, namespace, metadata=metadata or {}, spec=spec)


def deployment(
    name,
    cpu="500m",
    memory=None,
    *,
    on=None,
    namespace="default",
    labels=None,
    annotations=None,
    metadata=None,
    own=None,
    kind="Deployment",
    **pod_spec,
):
    """`on` says where its pods start out, as {node: count}; `own` goes into the Deployment's own spec."""
    on = on or {}
    template = {
        "metadata": {"labels": {"app": name, **(labels or {})}, "annotations": annotations or {}},
        "spec": {"containers": [container(cpu, memory)], **pod_spec},
    }
    spec = {"replicas": sum(on.values()), "selector": selector(name), "template": template, **(own or {})}
    return {**resource("apps/v1", kind, name, namespace, metadata=metadata or {}, spec=spec), "on": on}


def job(name, *, own=None, **fields):
    built = deployment(name, restartPolicy="Never", **fields)
    spec = {"template": built["spec"]["template"], "parallelism": built["spec"]["replicas"], **(own or {})}
    return {**built, "apiVersion": "batch/v1", "kind": "Job", "spec": spec}


def service(name, **spec):
    usual = {"selector": {"app": name}, "ports": [{"port": 80, "targetPort": 8080}]}
    return resource("v1", "Service", name, "default", spec=usual | spec)


def selector(app):
    return {"matchLabels": {"app": app}}


def budget(name, app=None, **spec):
    return resource(
        "policy/v1", "PodDisruptionBudget", name, "default", spec={"selector": selector(app or name), **spec}
    )


def term(app, key=HOST, **fields):
    return {"labelSelector": selector(app), "topologyKey": key, **fields}


def pod_rule(kind, rule, weight=None):
    group = {PREFERRED: [{"weight": weight, "podAffinityTerm": rule}]} if weight else {REQUIRED: [rule]}
    return {kind: group}


def near(app, key=HOST, weight=None, **fields):
    return pod_rule("podAffinity", term(app, key, **fields), weight)


def apart(app, key=HOST, weight=None, **fields):
    return pod_rule("podAntiAffinity", term(app, key, **fields), weight)


def on_nodes(key, *values, weight=None):
    match = {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}
    if weight:
        return {"nodeAffinity": {PREFERRED: [{"weight": weight, "preference": match}]}}
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [match]}}}


def spread(app, key=HOST, *, hard=False, skew=1, **fields):
    when = "DoNotSchedule" if hard else "ScheduleAnyway"
    return [{"maxSkew": skew, "whenUnsatisfiable": when, **term(app, key), **fields}]


def volume(
    name, *, mode="ReadWriteOnce", zone=None, namespace="default", labels=None, driver="disk.example.com"
):
    """A PersistentVolume and the claim that is bound to it."""
    size = {"storage": "1Gi"}
    spec = {
        "capacity": size,
        "accessModes": [mode],
        "csi": {"driver": driver, "volumeHandle": name},
        "claimRef": {"namespace": namespace, "name": name},
    }
    if zone:
        spec["nodeAffinity"] = {"required": on_nodes(ZONE, zone)["nodeAffinity"][REQUIRED]}
    claim = {
        "accessModes": [mode],
        "resources": {"requests": size},
        "volumeName": name,
        "storageClassName": "",
    }
    return [
        resource("v1", "PersistentVolume", name, metadata={"labels": labels or {}}, spec=spec),
        resource("v1", "PersistentVolumeClaim", name, namespace, spec=claim),
    ]


def mount(*claims):
    return [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]


def policy(name="test", annotations=None, **spec):
    """The defaults, but without the waits that suit a real cluster."""
    quick = {
        "trigger": {"settle": "0s"},
        "limits": {"minOverlap": "0s", "withdrawal": "0s"},
        "protect": {"minPodAge": "0s"},
    }
    marks = {OURS + key: value for key, value in (annotations or {}).items()}
    return resource(
        OURS + "v1alpha1", "RebalancePolicy", name, metadata={"annotations": marks}, spec=merged(quick, spec)
    )


def piled(apps=2, replicas=2, cpu="500m", **fields):
    """Nodes a and b, with every pod on a."""
    workloads = (deployment(f"app{number}", cpu, on={"a": replicas}, **fields) for number in range(apps))
    return [node("a"), node("b"), *workloads]


BIN_PACKING = {
    "plugins": {"score": {"enabled": [{"name": "NodeResourcesFit", "weight": 5}]}},
    "pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}],
}


def singles(count, cpu="400m", memory="800Mi", prefix="one", **fields):
    return [deployment(f"{prefix}{number}", cpu, memory, on={"a": 1}, **fields) for number in range(count)]


def mounting(cpu="500m", **paths):
    """The fields of a pod spec with an emptyDir of each name, mounted at its path."""
    mounts = [{"name": name, "mountPath": path} for name, path in paths.items()]
    return {
        "containers": [container(cpu, volumeMounts=mounts)],
        "volumes": [{"name": name, "emptyDir": {}} for name in paths],
    }


def annotated(**annotations):
    """Metadata with annotations of ours."""
    return {"annotations": {OURS + key.replace("_", "-"): value for key, value in annotations.items()}}
