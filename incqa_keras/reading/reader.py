import dataclasses
import itertools
import re
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Unpack

import tensorflow as tf

from incqa_keras import questions
from incqa_keras.answer import Answer
from incqa_keras.models import SlicedTransformer, SpanModel
from incqa_keras.options import ReadingSettings, check_number
from incqa_keras.questions import Options, Pair
from incqa_keras.reading.cursor import Cursor, Runner, is_indexed
from incqa_keras.reading.loop import OPTIONS, ReadingLoop
from incqa_keras.reading.relevant_slices import xla_widths
from incqa_keras.stream import Stream
from incqa_keras.text import Tokenizer

MAX_TOP_K = 10_000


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
        self.runner = Runner(ReadingLoop(model, tokenizer, self.settings))
        #: Whether to compile the network on first use. That takes seconds and then pays back.
        self.xla = model.fixed_state and not tf.config.get_visible_devices("GPU")
        self._compiled: Runner | None = None
        self._compiling = threading.Lock()

    @property
    def one_row_runner(self) -> Runner:
        """The loop that is fastest when the network takes one row at a time."""
        if not self.xla:
            return self.runner
        with self._compiling:
            if self._compiled is None:
                runner = Runner(ReadingLoop(self.model, self.tokenizer, self.settings, xla=True))
                if isinstance(self.model, SlicedTransformer):
                    _compile_usual_lengths(runner, self.model, self.options({}))
                self._compiled = runner
            return self._compiled

    def answer(self, question: str, context: str, **options: Unpack[Options]) -> Answer:
        """The best answer in `context`. Bad input raises a `ValueError`."""
        return self._read_one(question, context, 1, options).answers()[0].or_raise()

    def answer_many(self, pairs: Iterable[Pair], **options: Unpack[Options]) -> Iterator[Answer]:
        """Answer `(question, context)` pairs in batches, lazily and in order.

        A bad pair fails alone: its answer is empty and has an `error`.
        """
        resolved = self.options(options)
        in_order = bool(resolved["in_order"])

        def together(pairs: Iterable[Pair]) -> list[Answer]:
            asked, texts = zip(*pairs, strict=True)
            # A transformer's compiled step on one row outruns its plain graph on many.
            runner = self.one_row_runner if self.model.independent_slices else self.runner
            return Cursor(runner, asked, resolved).after(texts, final=True).answers()

        def answer(batch: list[Pair]) -> list[Answer]:
            answers = []
            # Only a text that goes alone has its index remembered.
            for alone, run in itertools.groupby(batch, lambda pair: is_indexed(pair[1], in_order)):
                pairs = list(run)
                answers += [together([pair])[0] for pair in pairs] if alone else together(pairs)
            return answers

        # Without a fixed state, memory grows with the text.
        rows = 32 if self.model.independent_slices else 128 if self.model.fixed_state else 8
        return questions.answer_in_batches(pairs, answer, rows, whole=not in_order)

    def top_answers(
        self, question: str, context: str, k: int = 5, **options: Unpack[Options]
    ) -> list[Answer]:
        """Up to `k` distinct spans, best first. Low scores stay in unless `min_score` is given."""
        check_number("k", k, 1, MAX_TOP_K, whole=True)
        options["min_score"] = options.get("min_score") or 0.0
        cursor = self._read_one(question, context, int(k), options)
        best = cursor.answers()[0].or_raise()
        columns = (cursor.result[name][0].tolist() for name in ("starts", "ends", "scores"))
        return [
            dataclasses.replace(best, text=context[start:end], start=start, end=end, score=score)
            for start, end, score in zip(*columns, strict=True)
            if start < end
        ]

    def stream(self, question: str, **options: Unpack[Options]) -> Stream[Cursor]:
        """Start answering `question` from text that is yet to come."""
        questions.check_text("question", question)
        resolved = self.options({**options, "in_order": True})
        return Stream(Cursor(self.one_row_runner, [question], resolved), self.tokenizer.most_tokens)

    def trace(
        self, question: str, context: str, **options: Unpack[Options]
    ) -> Iterator[tuple[int, Answer]]:
        """Read `context` as a stream. After each slice, yield where it ends and the best answer.

        A slice was skipped if it left `characters_read` as it was.
        """
        questions.check_text("context", context)
        stream, passed = self.stream(question, **options), 0
        for word in itertools.chain(re.finditer(r"(?s)\S{0,20}.", context), [None]):
            answer = stream.feed(word[0]) if word else stream.finish()
            length = int(stream.cursor.result["length"][0])
            if length > passed or stream.done:
                yield (passed := length), answer
            if stream.done:
                return

    def options(self, given: Options) -> dict[str, float]:
        """The reading loop's inputs for a caller's options."""
        numbers = questions.given_numbers(given)
        read_all = bool(given.get("read_all"))
        # Where nothing is ranked, the text can go to the graph in blocks.
        in_order = bool(given.get("in_order")) or read_all or not self.model.independent_slices
        chosen = {**vars(self.settings), "read_all": read_all, "in_order": in_order}
        if in_order and self.settings.stream_stop_threshold is not None:
            chosen["stop_threshold"] = self.settings.stream_stop_threshold
        return {name: float({**chosen, **numbers}[name]) for name in OPTIONS}

    def _read_one(self, question: str, context: str, top_k: int, options: Options) -> Cursor:
        resolved = self.options(options)
        questions.check_pair((question, context), whole=not resolved["in_order"])
        return Cursor(self.one_row_runner, [question], resolved, top_k).after([context], final=True)


def _compile_usual_lengths(
    runner: Runner, model: SlicedTransformer, options: dict[str, float]
) -> None:
    """Compile them all now, side by side, so that no later question has to wait."""

    def read(width: int) -> None:
        text = min(width // 2, model.slice_size)
        Cursor(runner, ["? " * (width - text - 3)], options).after(["? " * text], final=True)

    Cursor(runner, ["?"], options).after([""], final=True)  # traces
    with ThreadPoolExecutor() as pool:
        list(pool.map(read, xla_widths(model)))
