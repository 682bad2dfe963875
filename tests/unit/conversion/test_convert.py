"""From a DeschedulerPolicy to a RebalancePolicy."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from kube_rebalancer.conversion.converter import convert_text
from kube_rebalancer.conversion.descheduler_policy import PLUGINS
from kube_rebalancer.files.documents import split_documents
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.policy.spec import parse_policy
from tests.support.builders import merged, resource, selector
from tests.support.commands import cli, error_line
from tests.support.descheduler import (
    AFFINITY,
    APART,
    AS_THE_CHART,
    DUPLICATES,
    FAILED,
    HIGH,
    LEAST_ARGUMENTS,
    LIFETIME,
    LOW,
    RESTARTS,
    SPREAD,
    TAINTS,
    application,
    by_usage,
    chart_values,
    config_map,
    converted,
    older,
    original,
    profile,
    runner,
)
from tests.support.manual import entries

SIMPLE = original(profile(DUPLICATES))
NO_GOAL = {"balance": {"tolerancePoints": 100, "spreadReplicas": False, "repairRules": False}}
REPAIRS = {"balance": {"repairRules": True}}


def spec_of(*documents):
    (policy,) = converted(*documents).policies
    assert parse_policy(policy).dry_run
    return policy["spec"]


def told(*documents):
    return "\n".join(map(str, converted(*documents).notes))


def goals_in(spec):
    return {key: spec[key] for key in ("balance", "evacuate", "recycle") if key in spec}


def namespaces(operator, *names):
    return {
        "matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": operator, "values": [*names]}]
    }


def within(plugin, *names, **more):
    return plugin, {"namespaces": {"include": names}, **more}


@pytest.mark.parametrize(
    "documents",
    [
        [config_map(SIMPLE)],
        [resource("v1", "ServiceAccount", "x"), config_map(SIMPLE), config_map({"other": 1}, "other")],
        [{"apiVersion": "v1", "kind": "List", "items": [config_map(SIMPLE)]}],
        [{"kind": "ConfigMapList", "items": [{"data": config_map(SIMPLE)["data"]}]}],
        [chart_values(SIMPLE, kind="Deployment", resources=None)],
        [{"descheduler": chart_values(SIMPLE, kind="Deployment")}],
        [config_map(chart_values(SIMPLE, kind="Deployment"))],
        [application(chart_values(SIMPLE, kind="Deployment"))],
        [
            {
                "kind": "HelmChart",
                "spec": {"valuesContent": json.dumps(chart_values(SIMPLE, kind="Deployment"))},
            }
        ],
        [older(RemoveDuplicates={}, PodLifeTime={"enabled": False})],
    ],
)
def test_the_policy_is_found_wherever_it_is_kept(documents):
    assert spec_of(*documents) == spec_of(SIMPLE)


@pytest.mark.parametrize(
    ("plugin", "goal"),
    [
        (LOW, {"balance": {"mode": "Spread", "resources": ["cpu", "pods"], "tolerancePoints": 35}}),
        (DUPLICATES, {"balance": {"spreadReplicas": True}}),
        (SPREAD, REPAIRS),
        (AFFINITY, REPAIRS),
        (APART, REPAIRS),
        (TAINTS, {"evacuate": {"when": ["Taint"]}}),
        (RESTARTS, {"recycle": {"maxRestarts": 40}}),
        (LIFETIME, {"recycle": {"maxPodAge": "25h"}}),
        ((LIFETIME, {"states": ["Pending", "Running"]}), {"recycle": {"maxPodAge": "25h"}}),
    ],
)
def test_a_plugin_turns_on_its_own_goal_and_no_other(plugin, goal):
    assert goals_in(spec_of(original(profile(plugin)))) == merged(NO_GOAL, goal)


def test_high_utilization_packs_and_says_that_it_needs_steering():
    packing = original(profile((HIGH, {"evictionModes": ["OnlyThresholdingResources"]})))
    expected = {"mode": "Pack", "resources": ["memory"], "spreadReplicas": False, "repairRules": False}
    assert spec_of(packing)["balance"] == expected
    assert "Pack needs steering" in told(packing)


def test_deviations_add_up_to_the_tolerance():
    deviations = original(profile((LOW, {"useDeviationThresholds": True})))
    assert spec_of(deviations)["balance"]["tolerancePoints"] == 85


@pytest.mark.parametrize("metrics", [{"source": "KubernetesMetrics"}, {"metricsServer": True}])
def test_measured_utilization_balances_by_usage(metrics):
    spec = spec_of(original(profile((LOW, {"metricsUtilization": metrics}))))
    assert (spec["balance"]["load"], spec.get("usage")) == ("Usage", None)


def test_prometheus_keeps_its_address_but_not_its_query_or_token():
    policy = by_usage("http://prometheus.example:9090")
    spec = spec_of(policy)
    assert spec["usage"] == {"prometheus": {"url": "http://prometheus.example:9090"}}
    assert spec["balance"]["resources"] == ["cpu", "memory"]
    assert re.search("prometheus.query: left out.*\n.*prometheus.tokenSecret", told(policy))


def test_a_password_in_an_address_is_in_no_output():
    policy = by_usage("https://me:hunter2@prometheus.example")
    assert "hunter2" not in str(converted(policy))
    assert "note: prometheus.url:" in told(policy)


@pytest.mark.parametrize(
    ("plugin", "arguments", "cause"),
    [
        (FAILED, {}, "failed pods"),
        (LIFETIME, {"states": ["Pending"]}, "states"),
        (LIFETIME, {"states": ["Running"], "exitCodes": [1]}, "exitCodes"),
        (LIFETIME, {"conditions": [{"type": "Ready", "status": "False"}]}, "conditions"),
        (LIFETIME, {"ownerKinds": {"include": ["Job"]}}, "ownerKinds"),
        (LIFETIME, {"maxPodLifeTimeSeconds": 10**12}, "a year"),
        (DUPLICATES, {"excludeOwnerKinds": ["ReplicaSet"]}, "excludeOwnerKinds"),
        (TAINTS, {"excludedTaints": ["spot"]}, "excludedTaints"),
        (TAINTS, {"includedTaints": []}, "includedTaints"),
        (LOW, {"evictionLimits": {"node": 0}}, "evictionLimits.node"),
        (APART, {"namespaces": {"include": ["a"], "exclude": ["a"]}}, "match no pod"),
    ],
)
def test_a_plugin_that_would_reach_other_pods_is_left_out_and_named(plugin, arguments, cause):
    policy = original(profile((plugin, arguments)))
    assert spec_of(policy) == {"suspend": True, **NO_GOAL}
    assert re.search(f"{plugin}: left out, .*{cause}", told(policy))


def test_goals_that_do_more_than_their_plugins_come_with_a_warning():
    text = told(original(profile(LOW, DUPLICATES, SPREAD)))
    for topic in (LOW, DUPLICATES):
        assert f"warning: {topic}:" in text
    assert re.search("warning: balance.repairRules: .*required node affinity.*ScheduleAnyway", text)
    assert "DoNotSchedule" not in text


def test_only_plugins_that_descheduler_ran_are_converted():
    own = profile(LIFETIME, DUPLICATES)
    own["plugins"] = {"deschedule": {"enabled": [LIFETIME], "disabled": [LIFETIME]}}
    own["pluginConfig"].append({"name": LIFETIME, "args": {"maxPodLifeTimeSeconds": 5}})
    assert goals_in(spec_of(original(own))) == {**NO_GOAL, "recycle": {"maxPodAge": "25h"}}
    for words in ("configured but not enabled", "ignores `disabled`", "only its first entry"):
        assert words in told(original(own))


def test_a_plugins_exclusions_hold_for_its_own_goal_and_no_other():
    no_database = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["db"]}]}
    plugins = (LOW, {"evictableNamespaces": {"exclude": ["b"]}}), (APART, {"labelSelector": no_database})
    specs = [each["spec"] for each in converted(original(profile(*plugins), nodeSelector="!spot")).policies]
    assert [
        (
            each["namespaceSelector"],
            each["podSelector"]["matchExpressions"][0]["operator"],
            each["balance"]["tolerancePoints"],
            each["balance"]["repairRules"],
        )
        for each in specs
    ] == [
        (namespaces("NotIn", "b"), "NotIn", 35, True),
        (namespaces("NotIn", "b"), "In", 35, False),
        (namespaces("In", "b"), "NotIn", 100, True),
    ]
    assert all(e["nodeSelector"]["matchExpressions"][0]["operator"] == "DoesNotExist" for e in specs)


def test_the_pods_that_are_packed_stay_in_one_policy():
    policy = original(profile(within(LIFETIME, "dev"), HIGH))
    assert spec_of(policy) == spec_of(original(profile(HIGH)))
    assert f"{LIFETIME}: left out where {HIGH} packs" in told(policy)


def test_of_two_ages_for_the_same_pods_the_lower_counts():
    ages = (profile((LIFETIME, {"maxPodLifeTimeSeconds": each})) for each in (36_000, 7200, 90_000))
    assert spec_of(original(*ages))["recycle"] == {"maxPodAge": "2h"}


def test_selectors_that_would_need_too_many_policies_are_refused():
    each_its_own = (profile((APART, {"labelSelector": {"matchLabels": {f"k{n}": "v"}}})) for n in range(200))
    with pytest.raises(InputError, match="over 100 policies"):
        converted(original(*each_its_own))


def test_older_strategies_convert_like_the_profiles_that_replaced_them():
    levels = LEAST_ARGUMENTS[LOW]
    strategies = older(
        **{
            LOW: {"nodeResourceUtilizationThresholds": levels, "namespaces": {"exclude": ["b"]}},
            LIFETIME: {"podLifeTime": {"maxPodLifeTimeSeconds": 90_000}, "thresholdPriority": 7},
            SPREAD: {"includeSoftConstraints": True, "labelSelector": selector("web")},
        }
    )
    profiles = original(
        profile((LOW, {"evictableNamespaces": {"exclude": ["b"]}}), ignorePvcPods=True),
        profile(LIFETIME, priorityThreshold={"value": 7}, ignorePvcPods=True),
        profile((SPREAD, {"labelSelector": selector("web")}), ignorePvcPods=True),
    )
    assert converted(strategies | {"ignorePvcPods": True}).policies == converted(profiles).policies


def test_older_values_are_merged_into_the_charts_own():
    lowered = {"params": {"nodeResourceUtilizationThresholds": {"thresholds": {"cpu": 10}}}}
    values = {"deschedulerPolicy": {"strategies": {LOW: lowered, DUPLICATES: {"enabled": False}}}}
    balance = spec_of(values)["balance"]
    assert (balance["resources"], balance["tolerancePoints"]) == (["cpu", "memory", "pods"], 40)
    assert not balance["spreadReplicas"]
    assert "note: strategies: the chart may enable more" in told(values)


def test_values_that_an_application_takes_from_elsewhere_are_not_passed_over():
    values = chart_values(SIMPLE)
    assert "warning: valueFiles" in told(application(values, valueFiles=["prod.yaml"]))
    with pytest.raises(InputError, match="nodeSelector' changes the policy"):
        converted(application(values, parameters=[{"name": "deschedulerPolicy.nodeSelector", "value": "a"}]))


def test_of_spreading_and_packing_the_same_pods_the_first_is_kept():
    policy = original(profile(HIGH, LOW))
    assert spec_of(policy)["balance"]["mode"] == "Pack"
    assert f"{LOW}: left out, as {HIGH} balances the same nodes in another way" in told(policy)


def test_profiles_with_disjoint_namespaces_become_policies_with_protections_of_their_own():
    policy = original(
        profile(within(LIFETIME, "shop")),
        profile(within(LIFETIME, "dev"), name="dev", evictLocalStoragePods=True),
        maxNoOfPodsToEvictTotal=4,
    )
    shop, dev = (each["spec"] for each in converted(policy).policies)
    assert (shop["namespaceSelector"], shop["allow"]) == (namespaces("In", "shop"), ["StatefulSets"])
    assert (dev["namespaceSelector"], dev["allow"][0]) == (namespaces("In", "dev"), "LocalStorage")
    assert "warning: allow: in from-descheduler-2, as in the original, a pod" in told(policy)
    assert shop["limits"] == dev["limits"] == {"maxMoves": 2}
    too_low = converted(policy | {"maxNoOfPodsToEvictTotal": 1})
    assert [each["spec"]["limits"] for each in too_low.policies] == [{"maxMoves": 1}] * 2


@pytest.mark.parametrize(
    "lifted",
    [
        {"evictLocalStoragePods": True, "evictSystemCriticalPods": True},
        {"podProtections": {"defaultDisabled": ["PodsWithLocalStorage", "SystemCriticalPods"]}},
    ],
)
def test_a_protection_is_lifted_only_if_every_profile_lifted_it_and_never_in_silence(lifted):
    lenient = profile(LOW, minPodAge="2h", **lifted)
    allowed = spec_of(original(lenient))["allow"]
    assert allowed == ["LocalStorage", "SystemCritical", "StatefulSets"]
    assert re.findall(r"warning: allow: .* remove (\w+)", told(original(lenient))) == allowed

    mixed = spec_of(original(lenient, profile(APART, minPodAge="90s", ignorePvcPods=True)))
    kept = {"minPodAge": "2h", "claims": True, "emptyDir": "All", "localStorage": True}
    assert (mixed["allow"], mixed["protect"]) == (["StatefulSets"], kept)


def test_only_the_total_limit_bounds_a_run_and_zero_suspends():
    limited = original(profile(APART), maxNoOfPodsToEvictTotal=20, maxNoOfPodsToEvictPerNode=3)
    assert spec_of(limited)["limits"] == {"maxMoves": 20, "maxConcurrent": 3}
    assert "warning: maxNoOfPodsToEvictPerNode:" in told(limited)
    assert spec_of(limited | {"maxNoOfPodsToEvictPerNamespace": 0})["suspend"]


def test_fields_with_no_counterpart_are_named():
    text = told(SIMPLE | {"gracePeriodSeconds": 0, "evictionFailureEventNotification": True})
    assert "gracePeriodSeconds: left out" in text
    assert "evictionFailureEventNotification: left out" in text


@pytest.mark.parametrize(
    ("documents", "interval", "remark"),
    [
        ([SIMPLE], "5m", "note"),
        ([chart_values(SIMPLE)], "2m", None),
        ([chart_values(SIMPLE, schedule="*/7 0-23 ? * *")], "7m", None),
        ([chart_values(SIMPLE, schedule="@every 90m")], "1h30m", None),
        ([chart_values(SIMPLE, kind="Deployment", deschedulingInterval="90s")], "1m30s", None),
        ([config_map(SIMPLE), runner("CronJob", schedule="@hourly")], "1h", None),
        ([config_map(SIMPLE), runner("CronJob", schedule="@hourly", mounts="other")], "5m", "note"),
        ([runner("Deployment", "--descheduling-interval", "7m"), config_map(SIMPLE)], "7m", None),
    ],
)
def test_the_period_comes_from_the_values_or_from_the_workload(documents, interval, remark):
    assert spec_of(*documents)["trigger"] == {"interval": interval}
    assert re.findall(r"(\w+): schedule:", told(*documents)) == ([remark] if remark else [])


def open_times(spec):
    """The half hours of one week, in UTC, at which a move may start."""
    trigger, sunday = parse_policy({"spec": spec}).spec.trigger, datetime(2030, 1, 6, tzinfo=UTC)
    instants = (sunday + timedelta(minutes=30 * each) for each in range(7 * 48))
    return [f"{each:%a %H:%M}" for each in instants if trigger.is_open(each)]


@pytest.mark.parametrize(
    ("schedule", "zone", "times"),
    [
        ("0 3 * * 6", None, ["Sat 03:00", "Sat 03:30"]),
        ("30 3 * * sat,SUN", None, ["Sun 03:30", "Sat 03:30"]),
        ("*/5 22-23 * * 1", None, ["Mon 22:00", "Mon 22:30", "Mon 23:00", "Mon 23:30"]),
        ("15 0,23 ? * Tue", None, ["Tue 00:30", "Tue 23:30"]),
        ("30 6/12 * * 3-5/2", None, ["Wed 06:30", "Wed 18:30", "Fri 06:30", "Fri 18:30"]),
        ("30 3 1 * 1", None, ["Mon 03:30"]),
        ("@weekly", "Asia/Taipei", ["Sat 16:00", "Sat 16:30"]),
        ("CRON_TZ=Asia/Taipei 30 9 * * 1", None, ["Mon 01:30"]),
        ("* * * * 0", None, [f"Sun {hour:02}:{half}" for hour in range(24) for half in ("00", "30")]),
    ],
)
def test_moves_start_only_in_the_hours_and_on_the_days_of_a_cron_schedule(schedule, zone, times):
    for documents in (
        [chart_values(SIMPLE, schedule=schedule, timeZone=zone)],
        [config_map(SIMPLE), runner("CronJob", schedule=schedule, timeZone=zone)],
    ):
        assert open_times(spec_of(*documents)) == times
        assert ("They are in UTC" in told(*documents)) == (zone is None and "TZ" not in schedule)


def test_a_nightly_run_is_due_again_before_its_next_window():
    trigger = spec_of(chart_values(SIMPLE, schedule="0 3 * * *"))["trigger"]
    assert trigger == {"interval": "1h", "windows": [{"start": "03:00", "end": "04:00"}]}


@pytest.mark.parametrize(
    "schedule",
    [
        "@monthly",
        "0 3 1-7 * *",
        "0 3 * jan 1",
        "0 24 * * *",
        "0 5-3 * * *",
        "*/0 * * * *",
        "soon",
        "TZ=No @daily",
    ],
)
def test_a_schedule_that_no_windows_keep_to_suspends_the_policy(schedule):
    values = chart_values(SIMPLE, schedule=schedule)
    assert spec_of(values)["suspend"]
    assert re.search("warning: schedule: .*Set trigger.windows", told(values))


def test_a_descheduler_that_evicted_nothing_is_noticed():
    assert spec_of(chart_values(SIMPLE, suspend=True))["suspend"]
    assert spec_of(config_map(SIMPLE), runner("Deployment", replicas=0))["suspend"]
    assert "warning: --dry-run" in told(chart_values(SIMPLE, cmdOptions={"dry-run": None}))
    assert "warning: --dry-run" in told(config_map(SIMPLE), runner("Deployment", "--dry-run"))
    assert "--dry-run" not in told(config_map(SIMPLE), runner("Deployment", "--dry-run=false"))


def changed(**fields):
    return original(profile(DUPLICATES) | fields)


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (SIMPLE | {"apiVersion": "descheduler/v1alpha1"}, "it has profiles"),
        ({"deschedulerPolicy": {"strategies": {}}}, "no plugin is enabled"),
        (older(RemoveDuplicate={}), "did you mean RemoveDuplicates?"),
        (older(RemoveDuplicates={"namespace": {}}), "unknown field `namespace`"),
        (older(RemoveDuplicates={}) | {"evictLocalStorage": True}, "unknown field `evictLocalStorage`"),
        (chart_values(SIMPLE, deschedulerPolicyAPIVersion="descheduler/v2"), "'descheduler/v2'"),
        (changed(pluginConfig=[{"name": "PodLifetime"}]), "'PodLifetime'; did you mean PodLifeTime?"),
        (changed(plugins={"filter": {"enabled": ["OurGuard"]}}), "no plugin 'OurGuard'"),
        (changed(plugins={"deschedule": {"enabled": [DUPLICATES]}}), "belongs under balance"),
        (changed(pluginConfig=[]), "has no entry in pluginConfig"),
        (original(profile(APART, minReplica=2)), "`minReplica`; did you mean minReplicas?"),
        (original(profile(APART, podProtections={"extraEnabled": ["PodsWithGPU"]})), "'PodsWithGPU'"),
        (original(profile(APART, labelSelector={"app": "web"})), "unknown field `app`"),
        (original(profile(APART, labelSelector={"matchLabels": {"app": None}})), "got `null`"),
        (original(profile(APART, labelSelector={"matchLabels": {"": "x"}})), "not a label's key"),
        (original(profile(APART, labelSelector=selector(" web "))), "' web ' cannot be a value of the label"),
        (
            original(profile((APART, {"namespaces": {"exclude": ["kube-*"]}}))),
            "'kube-*' cannot be a namespace",
        ),
        (original(profile(APART, minPodAge="1d")), "minPodAge: '1d' is not a duration"),
        (
            original(profile(APART, ignorePvcPods=True, podProtections={"extraEnabled": ["PodsWithPVC"]})),
            "cannot be mixed",
        ),
        (original(profile((LOW, {"thresholds": {"cpu": 1}}))), "must name the same resources"),
        (SIMPLE | {"nodeSelector": "cores>4"}, "nodeSelector: 'cores>4' is not a selector"),
        (SIMPLE | {"nodeSelector": "a=b,a=c"}, "nodeSelector: it matches no node"),
        (original(profile(APART, priorityThreshold={"value": 1, "name": "a"})), "both a value and a name"),
        (original(profile((LOW, {"evictableNamespaces": {"include": ["a"]}}))), "would not start"),
        (original(), "no plugin is enabled"),
        ({"deschedulerPolicy": {"maxNoOfPodsToEvictTotal": 5}}, "the chart's own apply"),
        (chart_values(original(profile(within(APART, "{{ .Release.Namespace }}")))), "holds a template"),
        (resource("v1", "Pod", "x"), "found no DeschedulerPolicy"),
        ([config_map(SIMPLE), config_map(SIMPLE, "second")], "found 2 policies"),
    ],
)
def test_what_cannot_be_converted_is_named(document, words):
    with pytest.raises(InputError, match=re.escape(words)):
        converted(document)


def test_a_deeply_nested_file_is_refused():
    with pytest.raises(InputError, match="nested too deeply"):
        convert_text(b'{"a":' * 5000 + b"1" + b"}" * 5000, "file", split_documents)


def test_the_command_prints_policies_on_standard_output_and_the_rest_on_standard_error(tmp_path):
    two = original(profile(within(APART, "a"), within(TAINTS, "b")))
    (tmp_path / "two.yaml").write_text(yaml.safe_dump(two), encoding="utf-16")
    done = cli("convert", tmp_path / "two.yaml")
    assert list(yaml.safe_load_all(done.stdout)) == converted(two).policies
    assert done.stderr.split() == told(two).split()
    listed = json.loads(cli("convert", "-", "-o", "json", stdin=json.dumps(two)).stdout)
    assert (listed["kind"], listed["items"]) == ("List", converted(two).policies)


def test_the_messages_for_the_charts_own_policy_fit_a_terminal_with_the_gravest_first():
    lines = cli("convert", "-", stdin=json.dumps(chart_values(AS_THE_CHART))).stderr.splitlines()
    assert max(map(len, lines)) <= 80
    assert len(lines) <= 24
    assert lines[0].startswith("warning: allow: as in the original, a pod that moves loses its emptyDir")
    kinds = [line.split(":")[0] for line in lines if not line.startswith(" ")]
    assert kinds == sorted(kinds, reverse=True)


def test_text_from_the_file_stays_text():
    odd = "a\x1b[2J\u202e\nforged"
    policy = original(profile((HIGH, {"thresholds": {odd: 5}}), priorityThreshold={"name": odd}))
    for output in ("yaml", "json"):
        done = cli("convert", "-", "-o", output, stdin=json.dumps(policy))
        assert yaml.safe_load(done.stdout)["spec"]["balance"]["resources"] == [odd]
        assert not re.search("[\x1b\u202e]|\nforged", done.stdout + done.stderr)
    refused = cli("convert", "-", stdin=json.dumps(SIMPLE | {odd: 1}), code=2)
    assert error_line(refused).isprintable()


def test_the_manual_has_a_row_for_each_plugin():
    assert set(entries("migrating.md", "Plugin")) == set(PLUGINS) == {*LEAST_ARGUMENTS, "DefaultEvictor"}
