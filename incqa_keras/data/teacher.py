"""A stronger reader's opinion of where each training answer lies, stored for distillation."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from incqa_keras.data.examples import Example
from incqa_keras.weights import read_arrays, write_arrays

TEMPERATURE = 2.0  # flattens the teacher, so that its second choices count
SHARE = 0.7  # of each target; the rest is the label


def write_teacher(
    path: Path, examples: Sequence[Example], places: np.ndarray, logits: np.ndarray
) -> None:
    """Store the teacher's candidates for each example.

    Args:
        places: `[examples, 2, candidates]`: the first character of each candidate start,
            and the last character of each candidate end.
        logits: The teacher's logit for each.
    """
    keys = np.array(list(map(_key, examples)), np.int64)
    write_arrays(
        path, {"keys": keys, "places": places.astype(np.int32), "logits": logits.astype(np.float16)}
    )


def read_teacher(path: Path, examples: Sequence[Example]) -> tuple[np.ndarray, np.ndarray]:
    """The stored places and each one's share of the target, in the order of `examples`.

    An example that the teacher did not see, or that has no answer, gets shares of 0.
    """
    stored = read_arrays(path)
    if stored.keys() != {"keys", "places", "logits"}:
        raise ValueError(f"{path} is not a teacher's file; see docs/training.md.")
    index = {key: row for row, key in enumerate(stored["keys"].tolist())}
    rows = np.array([index.get(_key(e), -1) if e.answers else -1 for e in examples])
    if (rows < 0).all():
        raise ValueError(f"{path} has none of these questions.")
    logits = stored["logits"][rows].astype(np.float32)
    shares = np.exp((logits - logits.max(axis=2, keepdims=True)) / TEMPERATURE)
    shares *= SHARE * (rows >= 0)[:, None, None] / shares.sum(axis=2, keepdims=True)
    return stored["places"][rows], shares.astype(np.float32)


def _key(example: Example) -> int:
    digest = hashlib.blake2b(f"{example.question}\0{example.context}".encode(), digest_size=8)
    return int.from_bytes(digest.digest(), "little", signed=True)
