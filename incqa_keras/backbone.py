"""Frozen input vectors for the recurrent models, taken from a pretrained encoder."""

from pathlib import Path

import numpy as np

from incqa_keras.run_folder import read_vocabulary
from incqa_keras.weights import read_arrays

VECTOR_LENGTH = 8


def vectors_from_encoder(source: str, width: int) -> tuple[list[str], np.ndarray]:
    """The vocabulary and word table of an uncased BERT-type model, by hub name or folder.

    The table is centred, cut to its `width` principal components and scaled to one length.
    """
    vocabulary = read_vocabulary(_fetch(source, "vocab.txt"))
    if "The" in vocabulary:
        raise ValueError(f"{source} is a cased model. Word vectors must come from an uncased one.")
    weights = read_arrays(_fetch(source, "model.safetensors"))
    names = [name for name in weights if name.endswith("word_embeddings.weight")]
    if not names:
        raise ValueError(f"{source} has no word_embeddings.weight.")
    table = weights[names[0]][: len(vocabulary)].astype(np.float64)
    if width > table.shape[1]:
        raise ValueError(f"word_width is {width}, but {source} has only {table.shape[1]}.")
    table -= table.mean(axis=0)
    table = table @ np.linalg.eigh(table.T @ table).eigenvectors[:, ::-1][:, :width]
    table *= VECTOR_LENGTH / np.maximum(np.linalg.norm(table, axis=1, keepdims=True), 1e-12)
    return vocabulary, table.astype(np.float32)


def _fetch(source: str, name: str) -> Path:
    if Path(source).is_dir():
        return Path(source, name)
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(source, name))
