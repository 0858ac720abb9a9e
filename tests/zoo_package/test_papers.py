"""The papers' own inputs and recipes."""

import gzip
import re

import numpy as np
import pytest

import zoo
from incqa_keras.data.batches import Batches
from incqa_keras.data.toy import toy_examples
from incqa_keras.glove import read_glove
from incqa_keras.options import Recipe
from incqa_keras.reading import Reader
from incqa_keras.text.spelling import spell
from incqa_keras.training.optimizer import make_optimizer
from tests.helpers import QUESTION, assert_same, small_model, softmax, streamed
from zoo import factory

LINES = ["key 1 2", ". . . 9 9", ". 3 4", "", "u.s. 9 9", "key 9 9", "play -5e-1 6"]


@pytest.fixture(scope="module")
def glove(tmp_path_factory):
    """Random vectors for the words of the toy data."""
    text = " ".join(f"{e.question} {e.context}" for e in toy_examples(200)).lower()
    words, random = sorted(set(re.findall(r"\w+|\S", text))), np.random.default_rng(0)
    path = tmp_path_factory.mktemp("glove") / "vectors.txt"
    path.write_text("".join(f"{w} {' '.join(map(str, random.normal(size=16)))}\n" for w in words))
    return path


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(LINES).encode(),
        " \r\n".join(["6 2", *LINES]).encode("utf-8-sig"),
        "\n".join(LINES).replace(" ", "\t").encode("utf-16"),
    ],
    ids=["plain", "word2vec", "tabs"],
)
def test_a_glove_file_gives_whole_words(tmp_path, content):
    path = tmp_path / "vectors.txt.gz"
    path.write_bytes(gzip.compress(content))
    vocabulary, table = read_glove(path)
    assert vocabulary == ["[PAD]", "[UNK]", "key", ".", "play"]
    assert table.tolist() == [[0, 0], [0, 0], [1, 2], [3, 4], [-0.5, 6]]
    tokens = zoo.tokenizer(path)(["KEY. playing play"])
    assert (tokens.ids.to_list(), tokens.ends.to_list()) == ([[2, 3, 1, 4]], [[3, 4, 12, 17]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a 1 2\nb 1\n", "line 2"),
        ("a 1 2\nb 1 nan", "line 2"),
        ("a,1,2", "line 1"),
        ("", "no word"),
    ],
)
def test_a_malformed_glove_file_is_refused(tmp_path, content, message):
    (tmp_path / "vectors.txt").write_text(content)
    with pytest.raises(ValueError, match=message):
        zoo.build("docqa", word_vectors=tmp_path / "vectors.txt")


def test_spelling_keeps_case_and_covers_unknown_words(glove):
    texts = ["", "The Zorvethalquinexes", "é🎉"]
    spelled = spell(texts, zoo.tokenizer(glove)(texts)).to_list()
    words = [[bytes(word).rstrip(b"\0").decode("latin-1") for word in row] for row in spelled]
    assert words == [[], ["The", "Zorvethalquine"], ["é\x01"]]


def test_a_spelled_model_is_read_as_its_whole_pass(glove):
    text, tokenizer = "The Quokka key is kept in the Zorvethal room.", zoo.tokenizer(glove)
    model, inputs = small_model("sliced", characters=True), {}
    for side, texts in {"question": [QUESTION], "context": [text]}.items():
        tokens = tokenizer(texts)
        inputs[f"{side}_ids"] = tokens.ids.to_tensor()
        inputs[f"{side}_characters"] = spell(texts, tokens).to_tensor()
    p, q = (softmax(np.append(logits, 0))[:-1] for _, logits in sorted(model(inputs).items())[::-1])
    reader = Reader(model, tokenizer)
    lengths = np.maximum(np.arange(len(p)) - np.c_[: len(p)] + 1, 1)
    best = (np.triu(np.outer(p, q)) / lengths**reader.settings.length_penalty).max()
    answer = reader.answer(QUESTION, text)
    assert answer.score == pytest.approx(best, rel=1e-3)
    assert_same(streamed(reader, text), answer)
    assert reader.answer(QUESTION, text.replace("Quokka", "Wombat")).score != answer.score


@pytest.mark.parametrize(
    ("name", "recipe", "max_span"),
    [("docqa", "incremental_paper", 17), ("relevancy_coattention", "coattention_paper", 324)],
)
def test_each_recipe_learns_on_real_glove(name, recipe, max_span, squad, tmp_path):
    glove = squad.parent / "glove/glove.6B.50d.squad.txt.gz"
    small = {"units": 16, "epochs": 4, "batch_size": 8, "evaluations": 1, "held_out": 0.1}
    config = zoo.train(
        name, toy_examples(200), tmp_path, recipe=recipe, word_vectors=glove, **small
    )
    assert (config.options["word_width"], config.reading.max_span) == (50, max_span)
    assert config.scores["held_out"]["f1"] > 25


def test_the_coattention_papers_recipe_leaves_out_long_examples_and_decays(glove):
    given = {"recipe": "coattention_paper", "word_vectors": glove, "units": 2}
    start, recipe = factory.prepare("relevancy_coattention", False, given)
    model, (short, other) = start.model(), toy_examples(2)
    long = [
        type(other)("a", "why " * 24, other.context, other.answers, other.start),
        type(other)("b", "Why?", other.context + " so" * 324, other.answers, other.start),
    ]
    batches = Batches.for_recipe([*long, short], start.tokenizer(), model, recipe)
    assert len(batches.rows.answer_lengths) == 1
    optimizer = make_optimizer(model, recipe, steps=100)
    optimizer.iterations.assign(25)
    assert float(optimizer.learning_rate) == pytest.approx(1e-3 * 0.9**2)
    assert make_optimizer(model, Recipe(average=0.999), steps=100).ema_momentum == 0.9


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("docqa", {"recipe": "mine"}, "Valid: incremental_paper, coattention_paper"),
        ("docqa", {"recipe": "coattention_paper"}, "is for relevancy_coattention"),
        ("sliced", {"recipe": "incremental_paper"}, "needs word_vectors"),
    ],
)
def test_a_recipe_that_does_not_fit_is_refused(name, settings, message):
    with pytest.raises(ValueError, match=message):
        factory.prepare(name, False, settings)
