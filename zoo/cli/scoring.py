"""`predict` and `evaluate`."""

import argparse
import hashlib
import itertools
import json
import logging
import sys
from collections.abc import Iterator, Sequence

from incqa_keras import Answer, __version__, run_folder
from incqa_keras.data.articles import as_articles
from incqa_keras.data.examples import Example, sample
from incqa_keras.data.loading import Summary, read_examples
from incqa_keras.data.predictions import read_predictions, write_predictions
from incqa_keras.evaluation.metric import official_scores
from incqa_keras.options import check_number
from zoo import factory, registry
from zoo.cli.display import one_line
from zoo.cli.reading_options import checked_options, reader_and_options

REPORT_THRESHOLDS = (0.0, 0.5, 0.8, 0.95, 0.99)

_log = logging.getLogger("incqa_keras")


def predict(arguments: argparse.Namespace) -> None:
    """Answer every question of a data file. The same command resumes."""
    data, out = arguments.data, arguments.out
    if out.exists() and data.exists() and out.samefile(data):
        raise ValueError(f"--out would overwrite the data, {data}.")
    folder = factory.locate(arguments.model or registry.DEFAULT_READER)
    reader_id = hashlib.sha256(json.dumps([__version__, checked_options(arguments)]).encode())
    for name in (run_folder.CONFIG, run_folder.WEIGHTS):
        reader_id.update((folder / name).read_bytes())

    def answer(examples: Iterator[Example]) -> Iterator[Answer]:
        from tqdm import tqdm

        reader, options = reader_and_options(arguments)
        asked, named = itertools.tee(examples)
        answers = reader.answer_many(
            ((e.question, "" if e.fault else e.context) for e in asked), **options
        )
        for found, example in tqdm(zip(answers, named, strict=True), unit="question", disable=None):
            error = example.fault or found.error
            if error:
                tqdm.write(one_line(f"Question {example.id!r}: {error}"), sys.stderr)
            elif example.repair:
                tqdm.write(one_line(f"Question {example.id!r}: {example.repair}"), sys.stderr)
            yield Answer(error=error) if error else found

    examples = read_examples(data, arguments.split, labelled=False)
    count, resumed = write_predictions(out, examples, answer, reader_id.hexdigest())
    earlier = f", {resumed:,} of them from an interrupted run" * bool(resumed)
    print(f"Wrote {count:,} answers to {out}{earlier}.", file=sys.stderr)


def evaluate(arguments: argparse.Namespace) -> None:
    """Give SQuAD's official scores for a model or a file of predictions."""
    if arguments.model and arguments.predictions:
        raise ValueError("Give --model or --predictions, not both.")
    if arguments.report and arguments.report.is_file():
        raise ValueError(f"--report takes a folder, and {arguments.report} is a file.")
    examples = _labelled(arguments)
    examples = as_articles(examples) if arguments.articles else examples
    if arguments.sample is not None:
        check_number("--sample", arguments.sample, 1, whole=True)
        examples = sample(examples, arguments.sample)
    score = _score_file if arguments.predictions else _score_reader
    scores, answers, trade_off = score(examples, arguments)
    print(
        json.dumps({**scores, "questions": len(examples)})
        if arguments.json
        else _table(scores, len(examples))
    )
    if arguments.report:
        from incqa_keras.evaluation.report import write_report

        who = arguments.predictions or arguments.model or registry.DEFAULT_READER
        page = write_report(
            arguments.report, f"{who} on {arguments.data.name}", examples, answers, trade_off
        )
        print(f"Wrote {page}.", file=sys.stderr)


_Scored = tuple[dict[str, float], list[Answer], dict[str, Sequence[Answer]]]


def _labelled(arguments: argparse.Namespace) -> list[Example]:
    """Scoring needs only the answers' texts, so only a question without any is left out."""
    examples = list(read_examples(arguments.data, arguments.split))
    labelled = [example for example in examples if example.labelled]
    left_out = Summary.of(example for example in examples if not example.labelled)
    if not labelled:
        raise ValueError(f"No question has an answer to score against: {left_out.listing()}.")
    if left_out.rejected:
        _log.warning("Left out %d without answers: %s.", len(left_out.rejected), left_out.listing())
    if flawed := sum(bool(example.fault or example.repair) for example in labelled):
        _log.warning("%d questions are flawed but scored. incqa check lists them.", flawed)
    return labelled


def _score_reader(examples: Sequence[Example], arguments: argparse.Namespace) -> _Scored:
    reader, given = reader_and_options(arguments)
    from incqa_keras.evaluation import scoring
    from incqa_keras.evaluation.readings import Readings

    options = scoring.options_for(examples, given)
    answers = list(scoring.answer_examples(reader, examples, **options))
    scores = scoring.score_answers(reader, examples, answers, options.get("min_score") == 0)
    trade_off: dict[str, Sequence[Answer]] = {}
    if arguments.report:
        if "stop_confidence" in reader.model.output:
            readings = Readings(reader, examples, arguments.in_order)
            trade_off = {
                f"{threshold:g}": readings.at(threshold) for threshold in REPORT_THRESHOLDS
            }
        trade_off["all"] = list(
            scoring.answer_examples(reader, examples, min_score=0, read_all=True)
        )
    return scores, answers, trade_off


def _score_file(examples: Sequence[Example], arguments: argparse.Namespace) -> _Scored:
    path = arguments.predictions
    given = read_predictions(path)
    missing = sum(example.id not in given for example in examples)
    if missing == len(examples):
        raise ValueError(f"{path} has none of the data's ids, such as {examples[0].id!r}.")
    if missing:
        print(f"{path} lacks {missing:,} of the questions. They score 0.", file=sys.stderr)
    answers = [given.get(example.id, Answer(error="no prediction")) for example in examples]
    return official_scores(examples, [None if a.error else a.text for a in answers]), answers, {}


def _table(scores: dict[str, float], questions: int) -> str:
    lines = [f"Questions    {questions:,}"]
    for key, form in {
        "exact_match": "Exact match  {:.2f}",
        "f1": "F1           {:.2f}",
        "tokens_read": "Tokens read  {:.1f}%",
        "abstained": "Abstained    {:.1f}%",
        "calibration_error": "Calibration  {:.3f} (expected error of the scores)",
        "failed": "Failed       {:,} (scored 0; incqa predict gives each cause)",
    }.items():
        if scores.get(key) or key in ("exact_match", "f1"):
            lines.append(form.format(scores[key]))
    return "\n".join(lines)
