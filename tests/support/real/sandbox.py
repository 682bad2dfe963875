"""The sandbox with real nodes in place of its stand-in kubelet.

The thread that enters it moves to a network of its own, which has the control plane and a link to each node.
"""

import hashlib
import io
import json
import os
import tarfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.moves.replica_set import is_ready
from kube_rebalancer.sandbox.control_plane import Sandbox
from kube_rebalancer.sandbox.processes import LOOPBACK
from tests.support.commands import run
from tests.support.real.hosts import HIERARCHIES, Host, in_network, require_support, shell

IMAGE = "example.invalid/server:1"
SYSCTL_OF_THE_FIRST_NODE = "net.core.somaxconn"
"""The other nodes' kubelets reject a pod that sets it."""
_HUB, _LINKS, _PODS, _SERVICES = "10.200.0.1", "10.200.0.0/24", "10.244.0.0/16", "10.96.0.0/16"
# The kubelet would set these for the whole machine. It is shown files that hold them already.
_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


class RealSandbox(Sandbox):
    addresses = (LOOPBACK, _HUB, "10.96.0.1")
    controllers = "*"

    def __init__(self, nodes=3):
        require_support()
        super().__init__()
        self.nodes, self._kubelets, self._numbers = {}, {}, range(1, nodes + 1)

    def __enter__(self):
        with ExitStack() as stack:
            self._leave_network = ExitStack()
            stack.enter_context(in_network())
            shell(f"ip link set lo up; ip link add hub type bridge; ip address add {_HUB}/24 dev hub")
            shell("ip link set hub up; echo 0 > /proc/sys/net/bridge/bridge-nf-call-iptables")
            super().__enter__()
            self._leave_network = stack.pop_all()
        return self

    def __exit__(self, *_):
        with self._leave_network:
            super().__exit__()

    def api_server_placement(self):
        # With no kube-proxy of its own, it reaches a webhook by the Service's endpoints.
        return ["--bind-address=0.0.0.0", f"--advertise-address={_HUB}", "--enable-aggregator-routing"]

    def start_controllers(self):
        flags = [f"--root-ca-file={self.authority}", f"--flex-volume-plugin-dir={self.folder / 'flex'}"]
        super().start_controllers(extra_flags=flags)

    def start_nodes(self):
        self._kubeconfig = self.write_kubeconfig("nodes", self.admin_token, f"https://{_HUB}:{self.port}")
        for number in self._numbers:
            self.nodes[f"node-{number}"] = host = Host(f"node-{number}", self.folder)
            self._link(host, number)
        self.load_image(_server_image(self.folder))
        for number, host in zip(self._numbers, self.nodes.values(), strict=True):
            self._start_kubelet(host, number)
        self._await("etcd", self._are_nodes_ready)

    def stop_nodes(self):
        for host in self.nodes.values():
            host.close()

    def reboot(self, name):
        """Its kubelet and all its containers are killed, and it comes back with a new boot ID."""
        host, boot_id = self.nodes[name], "/proc/sys/kernel/random/boot_id"
        host.shell(f"""kill -KILL $(grep -lx kubelet /proc/[0-9]*/comm | cut -d/ -f3)
            for task in $(ctr -n k8s.io tasks ls -q); do ctr -n k8s.io tasks kill -s KILL $task || true; done
            echo {uuid.uuid4()} > /run/boot_id; mount --bind /run/boot_id {boot_id}""")
        host.start(*self._kubelets[name])

    def load_image(self, archive):
        script = f"""timeout 60 sh -c 'until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done'
            ctr -n k8s.io images import {archive}"""
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda host: host.shell(script), self.nodes.values()))

    def _are_nodes_ready(self):
        ready = [e for e in self.api.items(kinds.NODE.path()) if is_ready(e) and not e["spec"].get("taints")]
        account = self.api.find("/api/v1/namespaces/default/serviceaccounts/default")
        return len(ready) == len(self.nodes) and account

    def _link(self, host, number):
        folder, others = host.folder, (each for each in self._numbers if each != number)
        shell(f"""ip link add name {host.name} up master hub type veth peer name eth0 netns {host.pid}
            ip route add 10.244.{number}.0/24 via {_address(number)}""")
        steps = [
            f"hostname {host.name}; ip link set lo up; echo 1 > /proc/sys/net/ipv4/ip_forward",
            f"ip address add {_address(number)}/24 dev eth0; ip link set eth0 up",
            f"ip route add {_SERVICES} via {_HUB}",
            *(f"ip route add 10.244.{each}.0/24 via {_address(each)}" for each in others),
            # The machine's /sys and /proc/sys become read-only, apart from this node's network and cgroups.
            f"mkdir {folder}/sys; mount -t sysfs -o ro sysfs {folder}/sys",
            f"umount -R /sys; mount --move {folder}/sys /sys; mount -t tmpfs cgroups /sys/fs/cgroup",
            *(
                f"mkdir /sys/fs/cgroup/{e}; mount -t cgroup -o {e} cgroup /sys/fs/cgroup/{e}"
                for e in HIERARCHIES
            ),
            "mount --bind /proc/sys /proc/sys; mount --bind /proc/sys/net /proc/sys/net",
            "mount -o remount,bind,ro /proc/sys",
            *(f"mount -t tmpfs own {each}" for each in ("/run", "/var/lib", "/var/log")),
            *(
                f"echo {value} > /run/{Path(key).name}; mount --bind /run/{Path(key).name} /proc/sys/{key}"
                for key, value in _SYSCTLS.items()
            ),
            "mount --bind /dev/null /dev/kmsg; mount --make-rshared /",
        ]
        host.shell("\n".join(steps))
        routes = [{"dst": each} for each in (_PODS, _SERVICES, _LINKS)]
        plugin = {
            "type": "ptp",
            "ipam": {"type": "host-local", "subnet": f"10.244.{number}.0/24", "routes": routes},
        }
        (folder / "cni").mkdir()
        (folder / "cni" / "pods.conflist").write_text(
            json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [plugin]})
        )
        (folder / "containerd.toml").write_text(f"""version = 2
            [plugins."io.containerd.internal.v1.opt"]
            path = "/var/lib/opt"
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{IMAGE}"
            restrict_oom_score_adj = true  # A negative one would need CAP_SYS_RESOURCE.
            disable_apparmor = true
            cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni"}}
            """)
        host.start("containerd", f"--config={folder}/containerd.toml")

    def _start_kubelet(self, host, number):
        configuration = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "cgroupDriver": "cgroupfs",
            "failSwapOn": False,
            "oomScoreAdj": 0,
            "maxOpenFiles": 4096,
            "resolvConf": "",
            "volumePluginDir": "/var/lib/flex",
            "evictionHard": {"memory.available": "100Mi"},
            "imageGCHighThresholdPercent": 100,  # No image could be pulled again.
            "allowedUnsafeSysctls": [SYSCTL_OF_THE_FIRST_NODE] * (number == 1),
        }
        (path := host.folder / "kubelet.json").write_text(json.dumps(configuration))
        access = f"--kubeconfig={self._kubeconfig}"
        kubelet = self.programs / "kubelet", f"--config={path}", access, f"--node-ip={_address(number)}"
        self._kubelets[host.name] = kubelet
        host.start(*kubelet)
        # The size of the conntrack table is the whole machine's, and 0 leaves it alone.
        flags = [f"--cluster-cidr={_PODS}", "--conntrack-max-per-core=0", "--oom-score-adj=0"]
        host.start(self.programs / "kube-proxy", access, "--proxy-mode=iptables", *flags)


def _address(number):
    return f"10.200.0.{10 + number}"


def _server_image(folder):
    run(
        "gcc",
        "-O1",
        "-static",
        "-s",
        "-pthread",
        Path(__file__).with_name("server.c"),
        "-o",
        folder / "server",
    )
    layer = _tar({"server": (folder / "server").read_bytes()})
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine],
        "os": "linux",
        "config": {"Entrypoint": ["/server"], "Cmd": ["pause"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    files = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    (path := folder / "server.tar").write_bytes(_tar({"layer.tar": layer, **files}))
    return path


def _tar(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o755
            archive.addfile(entry, io.BytesIO(data))
    return out.getvalue()
