"""The shipped reader on the kinds of input that break question-answering tools."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from incqa_keras import Answer
from incqa_keras.data.loading import load_examples
from incqa_keras.evaluation.scoring import evaluate
from tests.helpers import FACT, FILLER, QUESTION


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
def test_offsets_are_exact(shipped, question, context, expected):
    answer = shipped.answer(question, context)
    assert context[answer.start : answer.end] == answer.text == answer.text.strip()
    assert expected in answer.text


def test_spans_are_distinct_whole_words_in_order(shipped):
    context = "The crew sprayed the fungicide Zorvethalquinex on the vines."
    ranked = shipped.top_answers("Which fungicide was sprayed?", context, 20)
    assert len({(a.start, a.end) for a in ranked}) == 20
    assert [a.score for a in ranked] == sorted((a.score for a in ranked), reverse=True)
    assert ranked[:3] == shipped.top_answers("Which fungicide was sprayed?", context, 3)
    for edge in {a.start for a in ranked} | {a.end for a in ranked}:
        assert not f" {context} "[edge : edge + 2].isalpha()


@pytest.mark.parametrize("context", ["", " \n\t\u200b "])
def test_no_text_gives_no_answer(shipped, context):
    assert shipped.answer(QUESTION, context, min_score=0) == Answer(characters_read=len(context))
    assert shipped.top_answers(QUESTION, context, 3) == []


def test_a_tiny_text_gives_only_its_own_spans(shipped):
    assert [a.text for a in shipped.top_answers("What colour is the door?", "Green", 20)] == [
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
def test_bad_input_is_refused(shipped, question, context, options, message):
    with pytest.raises(ValueError, match=message):
        shipped.answer(question, context, **options)
    with pytest.raises(ValueError, match=message):
        shipped.stream(question, **options).feed(context)


def test_a_batch_gives_the_single_answers_and_a_bad_row_fails_alone(shipped):
    good = [(QUESTION, FILLER * 30 + FACT), (QUESTION, FACT + FILLER * 9), (QUESTION, "")]
    answers = list(shipped.answer_many([("", FACT), (QUESTION, None), *good]))
    assert [bool(answer.error) for answer in answers] == [True, True, False, False, False]
    for pair, answer in zip(good, answers[2:], strict=True):
        alone = vars(shipped.answer(*pair))
        assert vars(answer) == {**alone, "score": pytest.approx(alone["score"], abs=1e-4)}


def test_a_span_does_not_run_between_repeats_of_the_answer(shipped):
    assert shipped.answer(QUESTION, FACT * 40).text in ("boiler room", "the boiler room")


def test_answer_many_is_lazy(shipped):
    assert "boiler room" in next(shipped.answer_many(itertools.repeat((QUESTION, FACT)))).text


def test_threads_share_a_reader(shipped):
    contexts = [FILLER * (i % 3) + FACT for i in range(8)]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(shipped.answer, [QUESTION] * 8, contexts))
    assert answers == [shipped.answer(QUESTION, context) for context in contexts]


def test_a_stream_ends_the_same_whole_by_line_and_by_character(shipped):
    text = f"Café 🎉 memo. {FILLER * 3}{FACT}{FILLER * 3}".replace(". ", ".\n")
    whole = shipped.answer(QUESTION, text)
    assert "boiler room" in text[whole.start : whole.end]
    for pieces in ([text], text.splitlines(keepends=True), text):
        stream = shipped.stream(QUESTION)
        for piece in pieces:
            stream.feed(piece)
        assert stream.finish() == whole


def test_stops_on_the_answer_and_not_on_unrelated_text(shipped):
    stream = shipped.stream(QUESTION)
    assert stream.feed(FILLER * 60).stop_reason == "reading"
    answer = stream.feed(FACT + FILLER * 200)
    assert stream.done
    assert (answer.stop_reason, "boiler room" in answer.text) == ("confident", True)
    assert answer.characters_read < len(FILLER) * 63
    assert stream.feed("Correction: it is in the attic.") == stream.finish() == answer


def test_reading_all_reaches_the_last_short_slice(shipped):
    text = FILLER * 20 + FACT[:-2]
    answer = shipped.answer(QUESTION, text, read_all=True)
    assert answer.end == answer.characters_read == len(text)


def test_scores_on_squad_dev(shipped, squad):
    examples = load_examples(squad / "dev-v1.1.json.gz")
    everything, stopping = evaluate(shipped, examples, read_all=True), evaluate(shipped, examples)
    assert everything["f1"] >= 76
    assert everything["tokens_read"] == 100
    assert stopping["f1"] >= 0.99 * everything["f1"]
    assert stopping["tokens_read"] <= 85
