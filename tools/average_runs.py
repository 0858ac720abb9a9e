"""Write a run folder whose weights are the mean of several runs' weights.

python -m tools.average_runs runs/mean runs/later runs/earlier

It suits runs of which one started from another. The config and thresholds are the first run's.
"""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.parts import Parts, read_folder


def average(folders: Sequence[Path]) -> Parts:
    runs = [read_folder(folder) for folder in folders]
    weights = {
        name: np.asarray(np.mean([run.weights[name] for run in runs], 0))
        for name in runs[0].weights
    }
    return dataclasses.replace(runs[0], weights=weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("runs", type=Path, nargs="+")
    arguments = parser.parse_args()
    if arguments.out.exists():
        parser.error(f"{arguments.out} already exists")
    average(arguments.runs).write(arguments.out)


if __name__ == "__main__":
    main()
