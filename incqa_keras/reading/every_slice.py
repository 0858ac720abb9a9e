"""How the recurrent models read: slices of one size, in order, none left out."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from incqa_keras.models import SpanModel
from incqa_keras.options import ReadingSettings
from incqa_keras.reading.strategy import (
    Strategy,
    Tensors,
    is_sure,
    length_measure,
    of_rows,
    with_rows,
)
from incqa_keras.reading.window import Window
from incqa_keras.text.breaks import LOOK_BACK

MAX_TOKENS_WITHOUT_FIXED_STATE = 4096
USUAL_QUESTION_TOKENS = 32


class EverySlice(Strategy):
    """Steps a model with a fixed state through each slice once.

    Any other model reads all its finished slices again whenever there is a new one.
    """

    def __init__(self, model: SpanModel, settings: ReadingSettings, xla: bool) -> None:
        super().__init__(model, settings)
        self.tokens_to_keep = max(settings.max_span, LOOK_BACK) if model.fixed_state else None
        self._size = model.slice_size or MAX_TOKENS_WITHOUT_FIXED_STATE + 1
        self._network = _compiled(model) if xla else model.step

    def no_progress(self, batch: tf.Tensor, top_k: tf.Tensor) -> Tensors:
        network = self.model.initial_state(batch) if self.model.fixed_state else {}
        return {**super().no_progress(batch, top_k), "network": network}

    def tokens_missing(self, window: Window, progress: Tensors) -> tf.Tensor:
        return self._size - (window.settled - progress["position"])

    def read(
        self,
        asked: list[tf.Tensor],
        window: Window,
        live: tf.Tensor,
        options: Tensors,
        progress: Tensors,
    ) -> Tensors:
        readable = window.settled - (window.settled - progress["position"]) % self._size
        readable = tf.where(live, tf.where(window.final, window.count, readable), 0)

        def active(progress: Tensors) -> tf.Tensor:
            return (readable > progress["position"]) & ~progress["confident"]

        def read_slices() -> Tensors:
            question = self.model.encode_question(*asked)
            spelling = [window.spelling()] if self.model.spelled else []

            def step(progress: Tensors) -> list[Tensors]:
                rows = tf.where(active(progress))[:, 0]
                inputs = of_rows((question, readable, options, progress), rows)
                return [with_rows(progress, rows, self._step(window, spelling, rows, *inputs))]

            return tf.while_loop(lambda p: tf.reduce_any(active(p)), step, [progress])[0]

        return tf.cond(tf.reduce_any(active(progress)), read_slices, lambda: progress)

    def _step(
        self,
        window: Window,
        spelling: list[tf.Tensor],
        rows: tf.Tensor,
        question: Tensors,
        readable: tf.Tensor,
        options: Tensors,
        progress: Tensors,
    ) -> Tensors:
        size = self._size
        if not self.model.fixed_state:
            size = tf.reduce_max(readable)
            progress = self.no_progress(tf.size(rows), tf.shape(progress["spans"]["scores"])[1])
        position = tf.minimum(progress["position"] + size, readable)
        tokens = window.take(rows, progress["position"], position, size)
        characters = of_rows(spelling, tokens["index"])
        outputs, network = self._network(question, tokens["ids"], progress["network"], *characters)
        updated = {
            **self._with_slice(progress, outputs["start_logits"], outputs["end_logits"], tokens),
            "network": network if self.model.fixed_state else {},
            "position": position,
            "length": tokens["ends"][:, -1],
            "characters_read": tokens["ends"][:, -1],
        }
        if "stop_confidence" in outputs:
            whole = position - progress["position"] == size  # a short slice ends the text anyway
            confidence = _discounted(outputs["stop_confidence"][:, 0], updated["length"])
            updated["confident"] = whole & is_sure(confidence, updated, options)
        return updated


def _discounted(confidence: tf.Tensor, characters: tf.Tensor) -> tf.Tensor:
    """Divides its odds by how many paragraphs' worth was read: each is a chance to stop falsely."""
    paragraphs = tf.cast(tf.exp(length_measure(characters)), tf.float32)
    return confidence / (1 + tf.nn.relu(1 - confidence) * (paragraphs - 1))  # a sum can pass 1


def _compiled(model: SpanModel) -> Callable[..., Any]:
    """`model.step` under XLA. Questions are padded to one of two lengths, each compiled once."""
    compiled = tf.function(model.step, jit_compile=True, autograph=False)

    def pad(part: tf.Tensor) -> tf.Tensor:
        tokens = tf.shape(part)[1]
        size = tf.where(tokens > USUAL_QUESTION_TOKENS, model.max_question, USUAL_QUESTION_TOKENS)
        return tf.pad(part, [[0, 0], [0, size - tokens]] + [[0, 0]] * (part.shape.rank - 2))

    return lambda question, *rest: compiled(tf.nest.map_structure(pad, question), *rest)
