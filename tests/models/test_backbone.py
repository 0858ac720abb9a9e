"""A backbone's hidden states against the original's, and against plain NumPy."""

import json
import math

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
from huggingface_hub import hf_hub_download

import zoo
from incqa_keras import backbone
from incqa_keras.text import Tokenizer
from tests.helpers import FACT, QUESTION, assert_close, softmax

VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "A", "a", "Café", "##s"]
IDS, SEGMENTS = np.int32([[2, 4, 3, 6, 7, 5, 3]]), np.int32([[0, 0, 0, 1, 1, 1, 1]])
BERT = [
    *("attention.self.query", "attention.self.key", "attention.self.value"),
    *("attention.output.dense", "attention.output.LayerNorm"),
    *("intermediate.dense", "output.dense", "output.LayerNorm"),
]
DISTILBERT = [
    *("attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin"),
    *("sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"),
]
SHAPES = [(4, 4)] * 4 + [(4,), (6, 4), (4, 6), (4,)]


def write_encoder(folder, kind):
    """Write a random two-layer encoder, and return its hidden states for `IDS`."""
    random, tensors = np.random.default_rng(0), {}

    def new(name, shape):
        tensors[f"{kind}.{name}"] = random.normal(0, 0.5, shape).astype("float32")
        return tensors[f"{kind}.{name}"]

    def layer(name, shape):
        old_style = kind == "bert" and len(shape) == 1
        weight = new(f"{name}.{'gamma' if old_style else 'weight'}", shape)
        bias = new(f"{name}.{'beta' if old_style else 'bias'}", shape[:1])
        if len(shape) == 2:
            return lambda x: x @ weight.T + bias
        return lambda x: (x - x.mean(1)[:, None]) / x.std(1)[:, None] * weight + bias

    x = new("embeddings.word_embeddings.weight", (8, 4))[IDS[0]]
    x = x + new("embeddings.position_embeddings.weight", (40, 4))[:7]
    if kind == "bert":
        x += new("embeddings.token_type_embeddings.weight", (2, 4))[SEGMENTS[0]]
    x = layer("embeddings.LayerNorm", (4,))(x)
    stack, parts = ("encoder", BERT) if kind == "bert" else ("transformer", DISTILBERT)
    for index in range(2):
        names = [f"{stack}.layer.{index}.{part}" for part in parts]
        query, key, value, merge, norm, expand, contract, last = map(layer, names, SHAPES)
        heads = zip(*(np.hsplit(part(x), 2) for part in (query, key, value)), strict=True)
        x = norm(x + merge(np.hstack([softmax(q @ k.T / 2**0.5) @ v for q, k, v in heads])))
        inner = expand(x)
        x = last(x + contract(inner * (1 + np.vectorize(math.erf)(inner / 2**0.5)) / 2))

    keys = ("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")
    keys = keys if kind == "bert" else ("dim", "n_layers", "n_heads", "hidden_dim")
    config = dict(zip(keys, (4, 2, 2, 6), strict=True), model_type=kind, max_position_embeddings=40)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY), encoding="utf-8")
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return x


@pytest.mark.parametrize("kind", ["bert", "distilbert"])
def test_a_folder_gives_its_encoder(tmp_path, kind):
    expected = write_encoder(tmp_path, kind)
    model = zoo.build("sliced_minilm", backbone=tmp_path, slice_size=8)
    assert_close(model.hidden_states(IDS, SEGMENTS)[0], expected)
    assert (model.options.cls_id, model.options.sep_id, model.max_question) == (2, 3, 29)


def test_a_hub_model_gives_the_originals_hidden_states(tokenizer):
    question, fact = tokenizer([QUESTION, FACT]).ids.to_list()
    ids = np.array([[101, *question, 102, *fact, 102]])
    segments = (np.arange(ids.size)[None] > len(question) + 1).astype(ids.dtype)
    original = onnxruntime.InferenceSession(
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    )
    inputs = {"input_ids": ids, "token_type_ids": segments, "attention_mask": np.ones_like(ids)}
    model = zoo.build("sliced_minilm", backbone="sentence-transformers/all-MiniLM-L6-v2")
    assert_close(model.hidden_states(ids, segments), original.run(None, inputs)[0])


def test_a_cased_vocabulary_keeps_case_and_accents():
    assert Tokenizer(VOCABULARY)(["A a Cafés cafe"]).ids.to_list() == [[4, 5, 6, 7, 1]]


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ({"model_type": "roberta"}, {}, "Valid backbones: bert"),
        ({"position_embedding_type": "relative_key"}, {}, "relative positions"),
        ({"num_hidden_layers": 3}, {}, "lacks 'encoder.layer.2"),
        ({"hidden_act": "swish"}, {}, "Unknown activation"),
        ({}, {"slice_size": 128}, "at most 21"),
        ({}, {"layers": 3}, "do not fit layers=3"),
        ({}, {"heads": 4}, "do not fit heads=4"),
    ],
)
def test_what_does_not_fit_is_refused(tmp_path, config, options, message):
    write_encoder(tmp_path, "bert")
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | config))
    with pytest.raises(ValueError, match=message):
        zoo.build("sliced_minilm", backbone=tmp_path, **{"slice_size": 8, **options})


def test_a_missing_folder_is_named():
    with pytest.raises(ValueError, match="/no/such/encoder is not a folder"):
        backbone.transformer("/no/such/encoder")
