"""Make run folders of what `tools.gpu.train` left, as if `incqa train` had written them.

python -m tools.gpu.finish runs/bundle runs/trained --data train-v1.1.json
"""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from incqa_keras import run_folder
from incqa_keras.data.examples import Example, split_by_document
from incqa_keras.data.loading import load_examples
from incqa_keras.reading import Reader
from incqa_keras.training.claim import claim, fingerprint, identified
from incqa_keras.training.thresholds import fit_settings, fit_span_limit, held_out_scores
from incqa_keras.weights import assign, read_arrays
from tools.gpu.job import RECORD, Job, read_jobs, unknown_weights, write_run
from zoo import factory


def finish(
    job: Job, bundle: Path, results: Path, examples: Sequence[Example], fit_thresholds: bool = True
) -> None:
    """Keep the snapshot that scores best on the held-out questions, and fit its thresholds."""
    if fingerprint(examples) != job.data:
        raise ValueError(f"{job.out} was packed from other data.")
    results, folder = results / job.name, Path(job.out)
    with np.load(results / RECORD) as record:
        losses, seconds = record["losses"], float(record["seconds"])
    start, recipe = factory.prepare(job.model, job.pretrained, job.settings)
    config = identified(start.config, recipe, examples)
    with claim(folder, config) as stored:
        if stored.progress.get("finished"):
            return
        run_folder.write_config(folder, config)
        model, held_out = start.model(), split_by_document(examples, recipe.held_out)[1]
        lengths = job.load(bundle, "answer_lengths")
        settings = fit_span_limit(config.reading, lengths, model, recipe.max_span)
        reader, scores = Reader(model, start.tokenizer(), settings), {}
        weights = unknown_weights(model, start)
        snapshots = {int(path.stem): path for path in results.glob("*.safetensors")}
        logs = tf.summary.create_file_writer(str(folder / "logs"))
        with logs.as_default():
            for step, loss in enumerate(losses, 1):
                tf.summary.scalar("train/loss", loss, step)
            for step in sorted(snapshots, reverse=True):
                assign(weights, read_arrays(snapshots[step]))
                scores[step] = held_out_scores(reader, held_out) if held_out else {}
                for name, value in scores[step].items():
                    tf.summary.scalar(f"held_out/{name}", value, step)
        logs.close()
        best = max(scores, key=lambda step: scores[step].get("f1", 0))
        assign(weights, read_arrays(snapshots[best]))
        steps = len(losses)
        config = dataclasses.replace(
            config,
            reading=fit_settings(reader, held_out) if fit_thresholds else settings,
            progress={"step": steps, "steps": steps, "seconds": round(seconds), "finished": True},
            scores={"held_out": scores[best]} if held_out else {},
        )
        write_run(folder, dataclasses.replace(start, config=config), model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--data", required=True, help="what the runs were packed from")
    parser.add_argument("--no-thresholds", action="store_true", help="leave them to make_preset")
    a = parser.parse_args()
    examples = load_examples(a.data)
    for job in read_jobs(a.bundle):
        finish(job, a.bundle, a.results, examples, not a.no_thresholds)
        print(job.out, run_folder.read_config(Path(job.out)).scores)


if __name__ == "__main__":
    main()
