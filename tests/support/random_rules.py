"""Seeded random nodes and pod specs that mix every scheduling rule."""

from tests.support.builders import HOST, PREFERRED, REQUIRED, ZONE, node, taint

APPS = ["web", "api", "db", "cache"]
NAMESPACES = {"default": {}, "red": {"team": "red"}, "blue": {"team": "blue", "paid": "yes"}}
ZONES = ["east", "west", "north"]
KEYS = [HOST, HOST, ZONE, ZONE, "rack"]
IMAGES = {
    "example.invalid/small:1": 30 * 2**20,
    "example.invalid/large:1": 900 * 2**20,
    "example.invalid/untagged:latest": 2**31,
}
GPU = "example.com/gpu"
TAINT_KEYS = ["dedicated", "spot", "slow"]


class Dice:
    def __init__(self, rng):
        self.rng = rng
        self.pick = rng.choice
        self.node_names = []

    def chance(self, probability):
        return self.rng.random() < probability

    def some(self, options, most=2):
        options = list(options)
        return self.rng.sample(options, self.rng.randint(1, min(most, len(options))))

    def maybe(self, probability, **fields):
        """The fields or nothing. Their values are functions, so that only what is used is drawn."""
        return {key: draw() for key, draw in fields.items()} if self.chance(probability) else {}

    def node(self, name):
        self.node_names.append(name)
        labels = {
            **self.maybe(0.8, rack=lambda: self.pick("abcd")),
            **self.maybe(0.6, disk=lambda: self.pick(["ssd", "hdd"])),
            **self.maybe(0.5, generation=lambda: self.pick(["1", "2", "10", "new"])),
        }
        effects = ["NoSchedule", "NoExecute", "PreferNoSchedule", "PreferNoSchedule"]
        taints = [taint(key, self.pick(effects), self.pick(["", "a"])) for key in self.some(TAINT_KEYS)]
        offers = {"pods": self.pick(["110", "110", "6"]), "ephemeral-storage": self.pick(["10Gi", "1Gi"])}
        images = [{"names": [name], "sizeBytes": size} for name, size in IMAGES.items() if self.chance(0.3)]
        return node(
            name,
            self.pick(["2", "4", "4", "7800m", "16"]),
            self.pick(["4Gi", "8Gi", "8Gi", "29270956Ki"]),
            zone=self.pick(ZONES) if self.chance(0.9) else None,
            labels=labels,
            taints=taints if self.chance(0.25) else [],
            offers={**offers, **({GPU: self.pick("12")} if self.chance(0.2) else {})},
            spec={"unschedulable": self.chance(0.07)},
            status={"images": images},
        )

    def labels(self):
        return {"app": self.pick(APPS), **self.maybe(0.6, version=lambda: self.pick("12"))}

    def pod_spec(self, rules=0.25):
        containers = [self.container(f"c{number}") for number in range(self.pick([1, 1, 2]))]
        if self.chance(0.1):
            containers[0]["ports"] = [self.port()]
        affinity = {
            **self.maybe(rules, nodeAffinity=self.node_affinity),
            **self.maybe(rules * 0.8, podAffinity=lambda: self.pod_affinity(0.35)),
            **self.maybe(rules, podAntiAffinity=lambda: self.pod_affinity(0.4)),
        }
        return {
            "containers": containers,
            "affinity": affinity,
            **self.maybe(0.2, initContainers=self.init_containers),
            **self.maybe(0.1, nodeSelector=lambda: self.pick([{"disk": "ssd"}, {ZONE: self.pick(ZONES)}])),
            **self.maybe(0.35, tolerations=lambda: [self.toleration() for _ in range(self.pick([1, 2]))]),
            **self.maybe(rules * 1.3, topologySpreadConstraints=self.spreads),
        }

    def container(self, name):
        requests = {
            **self.maybe(0.75, cpu=lambda: self.pick(["0", "10m", "100m", "250m", "0.5", "1", "3"])),
            **self.maybe(0.75, memory=lambda: self.pick(["0", "64Mi", "300M", "1Gi", "1500Mi", "5Gi"])),
            **({"ephemeral-storage": self.pick(["500Mi", "2Gi"])} if self.chance(0.07) else {}),
        }
        limits = {**({GPU: "1"} if self.chance(0.03) else {}), **({"cpu": "3"} if self.chance(0.04) else {})}
        image = self.pick([*IMAGES, "example.invalid/untagged", "example.invalid/absent:1"])
        return {"name": name, "image": image, "resources": {"requests": requests, "limits": limits}}

    def init_containers(self):
        containers = [self.container(f"i{number}") for number in range(self.pick([1, 2, 3]))]
        for each in containers:
            each.update(self.maybe(0.5, restartPolicy=lambda: "Always"))
        containers[0].update(self.maybe(0.3, ports=lambda: [self.port()]))
        return containers

    def port(self):
        address = self.maybe(0.4, hostIP=lambda: self.pick(["127.0.0.1", "127.0.0.2"]))
        return {
            "containerPort": 80,
            "hostPort": self.pick([80, 443]),
            "protocol": self.pick(["TCP", "TCP", "UDP"]),
            **address,
        }

    def toleration(self):
        key = self.pick([*TAINT_KEYS, "node.kubernetes.io/unschedulable"])
        how = self.pick(
            [
                {"key": key, "operator": "Exists"},
                {"key": key, "value": "a"},
                {"key": key},
                {"operator": "Exists"},
            ]
        )
        return {
            **how,
            **self.maybe(0.4, effect=lambda: self.pick(["NoSchedule", "NoExecute", "PreferNoSchedule"])),
        }

    def expression(self, key, values):
        operator = self.pick(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        return {
            "key": key,
            "operator": operator,
            **({"values": self.some(values)} if "In" in operator else {}),
        }

    def node_term(self):
        if self.chance(0.15):
            names = self.some(self.node_names)
            return {
                "matchFields": [
                    {"key": "metadata.name", "operator": self.pick(["In", "NotIn"]), "values": [name]}
                    for name in names
                ]
            }
        if self.chance(0.15):
            return {
                "matchExpressions": [
                    {"key": "generation", "operator": self.pick(["Gt", "Lt"]), "values": ["2"]}
                ]
            }
        choices = [(ZONE, ZONES), ("rack", "abcd"), ("disk", ["ssd", "hdd"])]
        return (
            {"matchExpressions": [self.expression(*each) for each in self.some(choices)]}
            if self.chance(0.95)
            else {}
        )

    def node_affinity(self):
        count = self.pick([1, 1, 2])
        affinity = (
            {REQUIRED: {"nodeSelectorTerms": [self.node_term() for _ in range(count)]}}
            if self.chance(0.5)
            else {}
        )
        if not affinity or self.chance(0.3):
            affinity[PREFERRED] = [
                {"weight": self.rng.randint(1, 100), "preference": self.node_term()} for _ in range(count)
            ]
        return affinity

    def pod_selection(self):
        if self.chance(0.08):
            return self.pick([{}, {"labelSelector": {}}])
        by_label = {"matchLabels": {"app": self.pick(APPS)}}
        chosen = by_label if self.chance(0.6) else {"matchExpressions": [self.expression("app", APPS)]}
        return {"labelSelector": chosen, **self.maybe(0.2, matchLabelKeys=lambda: ["version"])}

    def pod_term(self):
        term = {"topologyKey": self.pick(KEYS), **self.pod_selection()}
        if "matchLabelKeys" in term and self.chance(0.4):
            term["mismatchLabelKeys"] = term.pop("matchLabelKeys")
        teams = [
            {},
            {"matchLabels": {"team": "red"}},
            {"matchExpressions": [self.expression("team", ["red", "blue"])]},
        ]
        return {
            **term,
            **self.maybe(0.2, namespaces=lambda: self.some(NAMESPACES)),
            **self.maybe(0.2, namespaceSelector=lambda: self.pick(teams)),
        }

    def pod_affinity(self, required):
        count = self.pick([1, 1, 2])
        affinity = {REQUIRED: [self.pod_term() for _ in range(count)]} if self.chance(required) else {}
        if not affinity or self.chance(0.3):
            affinity[PREFERRED] = [
                {"weight": self.rng.randint(1, 100), "podAffinityTerm": self.pod_term()} for _ in range(count)
            ]
        return affinity

    def spreads(self):
        kinds = [(key, when) for key in (HOST, ZONE, "rack") for when in ("DoNotSchedule", "ScheduleAnyway")]
        return [
            {
                "topologyKey": key,
                "whenUnsatisfiable": when,
                "maxSkew": self.pick([1, 1, 2, 3]),
                **self.pod_selection(),
                **self.maybe(0.25 * (when == "DoNotSchedule"), minDomains=lambda: self.pick([2, 4, 50])),
                **self.maybe(0.3, nodeAffinityPolicy=lambda: self.pick(["Honor", "Ignore"])),
                **self.maybe(0.3, nodeTaintsPolicy=lambda: self.pick(["Honor", "Ignore"])),
            }
            for key, when in self.some(kinds, 3)
        ]
