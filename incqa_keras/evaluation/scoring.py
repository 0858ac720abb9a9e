"""Scores a reader on labelled examples."""

from collections.abc import Iterator, Sequence
from typing import Unpack

import numpy as np
from tqdm import tqdm

from incqa_keras.answer import Answer
from incqa_keras.data.examples import Example
from incqa_keras.evaluation.calibration import RIGHT, calibration_error
from incqa_keras.evaluation.metric import f1, official_scores
from incqa_keras.questions import Options
from incqa_keras.reading import Reader


def answer_examples(
    reader: Reader, examples: Sequence[Example], **options: Unpack[Options]
) -> Iterator[Answer]:
    """Each example's answer, in order, with a progress bar on a terminal."""
    answers = reader.answer_many(((e.question, e.context) for e in examples), **options)
    return iter(tqdm(answers, total=len(examples), unit="question", leave=False, disable=None))


def evaluate(
    reader: Reader, examples: Sequence[Example], **options: Unpack[Options]
) -> dict[str, float]:
    """`score_answers` for the reader's answers, with `options_for` these examples."""
    options = options_for(examples, options)
    answers = list(answer_examples(reader, examples, **options))
    return score_answers(reader, examples, answers, forced=options.get("min_score") == 0)


def options_for(examples: Sequence[Example], options: Options) -> Options:
    """When every example has an answer the reader must give one, unless `min_score` is set."""
    if options.get("min_score") is None and all(example.answers for example in examples):
        return {**options, "min_score": 0}
    return options


def score_answers(
    reader: Reader, examples: Sequence[Example], answers: Sequence[Answer], forced: bool
) -> dict[str, float]:
    """`exact_match`, `f1`, `tokens_read` and `abstained`, from 0 to 100, and how many `failed`.

    `tokens_read` is pooled over all passages, and reckoned from the characters read.
    `forced` answers also get their `calibration_error`.
    """
    read = [(e.context, a) for e, a in zip(examples, answers, strict=True) if not a.error]
    contexts = list(dict.fromkeys(context for context, _ in read))
    starts = dict(
        zip(contexts, reader.tokenizer.tokenize_all(contexts).starts.numpy(), strict=True)
    )
    tokens = sum(int(starts[text].searchsorted(answer.characters_read)) for text, answer in read)
    scores = {
        **official_scores(examples, [None if a.error else a.text for a in answers]),
        "tokens_read": 100 * tokens / max(1, sum(len(starts[text]) for text, _ in read)),
        "abstained": 100 * sum(not answer.text for _, answer in read) / len(examples),
        "failed": len(examples) - len(read),
    }
    if forced:
        overlaps = np.array([f1(a.text, e.answers) for a, e in zip(answers, examples, strict=True)])
        chances = np.array([answer.score for answer in answers])
        scores["calibration_error"] = calibration_error(chances, overlaps >= RIGHT)
    return scores
