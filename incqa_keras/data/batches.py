"""The `tf.data` pipeline: tokenized once, bucketed by length, in a seeded order."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from incqa_keras.data.examples import Example
from incqa_keras.text import Tokenizer, Tokens

BUCKET_WIDTH = 8  # tokens


class Batches:
    """Labelled examples as `(inputs, labels, sample_weight)` batches for a `SpanModel`.

    Each distinct passage is tokenized once and cached in memory. The order of batches
    depends on the seed alone, so a run can resume at any step.

    Args:
        examples: What to train on.
        tokenizer: The model's tokenizer.
        batch_size: Rows per batch, over all replicas. An epoch's last batch may be smaller.
        negatives: The share of questions that each epoch also pairs with another passage
            of their document, as a question without an answer.
        seed: Fixes the order and the negatives.

    Example:
        model.fit(Batches(read_squad("train.json"), zoo.tokenizer()).dataset())
    """

    def __init__(
        self,
        examples: Sequence[Example],
        tokenizer: Tokenizer,
        batch_size: int = 32,
        negatives: float = 0.0,
        seed: int = 0,
    ) -> None:
        if not examples:
            raise ValueError("There are no examples to train on.")
        self.examples = examples
        self.batch_size = batch_size
        self.seed = seed
        index: dict[str, int] = {}
        self._passage = np.array([index.setdefault(e.context, len(index)) for e in examples])
        self._texts = list(index)
        passages = tokenizer.tokenize_all(self._texts)
        self._passage_ids = passages.ids
        self._question_ids = tokenizer.tokenize_all([e.question for e in examples]).ids
        self._lengths = passages.ids.row_lengths().numpy()
        self._spans = self._find_spans(passages)

        documents: dict[str, dict[int, None]] = {}
        for example, passage in zip(examples, self._passage, strict=True):
            documents.setdefault(example.document, {})[passage] = None
        self._documents = {name: list(members) for name, members in documents.items()}
        self._negatives = round(negatives * len(examples))

    def dataset(self, epochs: float = 1, skip: int = 0) -> tf.data.Dataset:
        """The batches of `epochs` passes, less the first `skip`. Its `len` is known."""
        plan = []
        for epoch in range(math.ceil(epochs)):
            batches = list(self._plan_epoch(np.random.default_rng([self.seed, epoch])))
            plan += batches[: math.ceil(min(epochs - epoch, 1) * len(batches))]
        rows = tf.RaggedTensor.from_row_lengths(np.concatenate(plan), [len(b) for b in plan])
        steps = tf.data.Dataset.range(skip, len(plan))
        # There is nothing to tune, and an epoch's end can wait a minute for the tuner's thread.
        options = tf.data.Options()
        options.autotune.enabled = False
        return steps.map(lambda step: self._load(rows[step])).prefetch(4).with_options(options)

    def _find_spans(self, passages: Tokens) -> np.ndarray:
        """The first and last token that overlap each answer; -1 twice where there is none."""
        starts, ends = passages.starts.values.numpy(), passages.ends.values.numpy()
        limits = passages.ids.row_splits.numpy()
        spans = np.full((len(self.examples), 2), -1, np.int32)
        for span, example, passage in zip(spans, self.examples, self._passage, strict=True):
            if example.answers:
                tokens = slice(limits[passage], limits[passage + 1])
                end = example.start + len(example.answers[0])
                span[0] = ends[tokens].searchsorted(example.start, "right")
                span[1] = starts[tokens].searchsorted(end) - 1
                if span[0] > span[1] or example.context[example.start : end] != example.answers[0]:
                    raise ValueError(f"Question {example.id}: its answer is not in its passage.")
        return spans

    def _plan_epoch(self, random: np.random.Generator) -> Iterator[np.ndarray]:
        """Batches of `(question, passage, start, end)` rows."""
        rows = np.column_stack([np.arange(len(self._passage)), self._passage, self._spans])
        rows = np.concatenate([rows, self._draw_negatives(random)]).astype(np.int32)
        rows = random.permutation(rows)
        buckets = (self._lengths[rows[:, 1]] - 1) // BUCKET_WIDTH
        rows = rows[np.argsort(buckets, kind="stable")]
        full = len(rows) // self.batch_size
        # The short batch comes last: Keras needs a first batch that replicas share evenly.
        for batch in [*random.permutation(full), full]:
            if batch * self.batch_size < len(rows):
                yield rows[batch * self.batch_size :][: self.batch_size]

    def _draw_negatives(self, random: np.random.Generator) -> np.ndarray:
        rows = []
        for question in random.permutation(len(self.examples))[: self._negatives]:
            example = self.examples[question]
            candidates = self._documents[example.document]
            passage = candidates[random.integers(len(candidates))]
            text = self._texts[passage]
            if example.answers and not any(answer in text for answer in example.answers):
                rows.append((question, passage, -1, -1))
        return np.array(rows, np.int32).reshape(-1, 4)

    def _load(self, rows: tf.Tensor) -> tuple[dict[str, Any], dict[str, Any], tf.Tensor]:
        inputs = {
            "question_ids": _padded(self._question_ids, rows[:, 0]),
            "context_ids": _padded(self._passage_ids, rows[:, 1]),
        }
        size = tf.shape(rows)[0]
        weights = tf.fill([size], 1 / tf.cast(size, tf.float32))
        return inputs, {"start": rows[:, 2], "end": rows[:, 3]}, weights


def _padded(ids: tf.RaggedTensor, rows: tf.Tensor) -> tf.Tensor:
    dense = tf.gather(ids, rows).to_tensor()
    return tf.pad(dense, [[0, 0], [0, tf.maximum(1 - tf.shape(dense)[1], 0)]])  # RNNs need a step
