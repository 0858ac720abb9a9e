"""A recipe's optimizer and learning rate, for any Keras backend."""

import keras
from keras import ops

from incqa_keras.layers.slicing import Tensor
from incqa_keras.models import SpanModel
from incqa_keras.options import Recipe

WARM_UP = 0.02  # of all steps


def make_optimizer(model: SpanModel, recipe: Recipe, steps: int) -> keras.Optimizer:
    """The recipe's optimizer, built. By default its rate warms up and then falls to zero."""
    rate = _Triangle(recipe.learning_rate, steps)
    if recipe.decay is not None:
        rate = keras.optimizers.schedules.ExponentialDecay(
            recipe.learning_rate, steps / recipe.epochs, recipe.decay, staircase=True
        )
    # A longer memory than a tenth of the run would keep the untrained weights in the average.
    momentum = max(0.0, min(recipe.average, 1 - 10 / steps))
    averaging = {"use_ema": True, "ema_momentum": momentum} if momentum else {}
    if recipe.optimizer == "adadelta":  # with TensorFlow 1's defaults, which DocQA used
        optimizer = keras.optimizers.Adadelta(rate, rho=0.95, epsilon=1e-8, **averaging)
    else:
        optimizer = keras.optimizers.Adam(rate, **averaging)
    optimizer.build(model.trainable_variables)
    return optimizer


class _Triangle(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, peak: float, steps: int) -> None:
        self.peak, self.warm_up, self.steps = peak, max(1.0, WARM_UP * steps), steps

    def __call__(self, step: Tensor) -> Tensor:
        step = ops.cast(step, "float32")
        return self.peak * ops.minimum((step + 1) / self.warm_up, 1 - step / self.steps)
