"""One weight update, the same on any number of replicas."""

import contextlib
from typing import Any

import keras
import tensorflow as tf

from incqa_keras.models import SpanModel
from incqa_keras.training.cpu_recurrence import cpu_loops

FLOAT16_LOSS_SCALE = 128.0  # keeps small gradients from rounding to zero


def make_train_step(
    model: SpanModel,
    optimizer: keras.Optimizer,
    strategy: tf.distribute.Strategy,
    clip_norm: float,
    element_spec: Any,
) -> tf.types.experimental.PolymorphicFunction:
    """A graph that updates the weights on one distributed batch and returns its mean loss."""
    scale = FLOAT16_LOSS_SCALE if model.compute_dtype == "float16" else 1.0
    plain_cpu = model.compute_dtype == "float32" and not tf.config.get_visible_devices("GPU")

    def on_replica(inputs: Any, labels: Any, weights: tf.Tensor) -> tf.Tensor:
        # cuDNN refuses an empty batch, which a replica gets when rows run short.
        filler = tf.maximum(1 - tf.shape(weights)[0], 0)
        inputs, labels, weights = tf.nest.map_structure(
            lambda part: _add_rows(part, filler), (inputs, labels, weights)
        )
        with tf.GradientTape() as tape:
            loss = model.compute_loss(inputs, labels, model(inputs, training=True), weights)
        gradients = tape.gradient(loss, model.trainable_variables, tf.constant(scale))
        # Clip the whole batch's gradient. The optimizer then sums over replicas again.
        gradients = tf.distribute.get_replica_context().all_reduce("SUM", gradients)
        gradients, norm = tf.clip_by_global_norm(gradients, scale * clip_norm)
        if scale != 1:  # a batch that overflows is left out
            gradients = [tf.where(tf.math.is_finite(norm), part, 0.0) for part in gradients]
        shares = [gradient / (scale * strategy.num_replicas_in_sync) for gradient in gradients]
        optimizer.apply(shares, model.trainable_variables)
        return loss

    @tf.function(input_signature=[element_spec], autograph=False)
    def train_step(batch: Any) -> tf.Tensor:
        with cpu_loops(model) if plain_cpu else contextlib.nullcontext():
            return strategy.reduce("SUM", strategy.run(on_replica, args=batch), axis=None)

    return train_step


def _add_rows(part: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    tokens = [[0, tf.maximum(1 - tf.shape(part)[1], 0)]] if part.shape.rank > 1 else []
    return tf.pad(part, [[0, rows], *tokens, *[[0, 0]] * (part.shape.rank - 2)])
