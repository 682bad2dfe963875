"""Runs the benchmarks, prints their figures, and saves them under benchmarks/out."""

import argparse
import json
from pathlib import Path

import yaml

from benchmarks import (
    advice,
    chart,
    contest,
    converted,
    fewest,
    files,
    goals,
    growth,
    guard,
    mixed,
    night,
    packing,
    real_charts,
    requests,
    scale,
    scratch,
    speed,
    upgrade,
)

PARTS = (
    "contest",
    "fewest",
    "platform",
    "upgrade",
    "night",
    "guard",
    "requests",
    "packing",
    "mixed",
    "goals",
    "advice",
    "scratch",
    "converted",
    "files",
    "speed",
    "scale",
    "growth",
)
OUT = Path(__file__).parent / "out"

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--only", choices=PARTS, action="append", help="run just this part; repeatable")
parser.add_argument("--descheduler", type=Path, help="the path of a descheduler binary to measure against")
parser.add_argument("--seeds", type=int, default=7, help="clusters of each shape")
parser.add_argument("--first-seed", type=int, default=0, help="seed 0 is the scenario's own file")
parser.add_argument("--solver-seconds", type=float, default=60, help="for each cluster and tolerance")
parser.add_argument("--drains", type=int, default=5, help="fresh drains of the platform")
parser.add_argument("--upgrades", type=int, default=3, help="rolling upgrades of the platform")
parser.add_argument("--rounds", type=int, default=10, help="of each contender on real nodes, which need root")
arguments = parser.parse_args()
binary = arguments.descheduler and arguments.descheduler.resolve()
if binary and not binary.is_file():
    parser.error(f"{binary} is not a file")

seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
measures = {
    "contest": lambda: contest.measure(seeds, binary),
    "fewest": lambda: fewest.measure(seeds, arguments.solver_seconds),
    "platform": lambda: real_charts.measure(arguments.drains, binary, OUT / "platform-layouts.jsonl"),
    "upgrade": lambda: upgrade.measure(arguments.upgrades, binary),
    "night": lambda: night.measure(seeds, arguments.upgrades, binary),
    "guard": guard.measure,
    "requests": lambda: requests.measure(arguments.rounds, binary),
    "packing": lambda: packing.measure(seeds, arguments.solver_seconds, binary),
    "mixed": lambda: {seed: mixed.measure(seed) for seed in seeds},
    "goals": lambda: goals.measure(seeds[0]),
    "advice": advice.measure,
    "scratch": scratch.measure,
    "converted": lambda: converted.measure(binary),
    "files": files.measure,
    "speed": lambda: speed.measure(binary, seeds[0]),
    "scale": lambda: scale.measure(seeds[0]),
    "growth": lambda: growth.measure(seeds[0]),
}

OUT.mkdir(exist_ok=True)
for part in arguments.only or PARTS:
    figures = measures[part]()
    if part == "contest":
        (OUT / "benchmarks.svg").write_text(chart.draw(figures))
    (OUT / f"{part}.json").write_text(json.dumps(figures, indent=2))
    print(yaml.safe_dump({part: figures}, sort_keys=False, default_flow_style=None), flush=True)
