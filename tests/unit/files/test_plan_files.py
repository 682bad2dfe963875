"""A plan's id, and how `apply --plan` reads a file. None of this reaches a cluster."""

import gzip
import json

import msgspec
import pytest
import yaml

from kube_rebalancer.files.saved import read_plan_file
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.moves.steering.method import check_version
from kube_rebalancer.planning.output.plan import PlannedMove, plan_id
from kube_rebalancer.planning.review.saved_plan import parse_saved_plan
from tests.support.commands import ROOT, cli, error_line

SAVED = ROOT / "tests" / "formats" / "plan-1.json"
PLAN = json.loads(SAVED.read_text())
MOVES = msgspec.convert(PLAN["moves"], list[PlannedMove])


def read(path):
    return parse_saved_plan(read_plan_file(str(path)).json, "plan")


def with_first_move(**fields):
    return json.dumps(PLAN | {"moves": [PLAN["moves"][0] | fields, *PLAN["moves"][1:]]})


def test_a_plan_of_format_1_opens_whole():
    saved = read(SAVED)
    assert (saved.id, saved.steering, msgspec.to_builtins(saved.moves)) == (PLAN["id"], True, PLAN["moves"])


def test_the_id_changes_with_a_pod_a_node_or_a_strategy_but_not_with_the_order():
    assert plan_id(reversed(MOVES)) == PLAN["id"]
    changes = [{"uid": "x"}, {"to": "x"}, {"source": "x"}, {"strategy": "Evict"}, {"certainty": "Exact"}]
    others = {plan_id([msgspec.structs.replace(MOVES[0], **each), *MOVES[1:]]) for each in changes}
    assert len(others | {PLAN["id"], plan_id(MOVES[1:])}) == len(changes) + 2


def test_no_id_is_a_number_to_yaml():
    ids = (plan_id([msgspec.structs.replace(MOVES[0], uid=str(number))]) for number in range(2000))
    assert all(yaml.load(each, yaml.CSafeLoader) == each for each in ids)


@pytest.mark.parametrize(
    "data",
    [
        yaml.safe_dump(PLAN).encode(),
        json.dumps(PLAN, indent=2).replace("\n", "\r\n").encode("utf-16"),
        b"\xef\xbb\xbf" + json.dumps(PLAN, sort_keys=True).encode(),
        gzip.compress(json.dumps(PLAN).encode()),
        json.dumps(PLAN | {"added": 1, "skipped": [{"reason": "FromALaterRelease"}]}).encode(),
    ],
    ids=["YAML", "as PowerShell saves it", "with a byte order mark", "compressed", "with unknown fields"],
)
def test_a_plan_as_people_save_it_reads_like_a_clean_one(tmp_path, data):
    (tmp_path / "plan").write_bytes(data)
    assert read(tmp_path / "plan") == read(SAVED)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "the file is empty"),
        (json.dumps(PLAN)[:-300], "cut short"),
        (
            json.dumps(PLAN | {"moves": PLAN["moves"][:-1]}),
            f"holds {len(MOVES) - 1} of its {len(MOVES)} moves",
        ),
        (with_first_move(to="elsewhere"), "damaged or was edited"),
        (with_first_move(strategy="Teleport"), "moves[0].strategy"),
        (json.dumps(PLAN | {"formatVersion": 2}), "format 2, which needs a newer release"),
        (json.dumps(PLAN | {"formatVersion": "1"}), "formatVersion"),
        (json.dumps({key: PLAN[key] for key in PLAN if key != "formatVersion"}), "no formatVersion"),
        (json.dumps(PLAN | {"kind": "Snapshot"}), "its `kind` is 'Snapshot'"),
        (json.dumps(PLAN | {"apiVersion": "upgrade.cattle.io/v1"}), "its `apiVersion` is not"),
        (json.dumps(PLAN) * 2, "found 2 documents"),
        (json.dumps([PLAN]), "not a plan"),
        ("4 moves would take the imbalance from 50 to 0 points.", "plan -o json"),
    ],
    ids=lambda each: each[:30],
)
def test_a_bad_plan_is_refused_before_any_cluster_is_contacted(text, words):
    assert words in error_line(cli("apply", "--yes", "--plan=-", stdin=text, code=2))


def test_a_plan_past_the_limit_is_refused(tmp_path):
    path = tmp_path / "plan.json.gz"
    path.write_bytes(gzip.compress(b'{"a":"') + gzip.compress(b"x" * 2**20) * 300)
    assert "at most 256 MiB" in error_line(cli("apply", f"--plan={path}", code=2))


@pytest.mark.parametrize("flags", [["--yes", "--policy=-"], []])
def test_standard_input_cannot_hold_the_plan_and_something_else(flags):
    assert "cannot hold both" in error_line(cli("apply", "--plan=-", *flags, stdin=json.dumps(PLAN), code=2))


def test_steering_is_refused_without_scheduling_gates_and_warned_of_where_untested():
    with pytest.raises(RebalancerError, match=r"1\.27 or later, and the server is v1\.26\.9"):
        check_version("v1.26.9")
    assert [check_version(each) for each in ("v1.31.4-eks-2d5f260", "v1.34.3")] == [None, None]
    assert all(each in check_version(each) for each in ("v1.30.0", "v1.35.0", "odd"))
