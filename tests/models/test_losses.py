import numpy as np
import pytest

from incqa_keras.models import DocQA, losses
from tests.helpers import assert_close, random_inputs, sigmoid, small_model, softmax

SIZE, LENGTHS = 10, [45, 45, 23, 12]
START, END = np.array([3, 38, 19, -1], "int32"), np.array([9, 41, 20, -1], "int32")


def expected_loss(options, start_logits, end_logits, stop_logits, start, end):
    ends = np.minimum(np.arange(1, len(stop_logits) + 1) * SIZE, len(start_logits))
    target = (ends >= end + 1) & (end >= 0)
    if options.stop_label == "in_slice":
        target &= target.cumsum() == 1
    p = sigmoid(stop_logits)
    if options.stop_loss == "distance":
        loss = (np.log(np.maximum(16, abs(ends - (end + 1)))) * (p - target) ** 2).sum()
    else:
        loss = -np.log(np.where(target, p, 1 - p)).sum()

    read = ends[-1]
    if options.span_loss == "gated":
        read = next((n for n, total in zip(ends, p.cumsum(), strict=True) if total >= 0.5), read)
    if end >= read or (end < 0 and not options.no_answer):
        return loss
    for logits, gold in ((start_logits, start), (end_logits, end)):
        loss -= np.log(softmax(np.append(logits[:read], [0] * options.no_answer))[gold])
    return loss


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"span_loss": "gated", "stop_label": "read_by_now"},
        {
            "span_loss": "gated",
            "stop_label": "read_by_now",
            "stop_loss": "distance",
            "no_answer": False,
        },
    ],
    ids=["default", "gated", "paper"],
)
def test_losses_match_their_formulas(options):
    model = DocQA(vocabulary_size=9, units=2, slice_size=SIZE, early_stop=True, **options)
    random = np.random.default_rng(0)
    start_logits, end_logits = random.normal(size=(2, 4, 45)).astype("float32")
    stop_logits = random.normal(-1.5, 0.5, (4, 5)).astype("float32")
    outputs = {
        "start_logits": start_logits,
        "end_logits": end_logits,
        "stop_logits": stop_logits,
        "stop_confidence": sigmoid(stop_logits).cumsum(axis=1),
    }
    inputs, labels = random_inputs(LENGTHS, [1] * 4), {"start": START, "end": END}
    expected = [
        expected_loss(
            model.options,
            start_logits[row, :length],
            end_logits[row, :length],
            stop_logits[row, : -(-length // SIZE)],
            START[row],
            END[row],
        )
        for row, length in enumerate(LENGTHS)
    ]
    assert_close(model.example_losses(inputs, labels, outputs), expected)
    assert_close(model.compute_loss(inputs, labels, outputs), np.mean(expected))


@pytest.mark.parametrize("no_answer", [True, False])
def test_soft_targets_give_their_cross_entropy(no_answer):
    random = np.random.default_rng(0)
    logits, read = random.normal(size=(2, 6)).astype("float32"), np.arange(6) < np.c_[[6, 4]]
    targets = read * random.uniform(0, 0.15, (2, 6))
    expected = []
    for row, shares, count in zip(logits, targets, (6, 4), strict=True):
        shares = np.append(shares[:count], [1 - shares.sum()] * no_answer)
        expected.append(-shares @ np.log(softmax(np.append(row[:count], [0] * no_answer))))
    assert_close(losses.boundary_loss(logits, targets, read, no_answer), expected)


def test_gaussian_targets_and_the_cost_of_overlong_spans():
    model = small_model(
        "coattention_baseline", gaussian_width=1.5, overlong_cost=0.2, no_answer=False
    )
    inputs, labels = random_inputs(LENGTHS, [1] * 4), {"start": START, "end": END}
    outputs, expected = model(inputs), [0, 0, 0, 0]
    for row, length in enumerate(LENGTHS[:3]):
        p, q = (softmax(outputs[f"{side}_logits"][row, :length].numpy()) for side in labels)
        for chances, gold in ((p, START[row]), (q, END[row])):
            weights = np.exp(-((np.arange(length) - gold) ** 2) / (2 * 1.5**2))
            expected[row] -= weights @ np.log(chances) / weights.sum()
        for s, e in zip(*np.triu_indices(length), strict=True):
            expected[row] += 0.2 * p[s] * q[e] * max(0, e - s - (END[row] - START[row]))
    assert_close(model.example_losses(inputs, labels, outputs), expected)
