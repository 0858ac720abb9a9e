"""Turn a finished run into shipped weights, and score them as they will ship.

python -m tools.make_preset runs/sliced_step_transfer --train train-v1.1.json --dev dev-v1.1.json
"""

import argparse
import dataclasses
import json
from pathlib import Path

import zoo
from incqa_keras import run_folder
from incqa_keras.data.examples import split_by_document
from incqa_keras.data.loading import load_examples
from incqa_keras.evaluation.scoring import evaluate
from incqa_keras.training.thresholds import fit_settings
from tools.average_runs import average
from zoo import registry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument(
        "--average-with", type=Path, nargs="+", default=[], help="runs that it started from"
    )
    parser.add_argument("--train", type=Path, required=True, help="the run's data")
    parser.add_argument("--dev", type=Path, required=True, help="SQuAD v1.1 dev")
    arguments = parser.parse_args()
    config, examples = run_folder.read_config(arguments.run), load_examples(arguments.dev)
    if not config.progress.get("finished"):
        parser.error(f"{arguments.run} is not finished")

    preset = registry.PRESETS / config.model
    average([arguments.run, *arguments.average_with]).write(preset, eight_bit=True)

    reader, data = zoo.load(preset), load_examples(arguments.train)
    _, held_out = split_by_document(data, config.training["held_out"])
    reader.settings = fit_settings(reader, held_out)  # for the 8-bit weights
    scores = {"squad_dev": evaluate(reader, examples)}
    config = dataclasses.replace(config, reading=reader.settings, scores=scores)
    run_folder.write_config(preset, config)
    print(json.dumps(scores, indent=2))


if __name__ == "__main__":
    main()
