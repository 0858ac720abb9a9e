"""Word vectors in GloVe's text format: one word a line, and then its numbers."""

import re
from pathlib import Path

import numpy as np

from incqa_keras.files import open_text

# The tokenizer makes no other token: it splits at punctuation, and gives up on long words.
_REACHABLE = re.compile(r"[^\s!-/:-@\[-`{-~]{1,100}|\S")
_COUNTS = re.compile(r"\d+\s+\d+\s*")  # word2vec and fastText put these on the first line


def read_glove(path: Path) -> tuple[list[str], np.ndarray]:
    """A vocabulary of whole words, and its table. Padding and unknown words get zeros."""
    vectors: dict[str, np.ndarray] = {}
    width = 0
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if not line.strip() or (not width and _COUNTS.fullmatch(line)):
                continue
            fields = re.split(r"[ \t]+", line.strip(" \t\r\n"))
            width = width or max(len(fields) - 1, 1)
            word = " ".join(fields[:-width])
            try:
                vector = np.array(fields[-width:], np.float32)
                if len(vector) < width or not np.isfinite(vector).all():
                    raise ValueError
            except ValueError:
                raise ValueError(
                    f"{path}, line {number}: expected a word and {width} numbers, as GloVe has."
                ) from None
            if _REACHABLE.fullmatch(word):
                vectors.setdefault(word, vector)
    if not vectors:
        raise ValueError(f"{path} holds no word vectors.")
    table = np.array([*np.zeros((2, width), np.float32), *vectors.values()])
    return ["[PAD]", "[UNK]", *vectors], table
