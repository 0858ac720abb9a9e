"""Each shipped reader on the kinds of input that break question-answering tools."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from incqa_keras import Answer
from incqa_keras.data.examples import Example, sample
from incqa_keras.data.loading import load_examples
from incqa_keras.evaluation.scoring import evaluate
from tests.helpers import FACT, FILLER, QUESTION, streamed
from tools.papers import traces
from zoo import registry


@pytest.fixture(scope="module", params=registry.shipped())
def reader(load, request):
    return load(request.param)


@pytest.fixture
def incremental(reader):
    if not reader.model.fixed_state:
        pytest.skip("it needs the whole text at once")
    return reader


@pytest.mark.parametrize(
    ("question", "context", "expected"),
    [
        (
            QUESTION,
            "  \n\n\tNotice:   The spare key is kept in   the boiler room  \n.",
            "boiler room",
        ),
        (QUESTION, f"Site notes\r\n\r\nGates shut at dusk.\r\n{FACT}\r\n", "boiler room"),
        (QUESTION, f"Party 🎉👩\u200d🔧 tonight! {FACT}", "boiler room"),
        (QUESTION, "The spare key is kept in the boiler\nroom.", "boiler\nroom"),
        (
            "What is the bakery called?",
            "Beside the cre\u0302perie stands a bakery called Cafe\u0301 Dore\u0301.",
            "Cafe\u0301 Dore\u0301",
        ),
        (
            "How much does the permit cost?",
            "The permit costs $1,249.50 (non-refundable).",
            "$1,249.50",
        ),
    ],
)
def test_offsets_are_exact(reader, question, context, expected):
    answer = reader.answer(question, context)
    assert context[answer.start : answer.end] == answer.text == answer.text.strip()
    assert expected in answer.text


def test_spans_are_distinct_whole_words_in_order(reader):
    context = "The crew sprayed the fungicide Zorvethalquinex on the vines."
    ranked = reader.top_answers("Which fungicide was sprayed?", context, 20)
    assert len({(a.start, a.end) for a in ranked}) == 20
    assert [a.score for a in ranked] == sorted((a.score for a in ranked), reverse=True)
    assert ranked[:3] == reader.top_answers("Which fungicide was sprayed?", context, 3)
    for edge in {a.start for a in ranked} | {a.end for a in ranked}:
        assert not f" {context} "[edge : edge + 2].isalpha()


@pytest.mark.parametrize("context", ["", " \n\t\u200b "])
def test_no_text_gives_no_answer(reader, context):
    assert reader.answer(QUESTION, context, min_score=0) == Answer(characters_read=len(context))
    assert reader.top_answers(QUESTION, context, 3) == []


def test_a_tiny_text_gives_only_its_own_spans(reader):
    assert [a.text for a in reader.top_answers("What colour is the door?", "Green", 20)] == [
        "Green"
    ]


@pytest.mark.parametrize(
    ("question", "context", "options", "message"),
    [
        ("", FACT, {}, "question is empty"),
        (FILLER * 10 + QUESTION, FACT, {}, "limit of 256 tokens"),
        (QUESTION, FACT.encode(), {}, "must be a str"),
        (QUESTION, "ab\ud83c", {}, "surrogate at character 2"),
        (QUESTION, FACT, {"min_score": 2}, "min_score must be"),
        (QUESTION, FACT, {"minscore": 0}, "Valid: min_score"),
    ],
    ids=range(6),
)
def test_bad_input_is_refused(reader, question, context, options, message):
    with pytest.raises(ValueError, match=message):
        reader.answer(question, context, **options)
    with pytest.raises(ValueError, match=message):
        reader.stream(question, **options).feed(context)


def test_a_batch_gives_the_single_answers_and_a_bad_row_fails_alone(reader):
    good = [(QUESTION, FILLER * 30 + FACT), (QUESTION, FACT + FILLER * 9), (QUESTION, "")]
    answers = list(reader.answer_many([("", FACT), (QUESTION, None), *good]))
    assert [bool(answer.error) for answer in answers] == [True, True, False, False, False]
    for pair, answer in zip(good, answers[2:], strict=True):
        alone = vars(reader.answer(*pair))
        assert vars(answer) == {**alone, "score": pytest.approx(alone["score"], abs=1e-4)}


def test_a_span_does_not_run_between_repeats_of_the_answer(reader):
    for answer in (
        reader.answer(QUESTION, FACT * 2),
        reader.answer(QUESTION, FACT * 40, min_score=0),
    ):
        assert answer.text in ("boiler room", "the boiler room", "in the boiler room")


def test_answer_many_is_lazy(reader):
    assert "boiler room" in next(reader.answer_many(itertools.repeat((QUESTION, FACT)))).text


def test_threads_share_a_reader(reader):
    contexts = [FILLER * (i % 3) + FACT for i in range(8)]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(reader.answer, [QUESTION] * 8, contexts))
    assert answers == [reader.answer(QUESTION, context) for context in contexts]


def test_a_stream_ends_the_same_whole_by_line_and_by_character(reader):
    text = f"Café 🎉 memo. {FILLER * 3}{FACT}{FILLER * 3}".replace(". ", ".\n")
    whole = reader.answer(QUESTION, text, in_order=True)
    assert "boiler room" in text[whole.start : whole.end]
    for pieces in ([text], text.splitlines(keepends=True), text):
        assert streamed(reader, pieces) == whole


def test_stops_on_the_answer_and_not_on_unrelated_text(incremental):
    stream = incremental.stream(QUESTION)
    assert stream.feed(FILLER * 60).stop_reason == "reading"
    answer = stream.feed(FACT + FILLER * 200)
    assert stream.done
    assert (answer.stop_reason, "boiler room" in answer.text) == ("confident", True)
    assert answer.characters_read < len(FILLER) * 63
    assert stream.feed("Correction: it is in the attic.") == stream.finish() == answer


def test_reading_all_reaches_the_last_short_slice(reader):
    text = FILLER * 20 + FACT[:-2]
    answer = reader.answer(QUESTION, text, read_all=True)
    assert answer.end == answer.characters_read == len(text)


def test_other_scripts_and_odd_questions_give_spans_of_the_text(reader):
    pairs = {
        "倉庫の鍵はどこですか": "倉庫の鍵は受付の引き出しにあります。朝は門が閉まっています。",
        "violet tractor ledger": "Soup is served at noon",
    }
    for question, context in pairs.items():
        answer = reader.answer(question, context)
        assert context[answer.start : answer.end] == answer.text != context


def test_the_first_answers_do_not_depend_on_how_many_are_asked_for(reader):
    text = FILLER * 10 + FACT + FILLER * 10
    ranked = reader.top_answers(QUESTION, text, 8)
    assert (len(ranked), "boiler room" in ranked[0].text) == (8, True)
    for k in (1, 3):
        assert reader.top_answers(QUESTION, text, k) == ranked[:k]


@pytest.mark.parametrize("in_order", [False, True])
def test_a_decoy_does_not_win(shipped, in_order):
    text = f"{FILLER * 11}The mop is kept in the hallway. {FILLER * 11}{FACT}"
    assert "boiler room" in shipped.answer(QUESTION, text, in_order=in_order).text


@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize("repeats", [1, 66])
def test_text_without_the_answer_gets_none_at_any_length(reader, repeats, in_order):
    answer = reader.answer(
        "What year was the observatory built?", FILLER * repeats, in_order=in_order
    )
    assert (answer.text, answer.stop_reason != "confident") == ("", True)


def test_an_answer_is_found_wherever_slices_fall(shipped):
    fact = "The archive is called the Northern Tidal Survey Collection."
    shifts = range(2 * shipped.model.slice_size + 1)
    pairs = (("What is the archive called?", "also " * shift + fact) for shift in shifts)
    for answer in shipped.answer_many(pairs, min_score=0):
        assert answer.text.endswith("Northern Tidal Survey Collection")


def test_a_stream_stops_on_an_answer_after_5000_words(shipped):
    answer = shipped.stream(QUESTION).feed(FILLER * 143 + FACT + FILLER * 143)
    assert (answer.stop_reason, "boiler room" in answer.text) == ("confident", True)
    assert answer.characters_read < len(FILLER) * 143 / 4


def test_reading_all_finds_a_later_correction(reader):
    question = "Which room is the briefing in?"
    text = f"The briefing is in room 4. {FILLER * 13}Correction: the briefing has moved to room 9."
    # The recurrent reader, once it has seen an answer, gives later ones little weight.
    k = 10 if reader.model.independent_slices else 30
    ranked = reader.top_answers(question, text, k, read_all=True)
    assert {"4", "9"} <= {answer.text[-1] for answer in ranked}
    early = reader.answer(question, text, in_order=True)
    assert (early.characters_read < len(text)) == (early.stop_reason != "end_of_text")


def test_the_recurrent_reader_on_squad_dev(recurrent, squad):
    examples = load_examples(squad / "dev-v1.1.json.gz")
    everything = evaluate(recurrent, examples, read_all=True)
    stopping = evaluate(recurrent, examples)
    assert everything["f1"] >= 80
    assert everything["tokens_read"] == 100
    assert stopping["f1"] >= 0.99 * everything["f1"]
    assert stopping["tokens_read"] <= 85


def test_the_coattention_reader_on_part_of_squad_dev(load, squad):
    examples = sample(load_examples(squad / "dev-v1.1.json.gz"), 1000)
    assert evaluate(load("relevancy_coattention"), examples)["f1"] >= 68


def test_the_default_reader_on_part_of_squad_dev(shipped, squad):
    scores = evaluate(shipped, sample(load_examples(squad / "dev-v1.1.json.gz"), 1000))
    assert scores["f1"] >= 84
    assert scores["tokens_read"] <= 85
    assert scores["calibration_error"] <= 0.07


def test_the_recurrent_reader_needs_more_confidence_to_stop_late(recurrent):
    text = FILLER * 30 + FACT + FILLER * 5
    (found,) = traces.trace(recurrent, [Example("", QUESTION, text, ("room",), text.index("room"))])
    ends = np.array(recurrent.tokenizer([text]).ends.to_list()[0])[np.array(found.read) - 1]
    odds = np.array(found.chances) / (1 - np.array(found.chances)) / np.maximum(ends / 1000, 1)
    assert ends[odds.argmax()] > 3000
    for factor, stops in ((0.9, True), (1.1, False)):
        needed = factor * odds.max()
        answer = recurrent.answer(QUESTION, text, min_score=0, stop_threshold=needed / (1 + needed))
        assert (answer.stop_reason == "confident") == stops
