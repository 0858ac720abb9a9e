import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import TypedDict, Unpack

import tensorflow as tf

from incqa_keras.answer import Answer
from incqa_keras.models import SpanModel
from incqa_keras.options import ReadingSettings, check_number, refuse_unknown
from incqa_keras.reading.cursor import Cursor, check_text
from incqa_keras.reading.loop import OPTIONS, ReadingLoop
from incqa_keras.reading.stream import Stream
from incqa_keras.text import Tokenizer

MAX_TOP_K = 10_000


class Options(TypedDict, total=False):
    """What every reading method takes. `None` means the reader's own setting.

    Attributes:
        min_score: Under this score the answer is empty, and reading goes on. 0 forces one.
        stop_threshold: The stop head's confidence at which reading ends.
        read_all: Never stop early.
        in_order: Read from the start, as a stream does. Recurrent models always do.
    """

    min_score: float | None
    stop_threshold: float | None
    read_all: bool
    in_order: bool


class Reader:
    """Answers questions with a model. `zoo.load` returns one.

    Args:
        model: Any model of the zoo.
        tokenizer: The tokenizer that it was trained with.
        settings: Its thresholds and calibration.

    Example:
        reader = Reader(model, zoo.tokenizer())
        reader.answer("Where is the key?", "The key is in the boiler room.").text
    """

    def __init__(
        self, model: SpanModel, tokenizer: Tokenizer, settings: ReadingSettings | None = None
    ) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.settings = settings or ReadingSettings()
        self.loop = ReadingLoop(model, tokenizer, self.settings)
        self.one_row_loop = self.loop
        if model.fixed_state and not tf.config.get_visible_devices("GPU"):  # cuDNN has no XLA form
            self.one_row_loop = ReadingLoop(model, tokenizer, self.settings, xla=True)

    def answer(self, question: str, context: str, **options: Unpack[Options]) -> Answer:
        """The best answer in `context`. Bad input raises a `ValueError`."""
        return self._read_one(question, context, 1, options).answer()

    def answer_many(
        self, pairs: Iterable[tuple[str, str]], **options: Unpack[Options]
    ) -> Iterator[Answer]:
        """Answer `(question, context)` pairs in batches, lazily and in order.

        A bad pair fails alone: its answer is empty and has an `error`.
        """
        resolved, remaining = self._resolve(options), iter(pairs)
        size = 128 if self.model.fixed_state else 8  # the others' memory grows with the text
        batches = iter(lambda: list(itertools.islice(remaining, size)), [])
        return (answer for batch in batches for answer in self._read_batch(batch, resolved))

    def top_answers(
        self, question: str, context: str, k: int = 5, **options: Unpack[Options]
    ) -> list[Answer]:
        """Up to `k` distinct spans, best first. Low scores stay in unless `min_score` is given."""
        check_number("k", k, 1, MAX_TOP_K, whole=True)
        options["min_score"] = options.get("min_score") or 0.0
        cursor = self._read_one(question, context, int(k), options)
        best, ranking = cursor.answer(), cursor.result["ranking"]
        columns = (ranking[name][0].tolist() for name in ("starts", "ends", "scores"))
        return [
            dataclasses.replace(best, text=context[start:end], start=start, end=end, score=score)
            for start, end, score in zip(*columns, strict=True)
            if start < end
        ]

    def stream(self, question: str, **options: Unpack[Options]) -> Stream:
        """Start answering `question` from text that is yet to come."""
        check_text("question", question)
        return Stream(Cursor(self.one_row_loop, [question], self._resolve(options)))

    def _read_one(self, question: str, context: str, top_k: int, options: Options) -> Cursor:
        _check_pair((question, context))
        cursor = Cursor(self.one_row_loop, [question], self._resolve(options), top_k)
        return cursor.after([context], final=True)

    def _read_batch(self, pairs: list[tuple[str, str]], options: dict[str, float]) -> list[Answer]:
        failed = {}
        for row, pair in enumerate(pairs):
            try:
                _check_pair(pair)
            except ValueError as error:
                failed[row], pairs[row] = Answer(error=str(error)), ("", "")
        questions, contexts = zip(*pairs, strict=True)
        answers = Cursor(self.loop, questions, options).after(contexts, final=True).answers()
        return [failed.get(row, answer) for row, answer in enumerate(answers)]

    def _resolve(self, options: Options) -> dict[str, float]:
        refuse_unknown("option", options, Options.__annotations__)
        given = {k: v for k, v in options.items() if k in OPTIONS and v is not None}
        settings = ReadingSettings(**{**vars(self.settings), **given})
        resolved = {name: getattr(settings, name) for name in OPTIONS}
        return {**resolved, "stop_threshold": math.inf} if options.get("read_all") else resolved


def _check_pair(pair: object) -> None:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError("Each row must be a (question, context) pair.")
    check_text("question", pair[0])
    check_text("context", pair[1])
