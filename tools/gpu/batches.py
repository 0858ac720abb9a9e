"""A bundle's rows as batches of a few fixed shapes, since each shape is compiled."""

import math
from typing import Any

import numpy as np

from incqa_keras.options import Recipe
from incqa_keras.weights import Arrays
from tools.gpu.job import THOUSANDTHS

# The shares of rows that fit each shape. What is longer than the last is cut.
COVERED = (0.75, 0.997)


class FixedBatches:
    """As `data.Batches`, less each shape's last, short batch of an epoch.

    Attributes:
        plan: Each step's rows, and the widths of their questions and passages.
    """

    def __init__(self, arrays: Arrays, recipe: Recipe, slice_size: int | None) -> None:
        self.arrays = {name: array.astype(np.int32) for name, array in arrays.items()}
        self._asked = np.cumsum([0, *self.arrays["question_lengths"]])
        draws = [part.T for name, part in self.arrays.items() if name.startswith("rows_")]
        asked, read = self._lengths(draws[0])
        unit = max(16, slice_size or 0)
        question = 8 * math.ceil(np.quantile(asked, COVERED[-1]) / 8)
        widths = sorted({unit * math.ceil(np.quantile(read, share) / unit) for share in COVERED})

        random, size = np.random.default_rng(recipe.seed), recipe.batch_size
        self.plan: list[tuple[np.ndarray, int, int]] = []
        for epoch in range(math.ceil(recipe.epochs)):
            rows = random.permutation(draws[epoch % len(draws)])
            rows = rows[rows[:, 4] < widths[-1]]
            bucket = np.searchsorted(widths[:-1], self._lengths(rows)[1])
            batches = [
                (own[first : first + size], question, width)
                for index, width in enumerate(widths)
                for own in [rows[bucket == index]]
                for first in range(0, len(own) - size + 1, size)
            ]
            count = math.ceil(min(recipe.epochs - epoch, 1) * len(batches))
            self.plan += [batches[index] for index in random.permutation(len(batches))[:count]]

    def _lengths(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.arrays["question_lengths"][rows[:, 0]], rows[:, 2] - rows[:, 1]

    def load(self, rows: np.ndarray, asked: int, width: int) -> tuple[Arrays, Arrays]:
        """The inputs and labels of an entry of `plan`."""
        question, begin, end, start, last = rows.T
        limit = self._asked[question + 1]
        first = np.maximum(self._asked[question], limit - asked)
        ranges: dict[str, Any] = {"question": (first, limit, asked), "context": (begin, end, width)}
        inputs = {
            name: _padded(self.arrays[name], *ranges[side])
            for side in ranges
            for name in (f"{side}_ids", f"{side}_characters")
            if name in self.arrays
        }
        labels = {"start": start, "end": last}
        if "shares" in self.arrays:
            places = self.arrays["likeliest"][question] + self.arrays["from_likeliest"][question]
            places -= begin[:, None, None]  # [B, 2, K]
            reach = np.where(start >= 0, np.minimum(end - begin, width), 0)[:, None, None]
            shares = self.arrays["shares"][question] * ((places >= 0) & (places < reach))
            targets = np.zeros((len(rows), 2, width), np.float32)
            row, side = np.arange(len(rows))[:, None], np.arange(2)
            np.add.at(
                targets, (row[..., None], side[:, None], places % width), shares / THOUSANDTHS
            )
            targets[row, side, rows[:, 3:]] += (start >= 0)[:, None] * (1 - targets.sum(2))
            labels.update(start_targets=targets[:, 0], end_targets=targets[:, 1])
        return inputs, labels


def _padded(tokens: np.ndarray, begin: np.ndarray, end: np.ndarray, width: int) -> np.ndarray:
    places = begin[:, None] + np.arange(width)
    taken = tokens.take(places, axis=0, mode="clip")
    taken[places >= end[:, None]] = 0
    return np.asarray(taken)
