"""Runs the benchmarks, prints their figures, and saves them under benchmarks/out."""

import argparse
import json
from pathlib import Path

import yaml

from benchmarks import chart, contest, growth, scale

PARTS = ("contest", "scale", "growth")
OUT = Path(__file__).parent / "out"

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--only", choices=PARTS, action="append", help="run just this part; repeatable")
parser.add_argument("--descheduler", type=Path, help="the path of a descheduler binary to measure against")
parser.add_argument("--seeds", type=int, default=7, help="clusters of each shape in the contest")
parser.add_argument("--first-seed", type=int, default=0, help="seed 0 is the scenario's own file")
arguments = parser.parse_args()
binary = arguments.descheduler and arguments.descheduler.resolve()
if binary and not binary.is_file():
    parser.error(f"{binary} is not a file")

OUT.mkdir(exist_ok=True)
for part in arguments.only or PARTS:
    if part == "contest":
        figures = contest.measure(range(arguments.first_seed, arguments.first_seed + arguments.seeds), binary)
        (OUT / "benchmarks.svg").write_text(chart.draw(figures))
    else:
        figures = scale.measure(binary) if part == "scale" else growth.measure()
    (OUT / f"{part}.json").write_text(json.dumps(figures, indent=2))
    print(yaml.safe_dump({part: figures}, sort_keys=False, default_flow_style=None), flush=True)
