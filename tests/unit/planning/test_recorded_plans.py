"""Plans on seeded clusters, as recorded, so that no change of behaviour goes unseen.

After a change that is meant, run `python -m tests.unit.planning.test_recorded_plans` and read the diff.
"""

import json
from pathlib import Path

import pytest

from tests.support.drained_platform import offline_objects, recorded_layouts
from tests.support.offline import plan_of
from tests.support.random_clusters import pinned_case, random_case

RECORD = Path(__file__).parents[2] / "scenarios" / "recorded-plans.jsonl"
CASES = {
    **{f"rules-{seed}": (random_case, seed) for seed in range(30)},
    **{f"pinned-{seed}": (pinned_case, seed) for seed in range(30)},
    **{f"platform-{at}": (lambda at: (offline_objects(recorded_layouts()[at]), {}), at) for at in range(2)},
}


def outline(name):
    build, seed = CASES[name]
    objects, settings = build(seed)
    plan = plan_of(objects, advise=False, **settings)
    return {
        "case": name,
        "left": plan["imbalance"]["after"],
        "moves": [
            " ".join(move[key] for key in ("pod", "to", "strategy", "reason", "certainty"))
            for move in plan["moves"]
        ],
        "stay": " ".join(each["reason"] for each in plan["skipped"]),
    }


@pytest.mark.parametrize("name", CASES)
def test_a_plan_is_what_it_was_when_recorded(name):
    recorded = {each["case"]: each for each in map(json.loads, RECORD.read_text().splitlines())}
    assert outline(name) == recorded[name]


if __name__ == "__main__":
    RECORD.write_text("".join(json.dumps(outline(name)) + "\n" for name in CASES))
