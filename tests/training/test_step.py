import contextlib

import keras
import numpy as np
import pytest
import tensorflow as tf

from incqa_keras.data.batches import Batches
from incqa_keras.data.toy import toy_examples
from incqa_keras.training.step import make_train_step
from incqa_keras.training.workers import default_strategy
from tests.helpers import assert_close, small_model


def update(strategy, dataset):
    """Plain SGD, because Adam would hide a gradient of the wrong size."""
    with strategy.scope():
        model = small_model("sliced_step_transfer", dropout=0, transfer="encoder")
        optimizer = keras.optimizers.SGD(0.05)
        optimizer.build(model.trainable_variables)

    def flat():
        return np.concatenate([weight.numpy().ravel() for weight in model.trainable_weights])

    before = flat()
    batches = strategy.experimental_distribute_dataset(dataset)
    step = make_train_step(model, optimizer, strategy, 2.0, batches.element_spec)
    losses = [float(step(batch)) for batch in batches]
    assert step.experimental_get_tracing_count() == 1
    return flat() - before, losses


@pytest.fixture(scope="module")
def dataset(tokenizer):
    """Batches of 5, 5 and 1: uneven shares, and then a replica with no rows at all."""
    return Batches(toy_examples(11), tokenizer, batch_size=5).dataset()


@pytest.fixture(scope="module")
def one_device(dataset):
    return update(tf.distribute.MirroredStrategy(["CPU:0"]), dataset)


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
def test_two_replicas_make_one_devices_update(
    dataset, one_device, cudnn_rules, monkeypatch, as_on_a_gpu
):
    if as_on_a_gpu:
        monkeypatch.setattr("incqa_keras.training.step.cpu_loops", contextlib.nullcontext)
    assert default_strategy().num_replicas_in_sync == 2
    change, losses = update(default_strategy(), dataset)
    expected, expected_losses = one_device
    assert np.abs(expected).max() > 1e-2
    assert_close(change, expected, 1e-5)
    assert_close(losses, expected_losses)
    assert cudnn_rules or not as_on_a_gpu


def test_plain_keras_fit_learns_under_a_strategy(tokenizer, tmp_path):
    with default_strategy().scope():
        model = small_model("sliced_minilm", layers=1, slice_size=64)
        model.compile(keras.optimizers.Adam(0.03))
    dataset = Batches(toy_examples(41), tokenizer, batch_size=8).dataset()
    losses = model.fit(dataset, epochs=6, shuffle=False, verbose=0).history["loss"]
    assert losses[-1] < 0.7 * losses[0]
    model.save(tmp_path / "fitted.keras")
    assert keras.models.load_model(tmp_path / "fitted.keras").optimizer.iterations.numpy() == 36
