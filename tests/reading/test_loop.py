"""The reading loop against the whole-passage model, on randomised weights."""

import dataclasses
import functools
import re

import numpy as np
import pytest

from incqa_keras.options import ReadingSettings
from incqa_keras.reading import Reader
from incqa_keras.reading.cursor import Cursor
from incqa_keras.text.breaks import SENTENCE
from tests.helpers import (
    FACT,
    FILLER,
    QUESTION,
    RECURRENT,
    SLICE,
    assert_same,
    awkward_text,
    small_model,
    softmax,
    state_of,
    streamed,
)

MAX_SPAN = 6
TEXT = "Zorvethalquinex 🎉 is at Cafe\u0301 Dore\u0301.\r\n" + FACT


@pytest.fixture(scope="module")
def readers(tokenizer):
    @functools.cache
    def reader(name, **options):
        return Reader(small_model(name, **options), tokenizer, ReadingSettings(max_span=MAX_SPAN))

    return reader


@pytest.fixture(scope="module")
def stopping(readers):
    """A reader that stops, for a threshold of n, after a little more than n slices."""
    return readers("sliced_step_transfer", stop_rule="cumulative")


def whole_pass(reader, text):
    tokens = reader.tokenizer([text])
    ids = {"question_ids": reader.tokenizer([QUESTION]).ids, "context_ids": tokens.ids}
    outputs = reader.model({name: part.to_tensor() for name, part in ids.items()})
    _, starts, ends, begins = (column.to_list()[0] for column in tokens)
    return {name: np.array(output[0]) for name, output in outputs.items()}, starts, ends, begins


def brute_force(reader, text, read=None):
    """Every whole-word span among the first `read` tokens, best first, with its probability."""
    outputs, starts, ends, begins = whole_pass(reader, text)
    p, q = (softmax(np.append(outputs[f"{side}_logits"][:read], 0)) for side in ("start", "end"))
    sentences = np.cumsum(np.array(begins) >= SENTENCE)

    def discount(s, e):
        crossed = reader.settings.sentence_cost * (sentences[e] - sentences[s])
        return ((e - s + 1) * np.exp(crossed)) ** -reader.settings.length_penalty

    spans = [
        (starts[s], ends[e], p[s] * q[e] * discount(s, e))
        for e in range(len(p) - 1)
        for s in range(max(0, e - MAX_SPAN + 1), e + 1)
        if begins[s] and [*begins, True][e + 1]
    ]
    return sorted(spans, key=lambda span: -span[2])


@pytest.mark.parametrize("name", RECURRENT)
def test_every_model_gives_the_spans_of_its_whole_pass(readers, name):
    reader = readers(name)
    ranked = reader.top_answers(QUESTION, TEXT, 8, read_all=True)
    expected = brute_force(reader, TEXT)[:8]
    assert [(a.start, a.end) for a in ranked] == [span[:2] for span in expected]
    assert [a.score for a in ranked] == pytest.approx([span[2] for span in expected], rel=1e-3)
    assert (ranked[0].characters_read, ranked[0].stop_reason) == (len(TEXT), "end_of_text")

    assert_same(streamed(reader, TEXT, read_all=True), ranked[0])
    pairs = [(QUESTION, ""), ("Why?", FILLER), (QUESTION, TEXT)]
    assert_same(list(reader.answer_many(pairs, read_all=True))[2], ranked[0])


def test_stops_at_the_first_slice_that_reaches_the_threshold(stopping):
    outputs, _, ends, _ = whole_pass(stopping, FILLER)
    threshold = float(outputs["stop_confidence"][2:4].mean())
    answer = stopping.answer(QUESTION, FILLER, stop_threshold=threshold)
    assert (answer.stop_reason, answer.characters_read) == ("confident", ends[4 * SLICE - 1])
    assert (answer.start, answer.end) == brute_force(stopping, FILLER, 4 * SLICE)[0][:2]
    unsure = stopping.answer(QUESTION, FILLER, stop_threshold=threshold, min_score=0.999)
    assert (unsure.text, unsure.start, unsure.end, unsure.stop_reason) == ("", 0, 0, "end_of_text")


