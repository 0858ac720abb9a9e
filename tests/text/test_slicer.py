import numpy as np
import pytest
import tensorflow as tf

from incqa_keras.text import slicer
from incqa_keras.text.breaks import PARAGRAPH, SENTENCE
from incqa_keras.text.relevancy import UNRELATED, Relevancy
from tests.helpers import assert_close

cut = tf.function(slicer.cut, reduce_retracing=True, autograph=False)


@pytest.mark.parametrize(
    "marked",
    [
        "It rained. |Nobody called! |“Why?” |She left (at 5.30 sharp.) |Then it stopped.",
        "Dr. Jones met J. K. Smith of the U.S. Army, e.g. on St. Kitts, etc. and so on.",
        "One line\nwrapped hard.\r\n|Next.\r\n\r\n¶A heading\n \n|its text",
        "鍵です。|朝は",
    ],
    ids=range(4),
)
def test_sentence_and_paragraph_breaks(tokenizer, marked):
    text = marked.replace("|", "").replace("¶", "")
    tokens = tokenizer(["A row before it.", text])
    marks = zip(tokens.starts[1].numpy(), tokens.breaks[1].numpy(), strict=True)
    for start, strength in reversed(list(marks)):
        text = text[:start] + {SENTENCE: "|", PARAGRAPH: "¶"}.get(strength, "") + text[start:]
    assert text == marked


def plain_cut(breaks, size, carry):
    own = 0
    while own < len(breaks):
        carried = min(carry, size // 2)
        lead = {PARAGRAPH: 0, SENTENCE: carried}.get(breaks[own], max(carried, size // 8))
        begin = max(0, own - lead)
        own_end = end = len(breaks)
        if begin + size < len(breaks):
            places = range(own + max(1, size // 4), begin + size + 1)
            strength, place = max((breaks[place], place) for place in places)
            end = place if strength >= SENTENCE else begin + size
            own_end = place if strength >= SENTENCE else end - size // 4
        yield begin, own, own_end, end
        own = own_end


@pytest.mark.parametrize("seed", range(20))
def test_slices_follow_the_rule_and_tile_each_row(seed):
    random = np.random.default_rng(seed)
    rows = [random.choice(4, random.integers(90), p=[0.2, 0.7, 0.07, 0.03]) for _ in range(5)]
    sizes, carries = random.integers(1, 30, 5, np.int32), random.integers(0, 20, 5, np.int32)
    lengths = list(map(len, rows))
    breaks = tf.RaggedTensor.from_row_lengths(np.concatenate(rows).astype("int32"), lengths)
    found = np.column_stack(cut(breaks, tf.constant(sizes), tf.constant(carries)))
    expected = [
        [row, *np.add(places, sum(lengths[:row]))]
        for row in range(5)
        for places in plain_cut(rows[row], sizes[row], carries[row])
    ]
    assert found.tolist() == expected
    _, begin, own_begin, own_end, end = found.T
    assert [*own_begin, sum(lengths)] == [0, *own_end]
    assert (end - begin <= sizes[found[:, 0]]).all()


def test_relevancy_is_rarity_weighted_cover_of_the_question():
    vocabulary = ["[PAD]", "what", *"abcdefgh"]
    table = np.random.default_rng(0).normal(size=(10, 3)).astype("float32")
    relevancy = Relevancy(vocabulary, tf.constant(table))
    questions, slices = np.int32([[5, 0, 0], [1, 2, 7]]), [[3, 4], [2, 9, 7], [8], [2, 2, 6]]
    matches = relevancy.matches(questions, tf.ragged.constant(slices), np.int32([0, 1, 1, 1]))[1:]

    unit = table[1:] - table[0]  # so small a table is centred on its first row
    unit = np.vstack([table[0], unit / np.linalg.norm(unit, axis=1, keepdims=True)])
    expected = np.array([(unit[ids] @ unit[questions[1]].T).max(axis=0) for ids in slices[1:]])
    expected = np.maximum(expected - UNRELATED, 0) / (1 - UNRELATED)
    assert_close(matches, expected)

    total = expected.sum(axis=0, dtype="float32")
    weights = np.log(4 / (total + 0.5)) * [0, 1, 1]
    scores = relevancy.scores(questions[1:], matches[None], total, 3)
    assert_close(scores[0], expected @ weights / weights.sum())
    assert_close(relevancy.scores(np.int32([[1, 0, 0]]), matches[None], total, 3), [[1, 1, 1]])
