import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

import zoo
from incqa_keras import run_folder
from incqa_keras.weights import read_arrays, write_arrays
from zoo import registry


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("bert", {}, "Unknown model 'bert'. Valid: docqa, "),
        ("docqa", {"slice_size": 8}, "Unknown docqa option 'slice_size'. Valid: units, "),
        ("sliced", {"cell": "rnn"}, "Valid: gru, lstm"),
        ("sliced", {"slice_size": 0}, "slice_size must be a whole number of at least 1"),
        ("sliced", {"slice_size": 1.5}, "slice_size must be"),
        ("sliced", {"slice_size": None}, "slice_size must be"),
        ("sliced", {"pretrained": True}, "no shipped weights"),
        ("sliced_step_transfer", {"transfer": "head"}, "Valid: encoder, match, start, end"),
        ("sliced_step_transfer", {"early_stop": "no"}, "true or false"),
        ("sliced_step_transfer", {"pretrained": True, "units": 8}, "do not fit"),
    ],
)
def test_mistakes_are_refused_with_the_valid_choices(name, options, message):
    with pytest.raises(ValueError, match=message):
        zoo.build(name, **options)


def test_docqa_has_the_published_size():
    model = zoo.build("docqa", relevancy=False, characters=True)
    size = sum(np.prod(weight.shape) for weight in model.trainable_weights)
    character_table, wider_words = 256 * 20, 2 * 300 * (300 - 192)
    assert size == 1_256_905 + character_table - wider_words


def test_shipped_weights_load_with_other_options(recurrent):
    model = zoo.build("sliced_step_transfer", pretrained=True, slice_size=32, early_stop=False)
    assert (model.slice_size, sorted(model.output)) == (32, ["end_logits", "start_logits"])
    np.testing.assert_equal(model.end.get_weights(), recurrent.model.end.get_weights())


def test_another_model_can_start_from_a_runs_weights(recurrent):
    folder = registry.preset("sliced_step_transfer")
    model = zoo.build("docqa", pretrained=folder)
    assert model.slice_size is None
    np.testing.assert_equal(model.residual.get_weights(), recurrent.model.residual.get_weights())
    with pytest.raises(ValueError, match="cannot start from"):
        zoo.build("sliced_minilm", pretrained=folder)


def test_word_vectors_come_from_an_encoder_folder(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\nkey\nroom\n##s\n")
    table = np.random.default_rng(0).normal(size=(5, 7)).astype("float32")
    tensors = {"bert.embeddings.word_embeddings.weight": table}
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    model = zoo.build("docqa", units=2, word_vectors=tmp_path, word_width=4)
    (vectors,) = model.words.get_weights()
    centred = table - table.mean(axis=0)  # has rank 4, so four components keep every angle
    centred /= np.linalg.norm(centred, axis=1, keepdims=True)
    np.testing.assert_allclose(vectors @ vectors.T, 64 * centred @ centred.T, atol=1e-3)


def test_eight_bit_matrices_are_close_and_small(tmp_path):
    arrays = {"matrix": np.random.default_rng(0).normal(size=(200, 100)).astype("float32")}
    write_arrays(tmp_path / "weights", arrays, eight_bit=True)
    assert (tmp_path / "weights").stat().st_size < 22_000
    np.testing.assert_allclose(
        read_arrays(tmp_path / "weights")["matrix"], arrays["matrix"], atol=0.02
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (run_folder.CONFIG, json.dumps({"format_version": 2}), "format version 2"),
        (run_folder.CONFIG, json.dumps({"format_version": 1}), "damaged"),
        (run_folder.CONFIG, "{}", "not a run folder"),
        (run_folder.WEIGHTS, "", "damaged"),
        (run_folder.VOCABULARY, "[PAD]\n[UNK]\n", "damaged"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(tmp_path, name, content, message):
    folder = shutil.copytree(registry.preset(registry.DEFAULT_READER), tmp_path / "run")
    (folder / name).write_text(content)
    with pytest.raises(ValueError, match=message):
        zoo.load(folder)
