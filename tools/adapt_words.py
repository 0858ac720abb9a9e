"""Train a form of DocQA further, together with a change to its word vectors.

python -m tools.adapt_words runs/first runs/adapted --data train-v1.1.json --set epochs=1

Training the table itself would leave behind every word that the data lacks. So a small network
learns the change from what is known of each word, and is added into the table at the end.
"""

import argparse
import dataclasses
import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from incqa_keras import backbone, run_folder
from incqa_keras.data.examples import Example, split_by_document
from incqa_keras.data.loading import load_examples
from incqa_keras.layers.slicing import Shape, Tensor
from incqa_keras.models import DocQA, SpanModel
from incqa_keras.run_folder import WORD_TABLE
from incqa_keras.text import Tokenizer
from incqa_keras.text.breaks import SENTENCE
from incqa_keras.training import fit
from incqa_keras.training.workers import Workers, default_strategy
from incqa_keras.weights import assign
from zoo import factory
from zoo.cli.training import parse_settings
from zoo.parts import read_folder

UNFOLDED = "unfolded"  # the folder inside the result that training writes to
HIDDEN = 256
COMMON = 2000  # word pieces, which also get a change of their own
TRAIT_WEIGHT = 6.0  # lets four traits be heard among hundreds of components
SHARED_PACE, OWN_PACE = 0.5, 2.0  # multiples of the learning rate, in effect


def describe(
    vectors: np.ndarray, tokenizer: Tokenizer, examples: Sequence[Example]
) -> tuple[np.ndarray, np.ndarray]:
    """Each word piece's features, and its rank by the number of documents that have it."""
    size, pieces = len(vectors), tokenizer.vocabulary
    passages = {e.context: e.document for e in examples}
    texts = {**{e.question: e.document for e in examples}, **passages}
    tokens = tokenizer.tokenize_all(list(texts))
    ids, row = tokens.ids.values.numpy(), tokens.ids.value_rowids().numpy()
    _, document = np.unique(list(texts.values()), return_inverse=True)
    documents = np.bincount(np.unique(document[row] * size + ids) % size, minlength=size)

    starts = zip(texts, tokens.starts.to_list(), strict=True)
    upper = np.array([text[start].isupper() for text, own in starts for start in own])
    telling = np.array([text in passages for text in texts])[row]
    telling &= (tokens.breaks.values.numpy() < SENTENCE) & (tokens.starts.values.numpy() > 0)
    capitals, seen = (np.bincount(ids, counted, size) for counted in (upper & telling, telling))
    traits = np.c_[
        (capitals + 0.3) / (seen + 1),
        np.log1p(documents) / 6,
        [piece.startswith("##") for piece in pieces],
        [piece.lstrip("#").isdigit() for piece in pieces],
    ]
    vectors, traits = vectors - vectors.mean(0), traits - traits.mean(0)
    features = np.c_[vectors / vectors.std(), TRAIT_WEIGHT * traits]
    return features.astype(np.float32), np.argsort(np.argsort(-documents, kind="stable"))


class WordChange(keras.layers.Layer):
    """What to add to each word's vector. It starts at zero."""

    def __init__(self, features: np.ndarray, ranks: np.ndarray, width: int) -> None:
        super().__init__(name="change")
        self.features, self.ranks = tf.constant(features), tf.constant(np.minimum(ranks, COMMON))
        self.hidden = self.add_weight((features.shape[1], HIDDEN), "glorot_normal", name="hidden")
        self.bias = self.add_weight((HIDDEN,), "zeros", name="bias")
        self.shared = self.add_weight((HIDDEN, width), "zeros", name="shared")
        self.own = self.add_weight((COMMON, width), "zeros", name="own")

    def call(self, ids: Tensor) -> Tensor:
        words, word = tf.unique(tf.reshape(ids, [-1]))
        hidden = tf.nn.relu(tf.gather(self.features, words) @ self.hidden + self.bias)
        own = tf.gather(tf.pad(OWN_PACE * self.own, [[0, 1], [0, 0]]), tf.gather(self.ranks, words))
        return tf.gather(SHARED_PACE * hidden @ self.shared + own, tf.reshape(word, tf.shape(ids)))

    def compute_output_shape(self, ids_shape: Shape) -> Shape:
        return (*ids_shape, self.own.shape[1])


class Adapting(DocQA):
    def __init__(self, change: WordChange, **options: Any) -> None:
        self.change = change
        super().__init__(**options)

    def _vectors(self, ids: Tensor, characters: Tensor) -> Tensor:
        return self.words(ids) + self.change(ids)


def fold(run: Path, change: WordChange, out: Path) -> None:
    """Write the run to `out` with its change added into the table, as a run like any other."""
    parts = read_folder(run)
    weights = dict(parts.weights)
    assign(change.weights, {w.path: weights.pop(w.path) for w in change.weights})
    weights[WORD_TABLE] = weights[WORD_TABLE] + change(tf.range(len(parts.vocabulary))).numpy()
    dataclasses.replace(parts, weights=weights).write(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", type=Path, help="a run folder")
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", required=True)
    parser.add_argument("--set", action="append", default=[], help="as for `incqa train`")
    parser.add_argument(
        "--encoder",
        default="sentence-transformers/all-MiniLM-L6-v2",
        help="the one whose word table the run's was cut from",
    )
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("incqa_keras").setLevel(logging.INFO)
    if (arguments.out / run_folder.CONFIG).exists():
        parser.error(f"{arguments.out} already holds a run")
    name, settings = run_folder.read_config(arguments.start).model, parse_settings(arguments.set)
    start, recipe = factory.prepare(name, arguments.start, settings)
    options = start.config.options
    if options.get("characters", True):
        parser.error(f"{arguments.start} must hold a form of DocQA without characters")
    strategy, examples = default_strategy(), load_examples(arguments.data)
    recipe = start.keeping_held_out(recipe, examples, settings)
    vocabulary, _, encoder = backbone.transformer(arguments.encoder)
    if vocabulary != start.vocabulary:
        parser.error(f"{arguments.encoder} has another vocabulary than {arguments.start}")
    tokenizer, (training, _) = start.tokenizer(), split_by_document(examples, recipe.held_out)
    described = describe(encoder[WORD_TABLE], tokenizer, training)
    change = partial(WordChange, *described, options["word_width"])

    def build() -> SpanModel:
        return start.model(partial(Adapting, change()))

    unfolded = arguments.out / UNFOLDED
    fit.train(build, tokenizer, examples, unfolded, start.config, recipe, strategy=strategy)
    if Workers(strategy).chief:
        fold(unfolded, change(), arguments.out)


if __name__ == "__main__":
    main()
