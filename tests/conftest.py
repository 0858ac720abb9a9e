import functools
import gc
import os
from pathlib import Path

import keras
import pytest
import tensorflow as tf

import zoo

gc.set_threshold(100_000)  # as the command line does: tracing makes many lasting objects

# Two logical CPUs stand in for two GPUs. This must come before the first op.
tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


@pytest.fixture(scope="session")
def load():
    return functools.cache(zoo.load)


@pytest.fixture(scope="session")
def shipped(load):
    return load(zoo.registry.DEFAULT_READER)


@pytest.fixture(scope="session")
def recurrent(load):
    return load("sliced_step_transfer")


@pytest.fixture(scope="session")
def tokenizer():
    return zoo.tokenizer()


@pytest.fixture(scope="session")
def squad():
    """The folder of SQuAD files that CONTRIBUTING.md describes."""
    if "INCQA_DATA" not in os.environ:
        pytest.skip("INCQA_DATA is not set")
    return Path(os.environ["INCQA_DATA"], "squad")


@pytest.fixture
def cudnn_rules(monkeypatch):
    """Make every RNN fail on what cuDNN refuses. The list collects the RNNs that ran."""
    checked = []

    def with_checks(inner_loop):
        def run(rnn, sequences, initial_state, mask, training=False):
            checked.append(rnn)
            assert rnn.activation is keras.activations.tanh
            assert rnn.recurrent_activation is keras.activations.sigmoid
            assert rnn.use_bias
            assert getattr(rnn, "reset_after", True)
            assert not any([rnn.dropout, rnn.recurrent_dropout, rnn.unroll])
            tf.debugging.assert_positive(tf.shape(sequences), "an empty batch or sequence")
            if mask is not None:
                lengths = tf.math.count_nonzero(mask, axis=1)
                tf.debugging.assert_positive(lengths, "a fully masked row")
                right_padded = tf.sequence_mask(lengths, tf.shape(mask)[1])
                tf.debugging.assert_equal(mask, right_padded, "not padded on the right")
            return inner_loop(rnn, sequences, initial_state, mask, training)

        return run

    for kind in (keras.layers.GRU, keras.layers.LSTM):
        monkeypatch.setattr(kind, "inner_loop", with_checks(kind.inner_loop))
    return checked
