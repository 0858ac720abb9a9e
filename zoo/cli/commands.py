"""`predict`, `evaluate`, `train`, `export` and `models`."""

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import zoo
from incqa_keras import Answer, run_folder
from incqa_keras.data.articles import as_articles
from incqa_keras.data.examples import Example, sample
from incqa_keras.data.predictions import read_predictions, write_predictions
from incqa_keras.data.squad import read_squad
from incqa_keras.evaluation.metric import official_scores
from incqa_keras.options import check_number
from zoo import factory, registry
from zoo.cli.reading_options import reader_and_options


def predict(arguments: argparse.Namespace) -> None:
    """Answer every question of a data file."""
    examples = read_squad(arguments.data, labelled=False)
    if arguments.out.exists() and arguments.out.samefile(arguments.data):
        raise ValueError(f"--out would overwrite the data, {arguments.data}.")

    def answers() -> Iterator[tuple[str, Answer]]:
        reader, options = reader_and_options(arguments)
        from incqa_keras.evaluation.scoring import answer_examples

        for e, answer in zip(examples, answer_examples(reader, examples, **options), strict=True):
            if answer.error:
                print(f"Question {e.id}: {answer.error}", file=sys.stderr)
            yield e.id, answer

    write_predictions(arguments.out, answers())
    print(f"Wrote {len(examples):,} answers to {arguments.out}.", file=sys.stderr)


def evaluate(arguments: argparse.Namespace) -> None:
    """Give SQuAD's official scores for a model or a file of predictions."""
    if arguments.model and arguments.predictions:
        raise ValueError("Give --model or --predictions, not both.")
    examples = read_squad(arguments.data)
    examples = as_articles(examples) if arguments.articles else examples
    if arguments.sample is not None:
        check_number("--sample", arguments.sample, 1, whole=True)
        examples = sample(examples, arguments.sample)
    if arguments.predictions:
        scores = _score_file(examples, arguments.predictions)
    else:
        reader, options = reader_and_options(arguments)
        from incqa_keras.evaluation import scoring

        scores = scoring.evaluate(reader, examples, **options)
    if arguments.json:
        print(json.dumps({**scores, "questions": len(examples)}))
        return
    print(f"Questions    {len(examples):,}")
    print(f"Exact match  {scores['exact_match']:.2f}\nF1           {scores['f1']:.2f}")
    if "tokens_read" in scores:
        print(f"Tokens read  {scores['tokens_read']:.1f}%")
    if scores.get("abstained"):
        print(f"Abstained    {scores['abstained']:.1f}%")
    if "calibration_error" in scores:
        print(f"Calibration  {scores['calibration_error']:.3f} (expected error of the scores)")
    if scores.get("failed"):
        print(f"Failed       {scores['failed']:,} (scored 0; incqa predict gives each cause)")


def train(arguments: argparse.Namespace) -> None:
    """Train a model on all visible GPUs, or on the CPU. The same command resumes."""
    settings = dict(map(_parse_setting, arguments.set))
    if arguments.seed is not None:
        settings["seed"] = arguments.seed
    factory.check_settings(arguments.name, settings)
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # trains far faster on a CPU
    config = zoo.train(
        arguments.name,
        arguments.data,
        arguments.out,
        arguments.start_from or arguments.pretrained,
        arguments.max_minutes,
        **settings,
    )
    report = f"{arguments.out}: step {config.progress['step']} of {config.progress['steps']}"
    if scores := config.scores.get("held_out"):
        report += f", held-out exact match {scores['exact_match']:.1f}, F1 {scores['f1']:.1f}"
    print(report)


def export(arguments: argparse.Namespace) -> None:
    """Write the next version of a SavedModel for TF Serving: text in, answers out."""
    print(zoo.export(arguments.model, arguments.out))


def models(arguments: argparse.Namespace) -> None:
    """List the zoo."""
    print(f"{'Name':<26}{'Weights':<9}{'SQuAD F1':<10}Model")
    for name, entry in registry.MODELS.items():
        weights = f1 = "-"
        if name in registry.shipped():
            weights = "default" if name == registry.DEFAULT_READER else "shipped"
            f1 = f"{run_folder.read_config(registry.preset(name)).scores['squad_dev']['f1']:.1f}"
        print(f"{name:<26}{weights:<9}{f1:<10}{entry.summary}")


def _score_file(examples: Sequence[Example], path: Path) -> dict[str, float]:
    answers = read_predictions(path)
    predictions = [answers.get(example.id) for example in examples]
    missing = predictions.count(None)
    if missing == len(examples):
        raise ValueError(f"{path} has none of the data's ids, such as {examples[0].id!r}.")
    if missing:
        print(f"{path} lacks {missing:,} of the questions. They score 0.", file=sys.stderr)
    return official_scores(examples, predictions)


def _parse_setting(setting: str) -> tuple[str, object]:
    key, equals, value = setting.partition("=")
    if not equals:
        raise ValueError(f"--set takes KEY=VALUE, not {setting!r}.")
    if value.lower() in ("true", "false"):
        return key, value.lower() == "true"
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return key, number(value)
    return key, value
