"""Ranking, skipping and sentence slices, on a random transformer that is never sure."""

import dataclasses

import numpy as np
import pytest

from incqa_keras.options import ReadingSettings
from incqa_keras.reading import Reader
from incqa_keras.reading.cursor import Cursor
from incqa_keras.reading.plan import MOST_SLICES
from incqa_keras.text import slicer
from tests.helpers import (
    FACT,
    FILLER,
    QUESTION,
    assert_same,
    awkward_text,
    sigmoid,
    small_model,
    softmax,
    state_of,
    streamed,
)

SIZE, CARRY, MAX_SPAN = 24, 4, 6
NEVER = {"stop_threshold": 2}


@pytest.fixture(scope="module")
def reader(tokenizer):
    # Wide enough for different words to have unrelated vectors.
    model = small_model("sliced_minilm", slice_size=SIZE, carry=CARRY, width=96, layers=1)
    for weight in model.trainable_weights:
        weight.assign(weight * (1 if "gamma" in weight.path else 0.3))
    return Reader(model, tokenizer, ReadingSettings(max_span=MAX_SPAN, length_penalty=0))


def brute_force(reader, text):
    """Every span with its probability, best first, from the model run on each slice."""
    tokens = reader.tokenizer([text])
    ids, starts, ends, breaks = (column.to_list()[0] for column in tokens)
    question, spans, total = reader.tokenizer([QUESTION]).ids.numpy(), [], 1
    for _, begin, own_begin, own_end, end in np.column_stack(
        slicer.cut(tokens.breaks, SIZE, CARRY)
    ):
        outputs = reader.model(
            {"question_ids": question, "context_ids": np.int32([ids[begin:end]])}
        )
        p, q = (softmax(np.array(outputs[f"{side}_logits"][0])) for side in ("start", "end"))
        own = p[own_begin - begin : own_end - begin].sum()
        chance = sigmoid(float(outputs["stop_logits"][0, 0])) * own
        odds = chance / (1 - chance)
        total += odds
        spans += [
            (starts[s], ends[e], odds**2 * p[s - begin] / own * q[e - begin])
            for s in range(own_begin, own_end)
            for e in range(s, min(s + MAX_SPAN, end))
            if breaks[s] and [*breaks, 1][e + 1]
        ]
    return sorted(((s, e, p / total**2) for s, e, p in spans), key=lambda span: -span[2])


def test_spans_are_those_of_each_slice_each_once(reader):
    text = f"Zorvethalquinex 🎉 is at Cafe\u0301 Dore\u0301.\r\n{FACT}{FILLER.replace('.', '')}"
    expected = brute_force(reader, text)
    ranked = reader.top_answers(QUESTION, text, 1000, read_all=True)
    assert len(ranked) == len(expected)
    assert {(a.start, a.end): a.score for a in ranked} == pytest.approx(
        {span[:2]: span[2] for span in expected}, rel=1e-2
    )
    assert (ranked[0].characters_read, ranked[0].stop_reason) == (len(text), "end_of_text")


def test_the_slices_of_a_long_text_share_out_the_odds_of_a_short_one(reader):
    paragraph = "Gulls circled over the wall all morning, and the nets lay in the sun."
    inputs = {"question_ids": QUESTION, "context_ids": paragraph}
    outputs = reader.model({k: reader.tokenizer([text]).ids.numpy() for k, text in inputs.items()})
    log_odds = float(outputs["stop_logits"][0, 0])
    short, long = (
        reader.answer(QUESTION, "\n\n".join([paragraph] * copies), stop_threshold=0).score
        for copies in (4, 8)
    )
    expected = sigmoid(log_odds - np.log(8)) / sigmoid(log_odds)
    assert long / short == pytest.approx(expected**2, rel=1e-3)


def test_a_span_pays_for_each_sentence_end_in_it(reader):
    def scores(length_penalty):
        other = Reader(reader.model, reader.tokenizer, ReadingSettings(MAX_SPAN, length_penalty))
        other.xla = False
        return {a.text: a.score for a in other.top_answers(QUESTION, "Ann Lee\n\nStaff", 9)}

    free, paying = scores(0), scores(0.1)
    assert paying["Ann Lee"] / free["Ann Lee"] == pytest.approx(2**-0.1, rel=1e-3)
    crossing = paying["Lee\n\nStaff"] / free["Lee\n\nStaff"]
    assert crossing == pytest.approx(
        2**-0.1 * np.exp(-0.1 * ReadingSettings().sentence_cost), rel=1e-3
    )


def test_bold_marks_change_nothing_and_a_single_star_is_a_word(reader):
    def scores(text):
        return {a.text.replace("**", ""): a.score for a in reader.top_answers(QUESTION, text, 99)}

    plain = scores("The shed * now")
    assert "*" in plain
    assert scores("**The** shed * now") == pytest.approx(plain, rel=1e-3)
    assert reader.answer(QUESTION, "****").text == ""


def test_an_answer_stays_reachable_wherever_unpunctuated_text_is_cut(reader):
    for shift in range(2 * SIZE):
        text = "also " * shift + "it is called the Northern Tidal Survey Collection " + "also " * 30
        ranked = reader.top_answers("What is it called?", text, 1000, read_all=True)
        assert [a.text for a in ranked].count("the Northern Tidal Survey Collection") == 1


def test_the_most_relevant_slice_is_read_first(reader):
    text = FILLER * 20 + FACT + FILLER * 20
    answer = reader.answer(QUESTION, text, stop_threshold=0)
    assert answer.stop_reason == "confident"
    assert abs(answer.start - text.index(FACT)) < 150 > answer.characters_read
    assert reader.answer(QUESTION, text, stop_threshold=0, in_order=True).end < 150


