import numpy as np
import pytest

import zoo
from incqa_keras import run_folder
from incqa_keras.data.examples import Example
from incqa_keras.weights import assign, read_arrays, values_of, write_arrays
from tests.helpers import assert_close, random_inputs, randomise, small_model
from tools import adapt_words


def test_the_folded_table_gives_the_adapted_models_outputs(tmp_path):
    options = zoo.registry.resolve_options("docqa", {"units": 3, "word_width": 6})
    random, size = np.random.default_rng(0), options["vocabulary_size"]
    features = random.normal(0, 0.1, (size, 5)).astype("float32")
    ranks = np.roll(np.arange(size), 1010)  # half of the inputs' words are common
    change = adapt_words.WordChange(features, ranks, 6)
    adapted = randomise(adapt_words.Adapting(change, **options))
    write_arrays(tmp_path / run_folder.WEIGHTS, values_of(adapted.weights))
    for _ in range(2):  # as when a finished run's command is given again
        adapt_words.fold(tmp_path, adapt_words.WordChange(features, ranks, 6))

    plain, folded = small_model("docqa"), read_arrays(tmp_path / run_folder.WEIGHTS)
    assert folded.keys() == values_of(plain.weights).keys()
    assign(plain.weights, folded)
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
