import numpy as np
import pytest

from incqa_keras.layers import DPSpanDecoder
from incqa_keras.layers.dp_span_decoder import NO_SPAN
from tests.helpers import softmax


@pytest.mark.parametrize("seed", range(25))
def test_equals_brute_force_however_the_text_is_sliced(seed):
    random = np.random.default_rng(seed)
    tokens, max_span, k, size = map(int, random.integers(1, [14, 8, 12, 15]))
    start, end = random.normal(size=(2, 3, tokens)).astype("float32")
    real = np.arange(tokens) < random.integers(0, tokens + 1, (3, 1))
    can_start, can_end = real & (random.random((2, 3, tokens)) < 0.8)

    penalty = seed % 2 * 0.7
    decoder, best = DPSpanDecoder(max_span, k, penalty), None
    for begin in range(0, tokens, size):
        parts = (part[:, begin : begin + size] for part in (start, end, can_start, can_end))
        best = decoder(*parts, state=best)

    for row in range(3):
        spans = [
            (s, e)
            for s in range(tokens)
            for e in range(s, min(s + max_span, tokens))
            if can_start[row, s] and can_end[row, e]
        ]
        spans.sort(
            key=lambda s: penalty * np.log(s[1] - s[0] + 1) - start[row, s[0]] - end[row, s[1]]
        )
        found = np.array(best["scores"][row]) > NO_SPAN
        pairs = np.column_stack([best["starts"][row], best["ends"][row]])[found]
        assert list(map(tuple, pairs)) == spans[:k]


@pytest.mark.parametrize(
    ("objective", "span"),
    [("log_probability", (1, 1)), ("probability_sum", (0, 0)), ("greedy", (2, 2))],
)
def test_the_objectives_differ_and_none_reverses_a_span(objective, span):
    start, end = np.log([[[0.05, 0.40, 0.55]], [[0.70, 0.25, 0.05]]], dtype="float32")
    mask = np.ones((1, 3), bool)
    best = DPSpanDecoder(objective=objective)(start, end, mask, mask)
    assert (int(best["starts"][0, 0]), int(best["ends"][0, 0])) == span


@pytest.mark.parametrize("objective", ["probability_sum", "greedy"])
@pytest.mark.parametrize("seed", range(5))
def test_the_papers_objectives_equal_brute_force(objective, seed):
    start, end = np.random.default_rng(seed).normal(size=(2, 3, 9)).astype("float32")
    real = np.arange(9) < np.c_[[9, 5, 0]]
    best = DPSpanDecoder(4, 3, objective=objective)(start, end, real, real)
    found = np.array(best["scores"]) > NO_SPAN
    assert not found[2].any()
    for row, length in enumerate([9, 5]):
        p, q = softmax(start[row, :length]), softmax(end[row, :length])
        firsts = [p.argmax()] if objective == "greedy" else range(length)
        spans = [(s, e) for s in firsts for e in range(s, min(s + 4, length))]
        spans.sort(key=lambda span: -p[span[0]] - q[span[1]])
        pairs = np.column_stack([best["starts"][row], best["ends"][row]])[found[row]]
        assert list(map(tuple, pairs)) == spans[:3]
