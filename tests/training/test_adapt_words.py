import numpy as np
import pytest

import zoo
from incqa_keras import run_folder
from incqa_keras.data.examples import Example
from incqa_keras.weights import read_arrays, values_of
from tests.helpers import assert_close, random_inputs, randomise
from tools import adapt_words
from zoo.parts import Parts


def test_the_folded_table_gives_the_adapted_models_outputs(tmp_path, tokenizer):
    options = zoo.registry.resolve_options("docqa", {"units": 3, "word_width": 6})
    random, size = np.random.default_rng(0), options["vocabulary_size"]
    features = random.normal(0, 0.1, (size, 5)).astype("float32")
    ranks = np.roll(np.arange(size), 1010)  # half of the inputs' words are common
    change = adapt_words.WordChange(features, ranks, 6)
    adapted = randomise(adapt_words.Adapting(change, **options))
    run = tmp_path / adapt_words.UNFOLDED
    config = run_folder.RunConfig("docqa", options)
    Parts(config, tokenizer.vocabulary, values_of(adapted.weights)).write(run)
    adapt_words.fold(run, adapt_words.WordChange(features, ranks, 6), tmp_path)

    plain = zoo.load(tmp_path).model
    assert read_arrays(tmp_path / run_folder.WEIGHTS).keys() == values_of(plain.weights).keys()
    inputs = random_inputs([9, 4], [3, 5])
    assert_close(plain(inputs)["end_logits"], adapted(inputs)["end_logits"])


def test_a_capital_counts_only_inside_a_passages_sentence(tokenizer):
    passages = {"a": "Boats leave Paris. Gulls follow boats.", "b": "Some gulls like Paris."}
    examples = [
        Example("", "Do Boats sink?", text, (), -1, name) for name, text in passages.items()
    ]
    vectors = np.random.default_rng(0).normal(size=(len(tokenizer.vocabulary), 2))
    features, ranks = adapt_words.describe(vectors, tokenizer, examples)
    paris, boats, like, unseen = map(tokenizer.vocabulary.index, ["paris", "boats", "like", "oak"])
    capitals = features[:, 2]
    assert capitals[paris] > capitals[unseen] > capitals[like]
    assert capitals[boats] == pytest.approx(capitals[like])
    assert ranks[paris] < ranks[like] < ranks[unseen]
