"""What other operators do about their pods in a drain, as their sources say. We are a client of none."""

from typing import NamedTuple

from kube_rebalancer.model.base import Labels
from kube_rebalancer.model.kube.pod import Pod

_ANY = ""
_ELASTIC = "elasticsearch.k8s.elastic.co/"
_PRIMARIES = {"cnpg.io/instanceRole": "primary", "spilo-role": "master", "vault-active": "true"}


class KnownOperator(NamedTuple):
    name: str
    marks: Labels
    """The labels of its pods."""
    waits_for: str
    """What ends the refusal of its budget or its webhook."""
    cluster_label: str = ""
    """Which has one value on the pods that stand in for each other."""
    never_alone: tuple[Labels, ...] = ()
    """It never lets the only pod with such labels go."""
    cure: str = ""
    """For that."""
    needs_all_ready: bool = False
    always_waits: bool = False
    """Its webhook holds the pod, so that there may be no budget to see."""
    final_words: str = ""
    """A refusal that has these will never end."""
    stays_down: bool = False
    """By design, a pod that is tied to its node is Pending until the node returns."""
    one_for_each_node: bool = False


KNOWN_OPERATORS = (
    KnownOperator(
        "CloudNativePG",
        {"cnpg.io/cluster": _ANY, "cnpg.io/instanceRole": _ANY},
        "a switchover to another instance, which the cordon starts",
        cluster_label="cnpg.io/cluster",
        never_alone=({},),
        cure="Add an instance, or set the Cluster's spec.enablePDB to false and accept the downtime.",
        needs_all_ready=True,
    ),
    KnownOperator(
        "Zalando's Postgres operator",
        {"spilo-role": _ANY},
        "a switchover, or the restart of a lone master, which the cordon starts",
    ),
    KnownOperator(
        "Strimzi",
        {"strimzi.io/kind": "Kafka"},
        "a rolling restart, which the eviction starts if Drain Cleaner is installed",
    ),
    KnownOperator(
        "Rook",
        {"app": "rook-ceph-osd"},
        "Ceph to be clean outside its failure domain",
        stays_down=True,
    ),
    KnownOperator(
        "Longhorn",
        {"longhorn.io/component": "instance-manager"},
        "the node's volumes to be detached; by default, a volume's last replica then still blocks",
        stays_down=True,
        one_for_each_node=True,
    ),
    KnownOperator(
        "ECK",
        {"common.k8s.elastic.co/type": "elasticsearch"},
        "Elasticsearch to be green",
        cluster_label=f"{_ELASTIC}cluster-name",
        never_alone=tuple({f"{_ELASTIC}node-{role}": "true"} for role in ("master", "data", "ingest")),
        cure="Give the Elasticsearch at least two master, two data and two ingest nodes.",
    ),
    KnownOperator(
        "KubeVirt",
        {"kubevirt.io": "virt-launcher"},
        "a live migration, which the eviction starts if the evictionStrategy asks for one",
        always_waits=True,
        final_words="not live-migratable",
    ),
)


def operator_of(pod: Pod) -> KnownOperator | None:
    return next((each for each in KNOWN_OPERATORS if bears(pod, each.marks)), None)


def bears(pod: Pod, marks: Labels) -> bool:
    return all(key in pod.labels and value in (_ANY, pod.labels[key]) for key, value in marks.items())


def is_primary(pod: Pod) -> bool:
    return any(pod.labels.get(key) == value for key, value in _PRIMARIES.items())
