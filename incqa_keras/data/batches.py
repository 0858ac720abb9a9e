"""The `tf.data` pipeline: tokenized once, bucketed by length, in a seeded order."""

import itertools
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from incqa_keras.data import articles
from incqa_keras.data.examples import Example
from incqa_keras.data.rows import Rows
from incqa_keras.data.teacher import read_teacher
from incqa_keras.models import SpanModel
from incqa_keras.options import Recipe
from incqa_keras.text import Tokenizer

BUCKET_WIDTH = 8  # tokens
CHOOSING_ROWS = ("negatives", "hard_negatives", "unpunctuated", "excerpts", "teacher")

_log = logging.getLogger(__name__)


class Batches:
    """Labelled examples as `(inputs, labels, sample_weight)` batches for a `SpanModel`.

    Each distinct passage is tokenized once and cached in memory. The order of batches
    depends on the seed alone, so a run can resume at any step.

    Args:
        examples: What to train on.
        tokenizer: The model's tokenizer.
        batch_size: Rows per batch, over all replicas. An epoch's last batch may be smaller.
        negatives, hard_negatives, unpunctuated, excerpts, teacher: As in docs/training.md.
        seed: Fixes the order and every draw.
        model: What will be trained. If its slices are independent, each row is one slice
            rather than a whole passage. Its word vectors find the hard negatives.

    Example:
        model.fit(Batches(load_examples("train.json"), zoo.tokenizer(), model=model).dataset())
    """

    def __init__(
        self,
        examples: Sequence[Example],
        tokenizer: Tokenizer,
        batch_size: int = 32,
        negatives: float = 0.0,
        seed: int = 0,
        *,
        model: SpanModel | None = None,
        hard_negatives: float = 0.0,
        unpunctuated: float = 0.0,
        excerpts: float = 0.0,
        teacher: str | Path | None = None,
    ) -> None:
        if not examples:
            raise ValueError("There are no examples to train on.")
        if hard_negatives and model is None:
            raise ValueError("hard_negatives needs the model, whose word vectors find them.")
        self.batch_size = batch_size
        self.seed = seed
        self._shares = negatives, hard_negatives, excerpts
        self._sliced = bool(model and model.independent_slices)
        stripped = np.random.default_rng(seed).random(len(examples)) < unpunctuated
        pairs = zip(examples, stripped, strict=True)
        texts = [articles.unpunctuated(e) if strip else e for e, strip in pairs]
        self.rows = Rows(texts, tokenizer, model)
        self.taught = None
        if teacher:
            places, shares = read_teacher(Path(teacher), examples)
            positions = [self.rows.positions(q, *sides) for q, sides in enumerate(places)]
            self.taught = tf.constant(np.array(positions, np.int32)), tf.constant(shares)
        self._epochs: list[list[np.ndarray]] = []

    @classmethod
    def for_recipe(
        cls, examples: Sequence[Example], tokenizer: Tokenizer, model: SpanModel, recipe: Recipe
    ) -> "Batches":
        if recipe.longest_passage or recipe.longest_question:
            examples = _short_enough(examples, tokenizer, recipe)
        names = ("batch_size", "seed", *CHOOSING_ROWS)
        return cls(examples, tokenizer, model=model, **{n: getattr(recipe, n) for n in names})

    def dataset(self, epochs: float = 1, skip: int = 0) -> tf.data.Dataset:
        """The batches of `epochs` passes, less the first `skip`. Its `len` is known."""
        for epoch in range(len(self._epochs), math.ceil(epochs)):
            self._epochs.append(list(self._plan_epoch(epoch)))
        plan = []
        for epoch, batches in enumerate(self._epochs[: math.ceil(epochs)]):
            plan += batches[: math.ceil(min(epochs - epoch, 1) * len(batches))]
        if not plan:
            raise ValueError("There is no text to train on.")
        rows = tf.RaggedTensor.from_row_lengths(np.concatenate(plan), [len(b) for b in plan])
        steps = tf.data.Dataset.range(skip, len(plan))
        # There is nothing to tune, and an epoch's end can wait a minute for the tuner's thread.
        options = tf.data.Options()
        options.autotune.enabled = False
        # Every worker makes every batch, and takes its own rows of it.
        options.experimental_distribute.auto_shard_policy = (
            tf.data.experimental.AutoShardPolicy.DATA
        )
        return steps.map(lambda step: self._load(rows[step])).prefetch(4).with_options(options)

    def draw(self, epoch: int) -> tuple[np.ndarray, np.random.Generator]:
        """That epoch's rows, as `Rows.draw` gives them, and the generator that drew them."""
        random = np.random.default_rng([self.seed, epoch])
        return self.rows.draw(random, *self._shares), random

    def _plan_epoch(self, epoch: int) -> Iterator[np.ndarray]:
        rows, random = self.draw(epoch)
        rows = random.permutation(rows)
        keys = [(rows[:, 2] - rows[:, 1] - 1) // BUCKET_WIDTH]
        if self._sliced:  # a transformer pays as much for a question's padding
            keys.insert(0, self.rows.question_ids.row_lengths().numpy()[rows[:, 0]] // 2)
        rows = rows[np.lexsort(keys)]
        full = len(rows) // self.batch_size
        # The short batch comes last: Keras needs a first batch that replicas share evenly.
        for batch in [*random.permutation(full), full]:
            if batch * self.batch_size < len(rows):
                yield rows[batch * self.batch_size :][: self.batch_size]

    def _load(self, rows: tf.Tensor) -> tuple[dict[str, Any], dict[str, Any], tf.Tensor]:
        question, begin, end, start, last = tf.unstack(rows, 5, axis=1)
        inputs = {}
        for kind, (asked, text) in self.rows.inputs.items():
            inputs[f"question_{kind}"] = _padded(tf.gather(asked, question))
            inputs[f"context_{kind}"] = _padded(tf.gather(text, tf.ragged.range(begin, end)))
        labels = {"start": start, "end": last}
        if self.taught:
            positions, shares = (tf.gather(part, question) for part in self.taught)  # [B, 2, K]
            # The teacher says where in a row the answer lies. The label alone says whether.
            inside = (positions < end[:, None, None]) & (start[:, None, None] >= 0)
            positions = tf.where(inside, positions - begin[:, None, None], -1)
            width = tf.shape(inputs["context_ids"])[1]
            targets = tf.reduce_sum(tf.one_hot(positions, width) * shares[..., None], axis=2)
            left = 1 - tf.reduce_sum(targets, axis=2, keepdims=True)
            targets += left * tf.one_hot(rows[:, 3:], width)
            labels.update(start_targets=targets[:, 0], end_targets=targets[:, 1])
        size = tf.shape(rows)[0]
        return inputs, labels, tf.fill([size], 1 / tf.cast(size, tf.float32))


def _short_enough(
    examples: Sequence[Example], tokenizer: Tokenizer, recipe: Recipe
) -> list[Example]:
    def fit(texts: list[str], most: int | None) -> np.ndarray:
        distinct = list(dict.fromkeys(texts))
        tokens = tokenizer.tokenize_all(distinct).ids.row_lengths().numpy()
        fits = dict(zip(distinct, tokens <= (most or math.inf), strict=True))
        return np.array([fits[text] for text in texts], bool)

    kept = fit([example.context for example in examples], recipe.longest_passage)
    kept &= fit([example.question for example in examples], recipe.longest_question)
    _log.info("%d questions are left out for their or their passage's length.", (~kept).sum())
    return list(itertools.compress(examples, kept))


def _padded(tokens: tf.RaggedTensor) -> tf.Tensor:
    dense = tokens.to_tensor()
    missing = tf.maximum(1 - tf.shape(dense)[1], 0)  # RNNs need a step
    return tf.pad(dense, [[0, 0], [0, missing], *[[0, 0]] * (dense.shape.rank - 2)])
