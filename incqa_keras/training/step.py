"""One weight update, the same on any number of replicas."""

import functools
from typing import Any

import keras
import tensorflow as tf

from incqa_keras.models import SpanModel
from incqa_keras.options import Recipe

WARM_UP = 0.02  # of all steps


@functools.cache  # two mirrored strategies in one process collide in their all-reduces
def default_strategy() -> tf.distribute.Strategy:
    """A `MirroredStrategy` over all visible GPUs, or over the CPU when there is none."""
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return tf.distribute.MirroredStrategy([device.name for device in devices])


def make_optimizer(model: SpanModel, recipe: Recipe, steps: int) -> keras.Optimizer:
    """Adam, built, with a short warm-up and then a linear decay to zero."""
    optimizer = keras.optimizers.Adam(_Triangle(recipe.learning_rate, steps))
    optimizer.build(model.trainable_variables)
    return optimizer


def make_train_step(
    model: SpanModel,
    optimizer: keras.Optimizer,
    strategy: tf.distribute.Strategy,
    clip_norm: float,
    element_spec: Any,
) -> tf.types.experimental.PolymorphicFunction:
    """A graph that updates the weights on one distributed batch and returns its mean loss."""

    def on_replica(inputs: Any, labels: Any, weights: tf.Tensor) -> tf.Tensor:
        # cuDNN refuses an empty batch, which a replica gets when rows run short.
        filler = tf.maximum(1 - tf.shape(weights)[0], 0)
        inputs = tf.nest.map_structure(lambda ids: _add_rows(ids, filler), inputs)
        labels = tf.nest.map_structure(lambda label: tf.pad(label, [[0, filler]]), labels)
        weights = tf.pad(weights, [[0, filler]])
        with tf.GradientTape() as tape:
            loss = model.compute_loss(inputs, labels, model(inputs, training=True), weights)
        gradients = tape.gradient(loss, model.trainable_variables)
        # Clip the whole batch's gradient. The optimizer then sums over replicas again.
        gradients = tf.distribute.get_replica_context().all_reduce("SUM", gradients)
        gradients, _ = tf.clip_by_global_norm(gradients, clip_norm)
        shares = [gradient / strategy.num_replicas_in_sync for gradient in gradients]
        optimizer.apply(shares, model.trainable_variables)
        return loss

    @tf.function(input_signature=[element_spec], autograph=False)
    def train_step(batch: Any) -> tf.Tensor:
        return strategy.reduce("SUM", strategy.run(on_replica, args=batch), axis=None)

    return train_step


def _add_rows(ids: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    return tf.pad(ids, [[0, rows], [0, tf.maximum(1 - tf.shape(ids)[1], 0)]])


class _Triangle(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, peak: float, steps: int) -> None:
        self.peak, self.warm_up, self.steps = peak, max(1.0, WARM_UP * steps), steps

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        step = tf.cast(step, tf.float32)
        return self.peak * tf.minimum((step + 1) / self.warm_up, 1 - step / self.steps)