# In the last three, a piece ends with a space and an invisible character.
@pytest.mark.parametrize("seed", [*range(40), 137, 148, 299])
def test_any_text_cut_anywhere_gives_the_same_exact_answer(stopping, seed):
    random = np.random.default_rng(seed)
    text = awkward_text(random, random.integers(1, 90))
    options = {"stop_threshold": random.uniform(0, 6)}
    whole = stopping.answer(QUESTION, text, **options)
    assert text[whole.start : whole.end] == whole.text == whole.text.strip()

    cuts = sorted(random.integers(0, len(text) + 1, random.integers(1, 30)))
    stream = stopping.stream(QUESTION, **options)
    for begin, end in zip([0, *cuts], [*cuts, len(text)], strict=True):
        so_far = stream.feed(text[begin:end])
        assert text[so_far.start : so_far.end] == so_far.text
        if random.random() < 0.2:  # holding text back must never delay a slice
            assert_same(so_far, stopping.stream(QUESTION, **options).feed(text[:end]))
            stream.peek()
    assert_same(stream.finish(), whole)


@pytest.mark.parametrize("pieces", [r"\s*\S+", r"\S+\s*", r"(?s)."])
def test_small_pieces_cost_little_more_than_a_call_a_slice(stopping, monkeypatch, pieces):
    text, calls, after = "Zorvethalquinex " + FILLER * 3, [], Cursor.after
    monkeypatch.setattr(Cursor, "after", lambda *a: calls.append(a) or after(*a))
    streamed(stopping, re.findall(pieces, text), read_all=True)
    assert len(calls) < 1.5 * len(stopping.tokenizer([text]).ids[0]) / SLICE


def test_peek_reads_the_unfinished_slice(stopping):
    stream = stopping.stream(QUESTION, read_all=True)
    assert stream.feed("boiler room").characters_read == 0
    whole = stopping.answer(QUESTION, "boiler room", read_all=True)
    assert_same(stream.peek(), dataclasses.replace(whole, stop_reason="reading"))
    assert not stream.done
    assert_same(stream.finish(), whole)
    with pytest.raises(ValueError, match="finished"):
        stream.feed("more")


def test_the_state_does_not_grow_and_no_length_retraces(stopping):
    stream, sizes = stopping.stream(QUESTION, read_all=True), set()
    for _ in range(20):
        stream.feed(FILLER)
        state = state_of(stream)
        sizes.add(str({name: part.shape for name, part in state["progress"]["network"].items()}))
        assert len(state["window"].numpy()[0]) < 15 * (MAX_SPAN + SLICE)
    assert len(sizes) == 1
    stopping.top_answers(QUESTION, FILLER, 3)
    list(stopping.answer_many([("Why?", FACT)] * 3))
    list(stopping.answer_many([(QUESTION, FILLER)]))
    for loop in (stopping.runner.loop, stopping.one_row_runner.loop):
        assert loop.read.experimental_get_tracing_count() == 1


def test_the_loop_gives_no_rnn_what_cudnn_refuses(tokenizer, cudnn_rules):
    reader = Reader(small_model("docqa_unidirectional"), tokenizer)
    answers = reader.answer_many([(QUESTION, ""), ("", FACT), (QUESTION, "a"), (QUESTION, FACT)])
    assert [bool(answer.text) for answer in answers] == [False, False, True, True]
    assert streamed(reader, ["", " ", ""]).text == ""
    assert cudnn_rules


def test_limits_are_refused_clearly(readers, stopping):
    with pytest.raises(ValueError, match="limit of 4096 tokens"):
        readers("docqa").answer(QUESTION, FILLER * 200)
    stream = stopping.stream(QUESTION)
    with pytest.raises(ValueError, match="1,000,000 characters"):
        stream.feed("x" * 1_200_000)
    with pytest.raises(ValueError, match="1,000,000 characters"):
        stream.finish()


def test_a_models_own_decoding_is_used(readers):
    reader = readers("coattention_baseline", decoding="greedy")
    outputs, starts, _, begins = whole_pass(reader, TEXT)
    best = np.where(begins, outputs["start_logits"], -np.inf).argmax()
    assert {answer.start for answer in reader.top_answers(QUESTION, TEXT, 20)} == {starts[best]}
