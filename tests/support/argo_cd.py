"""A real Argo CD: its application controller, its repository server and Redis, on loopback."""

import base64
import json
import os
import shutil
import socket
from contextlib import suppress

from kube_rebalancer.cluster.snapshot_reader import is_served
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.sandbox.binaries import install
from kube_rebalancer.sandbox.processes import free_ports
from tests.support.builders import resource
from tests.support.charts import helm
from tests.support.commands import run
from tests.support.enclosure import start_enclosed

NAMESPACE = "argocd"
APPLICATION = kinds.Resource("Application", "argoproj.io/v1alpha1", "applications")
_PROJECT = kinds.Resource("AppProject", "argoproj.io/v1alpha1", "appprojects")


class ArgoCd:
    """One application, with self-heal and prune, from a repository in `folder`. It ends with the sandbox."""

    def __init__(self, cluster, folder):
        self._cluster, self._folder, self._repository = cluster, folder, folder / "repository"
        self._server = f"https://127.0.0.1:{cluster.sandbox.port}"
        self._programs = install("argocd", "argocd-cli>=3.4,<3.5", "redis-server")
        run("git", "init", "--initial-branch=main", self._repository)
        self._configure()
        self._start()

    def deploy(self, *objects):
        """Makes these the repository's content, and returns once they are synced and healthy."""
        manifests = [{key: value for key, value in each.items() if key != "on"} for each in objects]
        (self._repository / "all.yaml").write_text("\n---\n".join(map(json.dumps, manifests)))
        self._publish({"path": "."}, "default")

    def deploy_chart(self, chart, namespace, values):
        shutil.copytree(chart, self._repository / "chart")
        self._publish({"path": "chart", "helm": {"valuesObject": values}}, namespace)

    def status(self):
        return self._cluster.api.get(APPLICATION.path(NAMESPACE, "shop")).get("status", {})

    def refresh(self):
        """Returns what it shows once it has compared the cluster with the repository anew."""
        path, key = APPLICATION.path(NAMESPACE, "shop"), "argocd.argoproj.io/refresh"
        self._cluster.patch(path, {"metadata": {"annotations": {key: "normal"}}})
        self._cluster.wait(
            lambda: key not in self._cluster.api.get(path)["metadata"]["annotations"], "the refresh"
        )
        return shown(self.status())

    def await_shown(self, sync, health):
        self._cluster.wait(lambda: shown(self.status()) == (sync, health), f"{sync} and {health}")

    def _publish(self, source, namespace):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        self._git("add", ".")
        self._git(*identity, "commit", "--no-gpg-sign", "-m", "Deploy")
        revision = self._git("rev-parse", "HEAD")
        spec = {
            "project": "default",
            "source": {"repoURL": self._repository.as_uri(), "targetRevision": revision, **source},
            "destination": {"server": self._server, "namespace": namespace},
            "syncPolicy": {"automated": {"selfHeal": True, "prune": True}},
        }
        application = resource(APPLICATION.api_version, APPLICATION.name, "shop", NAMESPACE, spec=spec)
        self._cluster.kubectl("apply", "-f", "-", stdin=json.dumps(application))

        def is_deployed():
            operation = self.status().get("operationState", {})
            return operation.get("phase") == "Succeeded" and operation["syncResult"]["revision"] == revision

        self._cluster.wait(is_deployed, "the sync")
        self.await_shown("Synced", "Healthy")

    def _git(self, *arguments):
        return run("git", *arguments, cwd=self._repository).stdout.strip()

    def _configure(self):
        cluster, sandbox = self._cluster, self._cluster.sandbox
        cluster.add(resource("v1", "Namespace", NAMESPACE), *map(_definition, (APPLICATION, _PROJECT)))
        cluster.wait(lambda: is_served(cluster.api, APPLICATION) and is_served(cluster.api, _PROJECT), "CRDs")
        part = {"labels": {"app.kubernetes.io/part-of": "argocd"}}
        authority = base64.b64encode(sandbox.authority.read_bytes()).decode()
        access = {"bearerToken": sandbox.admin_token, "tlsClientConfig": {"caData": authority}}
        anything = {
            "sourceRepos": ["*"],
            "destinations": [{"server": self._server, "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        }
        only_the_sandbox = {"cluster.inClusterEnabled": "false"}
        cluster.add(
            resource("v1", "ConfigMap", "argocd-cm", NAMESPACE, metadata=part, data=only_the_sandbox),
            resource(
                "v1",
                "Secret",
                "argocd-secret",
                NAMESPACE,
                metadata=part,
                stringData={"server.secretkey": "x"},
            ),
            resource(
                "v1",
                "Secret",
                "sandbox",
                NAMESPACE,
                metadata={"labels": {"argocd.argoproj.io/secret-type": "cluster"}},
                stringData={"name": "sandbox", "server": self._server, "config": json.dumps(access)},
            ),
            resource(_PROJECT.api_version, _PROJECT.name, "default", NAMESPACE, spec=anything),
        )

    def _start(self):
        redis, repositories, metrics = free_ports(3)
        flags = ["--bind", "127.0.0.1", "--port", str(redis), "--save", "", "--dir", self._folder]
        self._cluster.sandbox.processes.start("redis", [self._programs / "redis-server", *flags])
        self._cluster.wait(lambda: _listens(redis), "Redis")
        sandbox, cache = self._cluster.sandbox, f"--redis=127.0.0.1:{redis}"
        flags = ["--address=127.0.0.1", f"--port={repositories}"]
        flags += ["--metrics-address=127.0.0.1", f"--metrics-port={metrics}"]
        sandbox.processes.start(*self._component("argocd-repo-server", cache, *flags))
        self._cluster.wait(lambda: _listens(repositories), "the repository server")
        flags = [f"--kubeconfig={sandbox.kubeconfig}", f"--namespace={NAMESPACE}"]
        flags += [f"--repo-server=127.0.0.1:{repositories}"]
        # It has no setting for the address of its metrics.
        controller = self._component("argocd-application-controller", cache, *flags)
        start_enclosed(sandbox.processes, *controller, ports=[sandbox.port, redis, repositories])

    def _component(self, name, *flags):
        """Its name, command and environment. One program holds them all."""
        private = dict.fromkeys(("HOME", "TMPDIR", "ARGOCD_PLUGINSOCKFILEPATH"), str(self._folder))
        environment = {**private, "ARGOCD_BINARY_NAME": name, "ARGOCD_GPG_ENABLED": "false"}
        environment["PATH"] = f"{helm().parent}{os.pathsep}{os.environ['PATH']}"
        self._cluster.operators[name] = None
        return name, [self._programs / "argocd", "--logformat=text", *flags], environment


def shown(status):
    return status.get("sync", {}).get("status"), status.get("health", {}).get("status")


def _definition(kind):
    """The package has no CRDs, and Argo CD needs no schema."""
    group, version = kind.api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind.name, "plural": kind.plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    return resource(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{kind.plural}.{group}", spec=spec
    )


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False
