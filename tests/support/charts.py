"""The Helm chart, rendered."""

from functools import cache

import yaml

from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.connect import load_configuration
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.sandbox.binaries import install
from tests.support.builders import pod
from tests.support.commands import ROOT, run

CHART = ROOT / "deploy" / "chart"
NAMESPACE = "kube-rebalancer"
DIRECT = ("steering.enabled=true", "steering.method=direct")


def helm():
    return install("helm", "kubernetes-helm>=4,<5") / "helm"


@cache
def render(*settings, code=0):
    flags = ["--kube-version=1.34.3", f"--namespace={NAMESPACE}", *(f"--set={each}" for each in settings)]
    return run(helm(), "template", CHART, *flags, code=code)


def by_name(manifest):
    return {
        (each["kind"], each["metadata"]["name"]): each
        for each in yaml.load_all(manifest, yaml.CSafeLoader)
        if each
    }


def operator_api(cluster):
    return Api(load_configuration(str(cluster.operator_kubeconfig()), None), Clock())


def enable_direct_steering(cluster):
    """What the chart adds for it, once it is in force. Returns the operator's flag."""
    plain, direct = by_name(render().stdout), by_name(render(*DIRECT).stdout)
    role = "ClusterRole", "kube-rebalancer"
    cluster.add(*(each for name, each in direct.items() if name not in plain))
    cluster.grant(*(rule for rule in direct[role]["rules"] if rule not in plain[role]["rules"]))
    api = operator_api(cluster)
    cluster.wait(lambda: "kube-rebalancer may create" in (refusal_of(api, pod("probe")) or ""), "the policy")
    return "--steering"


def refusal_of(api, wanted):
    try:
        api.write("POST", kinds.POD.path(wanted["metadata"]["namespace"]), wanted, dryRun="All")
    except RebalancerError as error:
        return str(error)
    return None
