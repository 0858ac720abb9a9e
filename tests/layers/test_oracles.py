"""Each layer against a plain NumPy statement of its mathematics, on padded batches."""

import keras
import numpy as np
import pytest

from incqa_keras import layers
from tests.helpers import assert_close, randomise, sigmoid, softmax

LENGTHS, QUESTION_LENGTHS = [7, 3, 1], [2, 4, 1]
_random = np.random.default_rng(0)
X = _random.normal(size=(3, 7, 5)).astype("float32")
Q = _random.normal(size=(3, 4, 5)).astype("float32")
MASK = np.arange(7) < np.c_[LENGTHS]
Q_MASK = np.arange(4) < np.c_[QUESTION_LENGTHS]


def run(layer, *inputs):
    """The randomised layer's outputs, after checking that its config remakes it."""
    layer(*inputs)
    outputs = randomise(layer)(*inputs)
    copy = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(layer))
    copy.set_weights(layer.get_weights())
    keras.tree.map_structure(assert_close, copy(*inputs), outputs)
    return keras.tree.map_structure(np.array, outputs)


def rows():
    for row, (length, question_length) in enumerate(zip(LENGTHS, QUESTION_LENGTHS, strict=True)):
        yield row, X[row, :length], Q[row, :question_length]


def tri(layer, a, b):
    w1, w2, w3, c = layer.score.get_weights()
    return w1 @ a + w2 @ b + w3 @ (a * b) + c


