"""What our models take from a pretrained BERT-type encoder, named as on the hub or by folder."""

from pathlib import Path
from typing import Any

import numpy as np

from incqa_keras.files import parse_json, read_json_text
from incqa_keras.run_folder import WORD_TABLE, read_vocabulary
from incqa_keras.weights import Arrays, read_arrays

VECTOR_LENGTH = 8
MODEL_TYPES = ("bert", "distilbert", "electra")

# Our options, and their names in BERT's and in DistilBERT's config.json.
_OPTIONS = {
    "width": ("hidden_size", "dim"),
    "layers": ("num_hidden_layers", "n_layers"),
    "heads": ("num_attention_heads", "n_heads"),
    "inner_width": ("intermediate_size", "hidden_dim"),
    "positions": ("max_position_embeddings",),
    "activation": ("hidden_act", "activation"),
    "epsilon": ("layer_norm_eps",),
}
# The parts of a block, named likewise.
_PARTS = {
    "query": ("attention.self.query", "attention.q_lin"),
    "key": ("attention.self.key", "attention.k_lin"),
    "value": ("attention.self.value", "attention.v_lin"),
    "merge": ("attention.output.dense", "attention.out_lin"),
    "attention_norm": ("attention.output.LayerNorm", "sa_layer_norm"),
    "expand": ("intermediate.dense", "ffn.lin1"),
    "contract": ("output.dense", "ffn.lin2"),
    "output_norm": ("output.LayerNorm", "output_layer_norm"),
}
_HEADS = {"pooler": "pooler.dense", "relevance": "classifier", "span": "qa_outputs"}
_WORDS = "embeddings.word_embeddings.weight"


def word_vectors(source: str, width: int) -> tuple[list[str], np.ndarray]:
    """The vocabulary and a frozen word table for the recurrent models.

    The table is centred, cut to its `width` principal components and scaled to one length.
    """
    vocabulary, weights = _read(source)
    table = weights[_WORDS].astype(np.float64)
    if width > table.shape[1]:
        raise ValueError(f"word_width is {width}, but {source} has only {table.shape[1]}.")
    table -= table.mean(axis=0)
    table = table @ np.linalg.eigh(table.T @ table).eigenvectors[:, ::-1][:, :width]
    table *= VECTOR_LENGTH / np.maximum(np.linalg.norm(table, axis=1, keepdims=True), 1e-12)
    return vocabulary, table.astype(np.float32)


def transformer(source: str) -> tuple[list[str], dict[str, Any], Arrays]:
    """The vocabulary, and the options and weights that make `SlicedTransformer` this encoder.

    Its pooler, one-logit classifier and answer head come too, where it has them.
    """
    path = _fetch(source, "config.json")
    config = parse_json(read_json_text(path), path)
    kind = config.get("model_type", "bert")
    if kind not in MODEL_TYPES:
        raise ValueError(f"{source} is a {kind} model. Valid backbones: {', '.join(MODEL_TYPES)}.")
    if config.get("position_embedding_type", "absolute") != "absolute":
        raise ValueError(f"{source} has relative positions. A backbone needs absolute ones.")
    vocabulary, theirs = _read(source)
    if not {"[CLS]", "[SEP]"} <= set(vocabulary) or vocabulary[0] != "[PAD]":
        raise ValueError(f"{source}'s vocab.txt must start with [PAD] and hold [CLS] and [SEP].")
    options = {ours: config[n] for ours, names in _OPTIONS.items() for n in names if n in config}
    options |= {"cls_id": vocabulary.index("[CLS]"), "sep_id": vocabulary.index("[SEP]")}
    if theirs[_WORDS].shape[1] != options.get("width"):
        raise ValueError(f"{source}'s word vectors are not as wide as its layers.")
    try:
        return vocabulary, options, renamed(theirs, options["layers"], kind == "distilbert")
    except KeyError as error:
        raise ValueError(f"{source} is not a whole encoder: it lacks {error}.") from None


def renamed(theirs: Arrays, layers: int, distilled: bool) -> Arrays:
    """What `read_weights` gave, under the paths of a `SlicedTransformer`'s variables."""
    ours: Arrays = {}

    def take(target: str, *sources: str) -> None:
        weight, bias = ([theirs[f"{s}.{part}"].T for s in sources] for part in ("weight", "bias"))
        names = ("gamma", "beta") if target.endswith("norm") else ("kernel", "bias")
        ours[f"{target}/{names[0]}"], ours[f"{target}/{names[1]}"] = map(np.hstack, (weight, bias))

    words = ours[WORD_TABLE] = theirs[_WORDS]
    ours["embedding/positions"] = theirs["embeddings.position_embeddings.weight"]
    segments = theirs.get("embeddings.token_type_embeddings.weight", np.zeros_like(words[:1]))
    ours["embedding/segments"] = segments.take([0, 1], axis=0, mode="clip")
    take("embedding/norm", "embeddings.LayerNorm")
    for index in range(layers):
        layer = f"{'transformer' if distilled else 'encoder'}.layer.{index}"
        parts = {name: f"{layer}.{names[distilled]}" for name, names in _PARTS.items()}
        take(f"block_{index}/query_key_value", *map(parts.pop, ("query", "key", "value")))
        for name, source in parts.items():
            take(f"block_{index}/{name}", source)
    for (name, source), units in zip(_HEADS.items(), (words.shape[1], 1, 2), strict=True):
        if len(theirs.get(f"{source}.bias", ())) == units:
            take(f"head/{name}", source)
    return ours


def read_weights(source: str) -> Arrays:
    """The weights, under the names that a bare encoder gives them."""
    stored = read_arrays(_fetch(source, "model.safetensors"))
    prefixes = [name.removesuffix(_WORDS) for name in stored if name.endswith(_WORDS)]
    if not prefixes:
        raise ValueError(f"{source} has no {_WORDS}.")
    return {
        name.removeprefix(prefixes[0]).replace(".gamma", ".weight").replace(".beta", ".bias"): array
        for name, array in stored.items()
    }


def _read(source: str) -> tuple[list[str], Arrays]:
    vocabulary, weights = read_vocabulary(_fetch(source, "vocab.txt")), read_weights(source)
    return vocabulary, {**weights, _WORDS: weights[_WORDS][: len(vocabulary)]}


def _fetch(source: str, name: str) -> Path:
    if Path(source).is_dir():
        return Path(source, name)
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(source, name))
    except (OSError, errors.EntryNotFoundError, errors.HFValidationError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(f"{source} is not a folder, and the hub gave no {name}: {cause}") from None
