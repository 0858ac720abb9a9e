"""Python's side of the reading loop: a batch of questions and how far they have been read."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from incqa_keras.answer import Answer
from incqa_keras.graphs import unchecked
from incqa_keras.reading.loop import ReadingLoop

# Text goes to the graph in growing blocks, so little is tokenized past the point of stopping.
FIRST_BLOCK = 4096
LAST_BLOCK = 65536
WORTH_INDEXING = 4096  # characters
INDEXES_KEPT = 4


def is_indexed(text: str, in_order: bool) -> bool:
    """Whether a text that is read alone has its tokens and slices remembered."""
    return not in_order and len(text) >= WORTH_INDEXING


class Runner:
    """Calls a loop, and remembers what its calls have in common."""

    def __init__(self, loop: ReadingLoop) -> None:
        self.loop = loop
        self.start = functools.lru_cache(16)(
            lambda batch, top_k: tf.nest.flatten(loop.start(tf.constant(batch), tf.constant(top_k)))
        )
        self.index = functools.lru_cache(INDEXES_KEPT)(lambda text: loop.index(tf.constant([text])))
        self.flags = functools.lru_cache(16)(tf.constant)

    @functools.cached_property
    def ask(self) -> Callable[[tf.Tensor], list[tf.Tensor]]:
        return unchecked(self.loop.ask.get_concrete_function())

    def read(self, *arguments: tf.Tensor) -> tuple[dict[str, Any], list[tf.Tensor]]:
        """`loop.read` on flattened arguments. It gives arrays, and the flattened state."""
        call, names = self._traced
        outputs = call(*arguments)
        result = {name: part.numpy() for name, part in zip(names, outputs, strict=False)}
        return result, outputs[len(names) :]

    @functools.cached_property
    def _traced(self) -> tuple[Callable[..., list[tf.Tensor]], list[str]]:
        function = self.loop.read.get_concrete_function()
        return unchecked(function), sorted(function.structured_outputs[0])


class Cursor:
    """An immutable position in reading one text for each of some questions."""

    def __init__(
        self, runner: Runner, questions: Sequence[str], options: dict[str, float], top_k: int = 1
    ) -> None:
        self._runner = runner
        self._asked = runner.ask(tf.constant(questions, tf.string))
        self._options = [
            tf.constant(np.full(len(questions), value, np.float32))
            for value in tf.nest.flatten(options)
        ]
        self._in_order = bool(options["in_order"])
        self._state = runner.start(len(questions), top_k)
        self.result: dict[str, Any] = {}

    def after(self, texts: Sequence[str], final: bool) -> "Cursor":
        """The position after reading the next piece of each text."""
        moved = copy.copy(self)
        begin, longest = 0, max(map(len, texts))
        size = FIRST_BLOCK if self._in_order else longest  # ranking needs the whole text
        index = self._runner.loop.no_index
        if len(texts) == 1 and is_indexed(texts[0], self._in_order):
            index = self._runner.index(texts[0])
        while True:
            end = begin + size
            moved.result, moved._state = self._runner.read(
                *self._asked,
                tf.constant([text[begin:end] for text in texts], tf.string),
                self._runner.flags(tuple(final and len(text) <= end for text in texts)),
                *self._options,
                *moved._state,
                *index,
            )
            if end >= longest or moved.result["done"].all():
                return moved
            begin, size = end, min(2 * size, LAST_BLOCK)

    def answers(self) -> list[Answer]:
        """Each row's best answer so far, or its error."""
        columns: list[list[Any]] = [
            [v.decode() if isinstance(v, bytes) else v for v in self.result[field.name].tolist()]
            for field in dataclasses.fields(Answer)
        ]
        return [Answer(*row) for row in zip(*columns, strict=True)]

    @property
    def slack(self) -> int:
        """How many more tokens the first row's next slice needs at least."""
        return int(self.result["slack"][0])