def visible(t, length, size):
    """The tokens of t's slice, or of its prefix."""
    if size == "causal":
        return range(t + 1)
    return [k for k in range(length) if size is None or k // size == t // size]


@pytest.mark.parametrize("size", [None, 1, 3, "causal"])
def test_bi_attention(size):
    layer = layers.CausalBiAttention() if size == "causal" else layers.BiAttention(size)
    output, _ = run(layer, X, MASK, Q, Q_MASK)
    for row, h, q in rows():
        a = np.array([[tri(layer, word, asked) for asked in q] for word in h])
        for t, c in enumerate(softmax(a) @ q):
            pooled = list(visible(t, len(h), size))
            g = softmax(a.max(axis=1)[pooled]) @ h[pooled]
            assert_close(output[row, t], np.concatenate([h[t], c, h[t] * c, h[t] * g]))


def test_character_cnn():
    lengths = np.array([[1, 14, 5], [9, 0, 12]])
    characters = _random.integers(1, 256, (2, 3, 14)) * (np.arange(14) < lengths[..., None])
    layer = layers.CharacterCNN(filters=6, character_width=3)
    output = run(layer, characters.astype("int32"))
    table, kernel, bias = layer.get_weights()
    for place, length in np.ndenumerate(lengths):
        x = np.pad(table[characters[place][:length]], [(0, 14 - length), (0, 0)])
        windows = [x[i : i + 5].ravel() @ kernel + bias for i in range(min(length, 10))]
        assert_close(output[place], np.max([np.zeros(6), *windows], axis=0))


def test_bi_attention_with_word_similarity_and_a_question_for_each_slice():
    (asked,), (slices, _) = layers.SlicePairs(3)([Q], [X, MASK])
    assert_close(asked, Q.repeat(3, axis=0))
    assert_close(slices, np.pad(X, [(0, 0), (0, 2), (0, 0)]).reshape(9, 3, 5))
    asked = np.array(asked) + np.array(slices)[:, :1]
    similarity, layer = X @ Q.swapaxes(1, 2), layers.BiAttention(3)
    extras = {"similarity": similarity, "question_per_slice": True}
    layer(X, MASK, asked, Q_MASK, **extras)
    output, _ = randomise(layer)(X, MASK, asked, Q_MASK, **extras)
    for row, h, q in rows():
        for t, word in enumerate(h):
            own = asked[3 * row + t // 3, : len(q)]
            a = own @ layer.similarity_weights.numpy() * similarity[row, t, : len(q)]
            assert_close(
                output[row, t, 5:10], softmax(a + [tri(layer, word, k) for k in own]) @ own
            )


def test_slice_span_head():
    layer = layers.SliceSpanHead()
    real = np.arange(2) < np.c_[[2, 1, 0]]  # one passage of three tokens, padded to five
    start, end, odds = run(layer, X, real, real.reshape(1, 6)[:, :5])
    w1, b1, w2, b2, w3, _ = layer.get_weights()
    expected = (np.tanh(X[:2, 0] @ w1 + b1) @ w2 + b2)[:, 0]
    within = np.log(softmax((X[0, 4:6] @ w3).T))
    assert_close(odds[0, :2], expected)
    assert_close([start[0, :2], end[0, :2]], within + expected[0])
    assert_close([start[0, 2], end[0, 2]], expected[[1, 1]], 2e-3)
    assert max(*start[0, 3:], odds[0, 2]) < -1000


@pytest.mark.parametrize("size", [None, 1, 3, "causal"])
def test_self_attention(size):
    layer = layers.CausalSelfAttention() if size == "causal" else layers.SelfAttention(size)
    output, _ = run(layer, X, MASK)
    for row, r, _ in rows():
        for t in range(len(r)):
            keys = [k for k in visible(t, len(r), size) if k != t]
            weights = np.exp([tri(layer, r[t], r[k]) for k in keys])
            v = weights @ r[keys] / (np.exp(layer.nothing.numpy()) + weights.sum())
            assert_close(output[row, t], np.concatenate([v, r[t], v * r[t]]))


@pytest.mark.parametrize(("levels", "bilinear"), [(2, False), (1, False), (2, True)])
def test_coattention(levels, bilinear):
    layer = layers.Coattention(levels, bilinear)
    output = run(layer, X, MASK, Q, Q_MASK)
    kernel, bias = layer.get_weights() or (np.eye(5), 0)
    for row, p, q in rows():
        affinity = (p @ kernel + bias) @ q.T
        expected = softmax(affinity) @ np.hstack([q, softmax(affinity.T) @ p])
        assert_close(output[row], np.pad(expected[:, : 5 * levels], [(0, 7 - len(p)), (0, 0)]))


def test_relevancy_scaling():
    scaled = run(layers.RelevancyScaling(), X, Q, Q_MASK)
    by_mean = run(layers.RelevancyScaling(pooling="mean"), X, Q, Q_MASK)
    appended = run(layers.RelevancyScaling("append"), X, Q, Q_MASK)
    for row, p, q in rows():
        cosines = p @ q.T / np.outer(np.linalg.norm(p, axis=1), np.linalg.norm(q, axis=1))
        relevancy = cosines.max(axis=1, keepdims=True)
        assert_close(by_mean[row, : len(p)], cosines.mean(axis=1, keepdims=True) * p)
        assert_close(scaled[row, : len(p)], relevancy * p)
        assert_close(appended[row, : len(p)], np.hstack([p, 3 * relevancy, 0 * relevancy]))


def test_relevancy_of_the_same_word_its_opposite_and_a_zero_vector():
    word = Q[:1, :1]
    passage = np.concatenate([word, -word, 0 * word], axis=1)
    features = layers.RelevancyScaling("append")(passage, word, np.array([[True]]))[0, :, -2:]
    assert_close(features, [[3, 3], [-3, 0], [0, 0]])


def recur(rnn, tokens, state):
    kernel, recurrent, bias = rnn.get_weights()
    h, c = state[: rnn.units], state[rnn.units :]
    outputs = []
    for token in tokens:
        if isinstance(rnn, keras.layers.LSTM):
            i, f, new, o = np.split(token @ kernel + h @ recurrent + bias, 4)
            c = sigmoid(f) * c + sigmoid(i) * np.tanh(new)
            h = sigmoid(o) * np.tanh(c)
        else:
            a, b = np.split(token @ kernel + bias[0], 3), np.split(h @ recurrent + bias[1], 3)
            keep = sigmoid(a[0] + b[0])
            h = keep * h + (1 - keep) * np.tanh(a[2] + sigmoid(a[1] + b[1]) * b[2])
        outputs.append(h)
    return np.array(outputs)


@pytest.mark.parametrize("cell", ["gru", "lstm"])
@pytest.mark.parametrize(("size", "transfer"), [(None, False), (3, False), (1, True), (3, True)])
def test_slice_encoder_and_step_transfer(cell, size, transfer):
    layer = layers.SliceEncoder(2, size, cell, transfer)
    output, final = run(layer, X, MASK)
    for row, x, _ in rows():
        state = zeros = np.zeros(4 if cell == "lstm" else 2)
        expected = np.zeros((7, 4))
        for begin in range(0, len(x), size or 7):
            tokens = x[begin:][:size]
            forward = recur(layer.forward_rnn, tokens, state)
            backward = recur(layer.backward_rnn, tokens[::-1], zeros)[::-1]
            expected[begin : begin + len(tokens)] = np.hstack([forward, backward])
            if transfer:
                kernel, bias = layer.step_transfer.get_weights()
                state = np.concatenate([forward[-1], backward[0]]) @ kernel + bias
                state[:2] = np.tanh(state[:2])
        assert_close(output[row], expected)
        assert_close(final[row], state if transfer else [])


@pytest.mark.parametrize("rule", ["per_slice", "cumulative"])
def test_early_stop_head(rule):
    layer = layers.EarlyStopHead(4, slice_size=3, rule=rule)
    logits, confidence, total = run(layer, X, MASK)
    w1, b1, w2, b2, w3, b3 = layer.get_weights()
    for row, x, _ in rows():
        means = np.array([x[begin : begin + 3].mean(axis=0) for begin in range(0, len(x), 3)])
        expected = ((np.maximum(np.maximum(means @ w1 + b1, 0) @ w2 + b2, 0)) @ w3 + b3)[:, 0]
        chance = np.pad(sigmoid(expected), (0, 3 - len(means)))
        assert_close(logits[row, : len(means)], expected)
        assert_close(confidence[row], chance.cumsum() if rule == "cumulative" else chance)
        assert_close(total[row], [chance.sum()])
