"""What `convert` prints, judged by the API server."""

import yaml

from kube_rebalancer.report.json_yaml import to_yaml
from tests.support.builders import selector
from tests.support.commands import cli
from tests.support.descheduler import (
    LEAST_ARGUMENTS,
    LIFETIME,
    LOW,
    by_usage,
    chart_values,
    config_map,
    converted,
    original,
    profile,
)


def test_converted_policies_pass_strict_validation(cluster):
    together = profile(
        *LEAST_ARGUMENTS,
        minPodAge="1.5h",
        labelSelector=selector("1e3"),
        podProtections={"defaultDisabled": ["PodsWithLocalStorage", "SystemCriticalPods"]},
    )
    originals = [
        *(original(profile(plugin)) for plugin in LEAST_ARGUMENTS),
        config_map(original(together, nodeSelector="a,!b,c notin (d)", maxNoOfPodsToEvictTotal=10**6)),
        chart_values(original(profile((LIFETIME, {"maxPodLifeTimeSeconds": 0}))), schedule="0 3 * * 6"),
        chart_values(
            original(profile(LOW, minReplicas=2, ignorePvcPods=True, priorityThreshold={"name": "unknown"})),
            schedule="15 */2 * * 1-5",
            timeZone="Asia/Taipei",
        ),
        by_usage("https://prometheus.example/api"),
    ]
    policies = [policy for each in originals for policy in converted(each).policies]
    apart = original(
        profile((LOW, {"evictableNamespaces": {"exclude": ["no"]}})),
        profile(LIFETIME, namespaceLabelSelector={"matchLabels": {"kubernetes.io/metadata.name": "no"}}),
    )
    printed = cli("convert", "-", stdin=yaml.safe_dump(apart)).stdout
    manifest = b"---\n".join([*map(to_yaml, policies), printed.encode()])

    done = cluster.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", "-", stdin=manifest)

    assert (done.stdout.count("created (server dry run)"), done.stderr) == (len(originals) + 2, "")