@pytest.mark.parametrize("in_order", [False, True])
def test_irrelevant_slices_are_skipped_and_the_relevant_one_is_not(reader, in_order):
    text = FILLER * 40 + FACT + FILLER * 40
    ranked = reader.top_answers(QUESTION, text, 10_000, in_order=in_order, **NEVER)
    assert "boiler room" in [answer.text for answer in ranked]
    assert ranked[0].stop_reason == "rest_irrelevant"
    assert ranked[0].characters_read < (len(text) / 2 if in_order else 150 * MOST_SLICES)
    assert reader.answer(QUESTION, text, read_all=True).characters_read == len(text)


@pytest.mark.parametrize("in_order", [False, True])
def test_a_short_text_is_read_whole_though_it_shares_no_word(reader, in_order):
    answer = reader.answer("Quokka zeppelin?", FILLER, in_order=in_order, **NEVER)
    assert (answer.characters_read, answer.stop_reason) == (len(FILLER), "end_of_text")


@pytest.mark.parametrize("seed", range(30))
def test_any_text_cut_anywhere_gives_the_answer_of_reading_in_order(reader, seed):
    random = np.random.default_rng(seed)
    parts = [awkward_text(random, 15) for _ in range(6)]
    parts += [FACT, FILLER, FILLER[:99], "Ends.”\n\nNew ", "Dr. No. ", "spare key "]
    text = "".join(parts[i] for i in random.integers(len(parts), size=random.integers(1, 25)))
    options = {"stop_threshold": random.uniform(0.2, 1)}
    whole = reader.answer(QUESTION, text, in_order=True, **options)
    assert text[whole.start : whole.end] == whole.text == whole.text.strip()

    cuts = sorted(random.integers(0, len(text) + 1, random.integers(1, 200)))
    stream = reader.stream(QUESTION, **options)
    for begin, end in zip([0, *cuts], [*cuts, len(text)], strict=True):
        so_far = stream.feed(text[begin:end])
        assert text[so_far.start : so_far.end] == so_far.text
        if random.random() < 0.03:  # holding text back must never delay a slice
            assert_same(so_far, reader.stream(QUESTION, **options).feed(text[:end]))
            stream.peek()
    assert_same(stream.finish(), whole)


@pytest.mark.parametrize("options", [{}, {"in_order": True}, {"stop_threshold": 0.4}], ids=str)
def test_a_batch_in_the_plain_graph_gives_the_single_answers(reader, options):
    pairs = [(QUESTION, FILLER[i:] + "So. " * i + FACT * (i % 2)) for i in range(0, 60, 3)]
    pairs += [("Why?", FACT), (QUESTION, ""), ("", FACT), (FILLER + QUESTION, FILLER[:150] + FACT)]
    expected = list(reader.answer_many(pairs, **options))
    assert [bool(answer.error) for answer in expected[-4:]] == [False, False, True, False]
    assert_same(expected[5], reader.answer(*pairs[5], **options))
    questions, texts = zip(*pairs, strict=True)
    cursor = Cursor(reader.runner, questions, reader.options(options)).after(texts, final=True)
    for answer, alone in zip(cursor.answers(), expected, strict=True):
        assert_same(answer, alone)


def test_a_stream_has_its_own_threshold_and_a_state_that_does_not_grow(reader, monkeypatch):
    settings = dataclasses.replace(reader.settings, stop_threshold=0, stream_stop_threshold=2)
    monkeypatch.setattr(reader, "settings", settings)
    assert reader.answer(QUESTION, FILLER).stop_reason == "confident"
    assert streamed(reader, [FILLER], stop_threshold=0).stop_reason == "confident"
    stream = reader.stream(QUESTION)
    for _ in range(20):
        assert stream.feed(FILLER).stop_reason == "reading"
        assert len(state_of(stream)["window"].numpy()[0]) < 15 * SIZE
    assert reader.one_row_runner.loop.read.experimental_get_tracing_count() == 1


def test_a_long_text_is_indexed_once_and_read_the_same(reader):
    text, index = f"🎉 {FILLER * 12}{FACT}{FILLER * 12}", reader.one_row_runner.index
    pairs = [(QUESTION, text), ("Why?", FACT), ("", text), ("What lay coiled?", text)]
    index.cache_clear()
    answers = list(reader.answer_many(pairs))
    assert reader.answer(QUESTION, text) == answers[0]
    assert (index.cache_info().misses, index.cache_info().hits) == (1, 3)
    questions, texts = zip(*pairs, strict=True)
    unindexed = Cursor(reader.one_row_runner, questions, reader.options({})).after(texts, True)
    for answer, expected in zip(answers, unindexed.answers(), strict=True):
        assert_same(answer, expected)


def test_a_trace_says_which_slices_were_read(reader):
    text = FILLER * 12 + FACT + FILLER * 3
    ends, answers = zip(*reader.trace(QUESTION, text, **NEVER), strict=True)
    tokens = reader.tokenizer([text])
    starts = tokens.starts.values.numpy()[slicer.cut(tokens.breaks, SIZE, CARRY).own_begin]
    assert list(ends) == [*starts[1:], len(text)]
    read = np.diff([0, *(answer.characters_read for answer in answers)])
    assert set(read / np.diff([0, *ends])) == {0, 1}
    assert_same(answers[-1], reader.answer(QUESTION, text, in_order=True, **NEVER))


def test_a_text_too_long_to_rank_is_refused_but_can_be_read_in_order(reader):
    text = FILLER * 50_000
    with pytest.raises(ValueError, match="10,000,000 characters"):
        reader.answer(QUESTION, text)
    assert reader.answer(QUESTION, text, in_order=True, stop_threshold=0).characters_read < 150
