"""What every way of going through slices shares: the best spans so far, and their scores."""

from typing import Any

import tensorflow as tf

from incqa_keras.layers import DPSpanDecoder
from incqa_keras.layers.slicing import MASKED
from incqa_keras.models import SpanModel
from incqa_keras.options import ReadingSettings
from incqa_keras.reading.window import Window
from incqa_keras.text.breaks import SENTENCE
from incqa_keras.text.tokenizer import Tokens

Tensors = dict[str, Any]

_SHORT_TEXT, _LONG_TEXT = 1_000, 32_000  # characters; outside these, length changes no score


class Strategy:
    """Takes the reading loop through the slices of a window.

    It works on `progress`, a batch-first nest of everything that a slice can change.

    Attributes:
        tokens_to_keep: How many tokens before `position` a later slice may need, or `None`
            for all of them.
    """

    tokens_to_keep: int | None

    def __init__(self, model: SpanModel, settings: ReadingSettings) -> None:
        self.model = model
        self.decoder = DPSpanDecoder(settings.max_span, 1, settings.length_penalty, model.decoding)
        adds_logits = model.decoding == "log_probability"
        self._toll = adds_logits * settings.sentence_cost * settings.length_penalty

    def no_progress(self, batch: tf.Tensor, top_k: tf.Tensor) -> Tensors:
        return {
            "spans": self.decoder.initial_state(batch, top_k),
            # The logs of the start and end softmaxes' denominators.
            "mass": tf.fill([batch, 2], 0.0 if self.model.no_answer else MASKED),
            "position": tf.zeros([batch], tf.int32),  # tokens of the window that are dealt with
            "length": tf.zeros([batch], tf.int64),  # characters that are read or passed over
            "characters_read": tf.zeros([batch], tf.int64),
            "confident": tf.zeros([batch], tf.bool),
        }

    def index(self, tokens: Tokens) -> tf.Tensor:
        """A table of what reading one whole text needs to know, whatever the question."""
        return tf.zeros([0, 0], tf.int32)

    def read(
        self,
        asked: list[tf.Tensor],
        window: Window,
        live: tf.Tensor,
        options: Tensors,
        progress: Tensors,
    ) -> Tensors:
        """The progress after the finished slices of the `live` rows.

        `asked` holds the arguments of the model's `encode_question`.
        """
        raise NotImplementedError

    def tokens_missing(self, window: Window, progress: Tensors) -> tf.Tensor:
        """How many more settled tokens each row's next slice needs."""
        raise NotImplementedError

    def _with_slice(
        self, progress: Tensors, start: tf.Tensor, end: tf.Tensor, tokens: Tensors
    ) -> Tensors:
        """`progress` with the spans of one more slice's start and end logits."""
        # The network cannot see a blank line, so it would run on from a heading or a list.
        # A span's score is lowered by how much the toll grows from its first token to its last.
        toll = self._toll * tf.cumsum(tf.cast(tokens["breaks"] >= SENTENCE, tf.float32), axis=1)
        spans = self.decoder(
            start + toll,
            end - toll,
            tokens["begins_word"],
            tokens["ends_word"],
            state=progress["spans"],
            offsets=(tokens["starts"], tokens["ends"]),
        )
        spans["open_logits"] -= toll[:, -1:]  # the next slice's toll starts from nothing
        mass = tf.concat([progress["mass"][..., None], tf.stack([start, end], axis=1)], axis=2)
        return {**progress, "spans": spans, "mass": tf.reduce_logsumexp(mass, axis=2)}


def is_sure(confidence: tf.Tensor, progress: Tensors, options: Tensors) -> tf.Tensor:
    """Whether the stop head's `confidence` suffices, and there is an answer to give."""
    score = scores(progress, options)[:, 0]
    sure = (confidence >= options["stop_threshold"]) & (options["read_all"] == 0)
    return sure & (score >= options["min_score"]) & (score > 0)


def scores(progress: Tensors, options: Tensors) -> tf.Tensor:
    """Each ranked span's probability among all that was read, calibrated; 0 for no span."""
    log_chance = progress["spans"]["scores"] - tf.reduce_sum(progress["mass"], 1, keepdims=True)
    # In float32 the last digit would depend on how many spans are ranked together.
    slope, shift, per_length, per_chance = (
        tf.cast(options[f"score_{name}"][:, None], tf.float64)
        for name in ("slope", "shift", "length", "chance")
    )
    log_chance = tf.minimum(tf.cast(log_chance, tf.float64), -1e-4)  # nearer 0 it is rounding noise
    log_odds = log_chance - tf.math.log(-tf.math.expm1(log_chance))
    shift += per_length * length_measure(progress["length"])[:, None]
    shift += per_chance * tf.exp(log_chance)
    return tf.cast(tf.sigmoid(slope * log_odds + shift), tf.float32)


def length_measure(characters: Any) -> tf.Tensor:
    """What `score_length` multiplies. A longer text holds more that can mislead."""
    characters = tf.clip_by_value(tf.cast(characters, tf.float64), _SHORT_TEXT, _LONG_TEXT)
    return tf.math.log(characters / _SHORT_TEXT)


def of_rows(nest: Any, rows: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda part: tf.gather(part, rows), nest)


def with_rows(nest: Any, rows: tf.Tensor, values: Any) -> Any:
    """`nest` with `values` in place of those `rows`."""

    def put(whole: tf.Tensor, part: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.tensor_scatter_nd_update(whole, rows[:, None], part), whole.shape)

    return tf.nest.map_structure(put, nest, values)
