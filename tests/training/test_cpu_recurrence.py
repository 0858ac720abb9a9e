import keras
import numpy as np
import pytest
import tensorflow as tf

from incqa_keras.layers.recurrence import rnns_of
from incqa_keras.training.cpu_recurrence import cpu_loops
from tests.helpers import assert_close, random_inputs, small_model


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("sliced_step_transfer", {"cell": "gru"}),
        ("sliced_step_transfer", {"cell": "gru", "slice_size": 1}),
        ("sliced_step_transfer", {"cell": "lstm", "transfer": "encoder"}),
        ("docqa_unidirectional", {}),
        ("relevancy_coattention", {}),
    ],
)
def test_losses_and_gradients_are_those_of_the_stock_loops(name, options):
    model = small_model(name, dropout=0, **options)
    inputs = random_inputs([11, 3, 8], [2, 5, 4])
    labels = {"start": np.int32([7, 0, 2]), "end": np.int32([9, 1, 2])}

    def run():
        with tf.GradientTape() as tape:
            losses = model.example_losses(inputs, labels, model(inputs))
        return [losses, *tape.gradient(losses, model.trainable_variables)]

    with cpu_loops(model):
        fast = tf.function(run, autograph=False)()
    for ours, expected in zip(fast, run(), strict=True):
        assert_close(ours, expected, 1e-4)
    assert not any("inner_loop" in vars(rnn) for rnn in rnns_of(model))


def test_an_rnn_of_the_users_own_keeps_its_loop():
    x = np.random.default_rng(0).normal(size=(2, 5, 3)).astype("float32")
    model = keras.Sequential([keras.layers.GRU(4, activation="relu", go_backwards=True)])
    expected = model(x)
    with cpu_loops(model):
        assert_close(model(x), expected)
