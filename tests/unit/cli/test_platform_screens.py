"""The screens of a cluster that looks real."""

import json

from tests.support.builders import policy
from tests.support.commands import cli
from tests.support.drained_platform import offline_objects, recorded_layouts
from tests.support.offline import as_list


def test_the_plan_of_a_platform_fits_one_screen_and_no_other_screen_wraps(tmp_path):
    objects, saved = offline_objects(recorded_layouts()[0]), tmp_path / "platform.json"
    saved.write_bytes(as_list(objects))

    def lines(*command, **spec):
        shown = cli(*command, "-f", saved, "--policy=-", stdin=json.dumps(policy(**spec))).stdout.splitlines()
        assert [line for line in shown if len(line) > 80] == []
        return shown

    default, timid = lines("plan"), lines("plan", protect={"emptyDir": "All"})
    for plan in (default, timid):
        assert "moves would take the imbalance" in plan[0]
        assert len(plan) <= 50
    assert any("Set protect.emptyDir to Data" in line for line in timid)
    assert len(lines("plan", "--detail")) > sum(each["kind"] == "Pod" for each in objects)
    assert sum(line.startswith("w") for line in lines("nodes")) == 9
    assert "What keeps it there" in lines("explain", "content/content-db-0")
    assert "What keeps them there" in lines("explain", "deployment/dns", "-n", "kube-system")
