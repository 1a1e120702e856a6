"""Races the Python package, with its defaults, against PyTorch. Every result is compared."""

import argparse
import json
import statistics
import sys
from collections import defaultdict

import checkpoints
import copies
import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print only a list of the results")
    parser.add_argument("--filter", default="", help="run only the cases with this in their names")
    arguments = parser.parse_args()

    cases = dict(checkpoints.planning_cases())
    if torch.cuda.is_available():
        cases |= copies.cases() | checkpoints.loading_cases()
    else:
        print("There is no GPU, so only planning is timed.", file=sys.stderr)

    table = sys.stderr if arguments.json else sys.stdout
    rows = []
    speedups = defaultdict(list)
    for name, run in cases.items():
        if arguments.filter not in name:
            continue
        ours, baselines = run()
        line = f"{name:<46}{ours * 1e6:>10.0f} us"
        for group, (baseline, seconds) in baselines.items():
            speedup = seconds / ours
            rows.append({"case": name, "group": group, "baseline": baseline, "speedup": speedup})
            speedups[group].append(speedup)
            line += f"{speedup:>8.2f}x {baseline:<9}"
        print(line, file=table, flush=True)
    for group, found in speedups.items():
        mean = statistics.geometric_mean(found)
        print(f"{group:<13} geometric mean {mean:.2f}x, worst {min(found):.2f}x", file=table)
    if arguments.json:
        json.dump(rows, sys.stdout, indent=1)


if __name__ == "__main__":
    main()
