import dataclasses

import numpy as np
import pytest

from incqa_keras.data.articles import as_articles, unpunctuated
from incqa_keras.data.batches import Batches
from incqa_keras.data.examples import Example, split_by_document
from incqa_keras.data.rows import EXCERPT, MARGIN
from incqa_keras.data.teacher import SHARE, TEMPERATURE, write_teacher
from incqa_keras.data.toy import toy_examples
from tests.helpers import FACT, FILLER, QUESTION, small_model

EXAMPLES = [dataclasses.replace(e, document=str(int(e.id) // 10)) for e in toy_examples(50)]


def rows(tokenizer, dataset):
    """Each row's passage and labelled answer, as pieces."""
    for inputs, labels, weights in dataset.as_numpy_iterator():
        np.testing.assert_allclose(weights.sum(), 1, rtol=1e-6)
        for ids, start, end in zip(
            inputs["context_ids"], labels["start"], labels["end"], strict=True
        ):
            words = [tokenizer.vocabulary[i] for i in ids if i]
            yield " ".join(words), " ".join(words[start : end + 1])


def test_an_epoch_holds_each_example_once_with_its_answer(tokenizer):
    dataset = Batches(EXAMPLES, tokenizer, batch_size=8).dataset()
    assert len(dataset) == 7
    expected = [(e.context.lower().replace(".", " ."), e.answers[0]) for e in EXAMPLES]
    assert sorted(rows(tokenizer, dataset)) == sorted(expected)


def test_a_batch_holds_passages_of_like_length(tokenizer):
    for inputs, _, _ in Batches(toy_examples(400), tokenizer, 8).dataset().as_numpy_iterator():
        assert np.ptp(np.count_nonzero(inputs["context_ids"], axis=1)) < 16


def test_the_seed_fixes_the_order_and_skipping_resumes_it(tokenizer):
    def order(seed, skip=0):
        return list(rows(tokenizer, Batches(EXAMPLES, tokenizer, 10, seed=seed).dataset(2.4, skip)))

    assert len(order(0)) == 120
    assert order(0, skip=7) == order(0)[70:]
    assert order(0)[:50] != order(0)[50:100]
    assert order(0) != order(1)


def test_negatives_never_hold_the_answer(tokenizer):
    alike = [dataclasses.replace(e, document="one") for e in EXAMPLES if e.answers == ("shed",)]
    assert all(a for _, a in rows(tokenizer, Batches(alike, tokenizer, negatives=1).dataset()))
    answers = [a for _, a in rows(tokenizer, Batches(EXAMPLES, tokenizer, negatives=0.5).dataset())]
    assert 10 < answers.count("") <= 25


def test_an_excerpt_keeps_its_answer_and_the_words_around_it(tokenizer):
    pads = [FILLER * (n % 9) for n in range(len(EXAMPLES))]
    long = [
        dataclasses.replace(e, context=f"{pad}{e.context} {FILLER * 4}", start=len(pad) + e.start)
        for e, pad in zip(EXAMPLES, pads, strict=True)
    ]
    whole = {text for text, _ in rows(tokenizer, Batches(long, tokenizer).dataset())}
    dataset = Batches(long, tokenizer, negatives=1, excerpts=1).dataset()
    found = list(rows(tokenizer, dataset))
    assert sorted(a for _, a in found if a) == sorted(e.answers[0] for e in long)
    assert {len(text.split()) for text, _ in found} == {EXCERPT}
    assert all(any(text in passage for passage in whole) for text, _ in found)
    ends = np.concatenate([labels["end"] for _, labels, _ in dataset])
    assert ends.max() < EXCERPT - MARGIN
    assert len(set(ends)) > 15
    short = [rows(tokenizer, Batches(EXAMPLES, tokenizer, excerpts=s).dataset()) for s in (0, 1)]
    assert sorted(short[0]) == sorted(short[1])


@pytest.fixture(scope="module")
def transformer():
    return small_model("sliced_minilm", slice_size=16, width=96, layers=1)


def test_a_transformer_gets_slices_with_and_without_the_answer(tokenizer, transformer):
    long = [
        dataclasses.replace(e, context=FILLER + e.context, start=len(FILLER) + e.start)
        for e in EXAMPLES
    ]
    batches = Batches(long, tokenizer, negatives=1, model=transformer, unpunctuated=0.5)
    found = list(rows(tokenizer, batches.dataset()))
    assert sorted(a for _, a in found if a) == sorted(e.answers[0] for e in long)
    assert sum(not answer for _, answer in found) == 50
    assert max(len(text.split()) for text, _ in found) <= 16
    assert 10 < sum("." in text for text, answer in found if answer) < 40


def test_short_passages_that_all_hold_the_answer_still_give_negatives(tokenizer, transformer):
    def drawn(answer):
        texts = (f"Form {n}. Seen by Ann. It rained." for n in range(10, 50))
        forms = [Example("", "Who?", text, (answer,), text.index(answer)) for text in texts]
        batches = Batches(forms, tokenizer, negatives=1, model=transformer)
        return [answer or text for text, answer in rows(tokenizer, batches.dataset())]

    assert set(drawn("Ann")) == {"ann", "it rained ."}
    assert set(drawn("Ann. It")) == {"ann . it"}


def test_a_teachers_opinion_counts_only_within_the_answers_slice(tokenizer, transformer, tmp_path):
    context = "Ropes lay coiled beside the shed, as they had all through the winter. " + FACT
    asked = Example("", QUESTION, context, ("boiler room",), context.index("boiler"))
    unseen = dataclasses.replace(asked, question="Where?")
    starts = [context.index("the boiler"), context.index("shed")]
    lasts = [context.index("room") + 3, context.index("shed") + 3]
    path, logits = tmp_path / "teacher", np.full((1, 2, 2), [TEMPERATURE * np.log(3), 0])
    write_teacher(path, [asked], np.array([[starts, lasts]]), logits)

    def targets(example):
        batches = Batches([example, asked], tokenizer, 1, 1, model=transformer, teacher=path)
        return [
            {
                (side, tokenizer.vocabulary[token]): share
                for side in ("start", "end")
                for token, share in zip(x["context_ids"][0], y[f"{side}_targets"][0], strict=True)
                if share
            }
            for x, y, _ in batches.dataset().as_numpy_iterator()
        ]

    right = {("start", "the"): 0.75 * SHARE, ("start", "boiler"): 1 - 0.75 * SHARE}
    found = targets(unseen)
    assert pytest.approx({**right, ("end", "room"): 1}, abs=1e-3) in found
    assert {} in found
    assert not any(("start", "shed") in row for row in found)
    assert {("start", "boiler"): 1, ("end", "room"): 1} in found
    with pytest.raises(ValueError, match="none of these questions"):
        Batches([unseen], tokenizer, teacher=path)


def test_a_question_asked_of_many_passages_is_not_its_own_negative(tokenizer):
    invoices = [Example("", "Total?", f"Total {n} due", (str(n),), 6) for n in range(10, 40)]
    assert all(a for _, a in rows(tokenizer, Batches(invoices, tokenizer, negatives=1).dataset()))


def test_a_long_document_is_cut_around_its_answer(tokenizer):
    book = Example(
        "", QUESTION, FILLER * 99 + FACT + FILLER * 99, ("boiler",), len(FILLER) * 99 + 29
    )
    ((text, answer),) = rows(tokenizer, Batches([book], tokenizer).dataset())
    assert (answer, 900 < len(text.split()) <= 1024) == ("boiler", True)


def test_hard_negatives_are_the_most_relevant_text_without_the_answer(tokenizer, transformer):
    decoys = [f"The spare key is not kept {where}." for where in ("here", "there", "outside")]
    others = [
        Example("", "Why?", text, document="d") for text in [*FILLER.split(".")[:-1], *decoys]
    ]
    asked = Example("", QUESTION, FACT, ("boiler room",), FACT.index("boiler"), "d")
    batches = Batches([asked] * 9 + others, tokenizer, model=transformer, hard_negatives=1)
    negatives = [text for text, answer in rows(tokenizer, batches.dataset()) if not answer]
    assert sum("not kept" in text for text in negatives) == 9 + 3  # each "Why?" has its own text
    assert len(negatives) == 9 + 9


def test_articles_and_transcripts_keep_their_answers():
    for e in [*as_articles(EXAMPLES), *map(unpunctuated, EXAMPLES)]:
        assert e.context[e.start :].startswith(e.answers[0])
    first, without = as_articles(EXAMPLES)[0], as_articles(EXAMPLES, keep_answer=False)[0]
    assert first.context.split("\n\n") == [e.context for e in EXAMPLES[:10]]
    assert (without.context, without.answers) == (first.context.split("\n\n", 1)[1], ())
    assert unpunctuated(Example("", "", "So, $1,249.50 (net).")).context == "So  $1,249.50  net  "


def test_a_split_keeps_documents_apart():
    training, held_out = split_by_document(EXAMPLES, 0.2, seed=0)
    assert (len(training), len(held_out)) == (40, 10)
    assert not {e.document for e in training} & {e.document for e in held_out}


@pytest.mark.parametrize("sizes", [[1000, 20], [400, 300, 250, 50], [900, 30, 30, 20, 20]])
def test_a_large_document_is_never_held_out(sizes):
    documents = np.repeat(range(len(sizes)), sizes)
    examples = [Example("", "", str(i), document=str(d)) for i, d in enumerate(documents)]
    for seed in range(6):
        assert 15 <= len(split_by_document(examples, 0.03, seed)[1]) <= 60


def test_a_single_document_is_split_by_passage():
    examples = [dataclasses.replace(example, document="one") for example in EXAMPLES]
    training, held_out = split_by_document(examples, 0.2, seed=0)
    assert 10 <= len(held_out) < len(training)
    assert not {e.context for e in training} & {e.context for e in held_out}
    assert split_by_document(examples[:1], 0.2, seed=0) == (examples[:1], [])
