"""What a model with a stop head would answer after each slice, and where rules would stop it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from incqa_keras.data.examples import Example
from incqa_keras.evaluation.metric import f1
from incqa_keras.layers import DPSpanDecoder
from incqa_keras.reading import Reader

ROWS = 128
THRESHOLDS = np.arange(1, 301) / 100  # a sum of chances can pass 1


class Trace(NamedTuple):
    """One question. Each list has an entry for each slice."""

    chances: list[float]  # the stop head's
    read: list[int]  # tokens so far
    overlaps: list[float]  # the F1 of the best answer so far
    answer_end: int  # the tokens up to the end of the first reference


def trace(reader: Reader, examples: Sequence[Example]) -> list[Trace]:
    """A trace for each example, the shortest passage first."""
    model, tokenizer, settings = reader.model, reader.tokenizer, reader.settings
    signature = {name: tf.TensorSpec([None, None], tf.int32) for name in model.input}
    run = tf.function(lambda inputs: model(inputs), [signature], autograph=False)
    decoder = DPSpanDecoder(settings.max_span, 1, settings.length_penalty)
    examples = sorted(examples, key=lambda example: len(example.context))
    traces = []
    for first in range(0, len(examples), ROWS):
        part = examples[first : first + ROWS]
        ids, starts, ends, breaks = (c.to_tensor() for c in tokenizer([e.context for e in part]))
        begins = breaks > 0
        questions = tokenizer([example.question for example in part]).ids.to_tensor()
        outputs = run({"question_ids": questions, "context_ids": ids})
        finishes = tf.pad(begins | (ids == 0), [[0, 0], [0, 1]], constant_values=True)[:, 1:]
        columns = (outputs["start_logits"], outputs["end_logits"], begins, finishes, starts, ends)
        size, best, spans = model.options.slice_size, None, []
        for begin in range(0, ids.shape[1], size):
            *inputs, start, end = (column[:, begin : begin + size] for column in columns)
            best = decoder(*inputs, state=best, offsets=(start, end))
            spans.append(np.hstack([best["starts"], best["ends"]]))
        chances, lengths = tf.sigmoid(outputs["stop_logits"]).numpy(), np.count_nonzero(ids, 1)
        for row, (e, length, own) in enumerate(zip(part, lengths, starts.numpy(), strict=True)):
            read = np.minimum(np.arange(size, length + size, size), length).tolist()
            overlaps = [f1(e.context[slice(*span[row])], e.answers) for span in spans[: len(read)]]
            answer_end = int(own[:length].searchsorted(e.start + len(e.answers[0])))
            traces.append(Trace(chances[row, : len(read)].tolist(), read, overlaps, answer_end))
    return traces


def learned(traces: Sequence[Trace], cumulative: bool, threshold: float) -> list[int]:
    """For each trace, the number of slices that its stop head would read."""
    sums = ((np.cumsum(t.chances) if cumulative else np.array(t.chances)) for t in traces)
    stops = (chances >= threshold for chances in sums)
    return [int(stop.argmax()) + 1 if stop.any() else len(stop) for stop in stops]


def lowest_threshold(
    traces: Sequence[Trace], cumulative: bool, kept: float, grid: np.ndarray = THRESHOLDS
) -> float:
    """The lowest on `grid` at which `learned` keeps that share of the F1 of reading everything."""
    enough = kept * outcome(traces, fixed(traces))[1].sum()
    totals = ((t, outcome(traces, learned(traces, cumulative, t))[1].sum()) for t in grid)
    return next((float(threshold) for threshold, total in totals if total >= enough), np.inf)


def oracle(traces: Sequence[Trace]) -> list[int]:
    """The fewest slices after which the answer is as good as it ever gets."""
    return [int(np.argmax(t.overlaps)) + 1 for t in traces]


def fixed(traces: Sequence[Trace], slices: float = np.inf) -> list[int]:
    return [int(min(slices, len(t.read))) for t in traces]


def outcome(traces: Sequence[Trace], slices: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Each question's tokens read and F1, after its number of `slices`."""
    rows = [(t.read[n - 1], t.overlaps[n - 1]) for t, n in zip(traces, slices, strict=True)]
    read, overlaps = np.transpose(rows)
    return read, overlaps
