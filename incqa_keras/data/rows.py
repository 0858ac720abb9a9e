"""Chooses an epoch's training rows: each question with its answer's text, and with negatives."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from incqa_keras.data.examples import Example
from incqa_keras.models import SpanModel
from incqa_keras.options import MAX_QUESTION_TOKENS
from incqa_keras.text import Tokenizer, slicer
from incqa_keras.text.breaks import SENTENCE
from incqa_keras.text.relevancy import Relevancy
from incqa_keras.text.spelling import spell

LONGEST_PASSAGE = 1024  # tokens; a longer one is cut at sentence ends, for any model
FROM_OWN_PASSAGE = 0.9  # of the plain negatives, where passages are cut into slices
DIVIDED = 0.5  # of the passages that fit into one slice, cut before their last sentence
HARDEST = 3  # a hard negative is one of this many most relevant pieces
NEIGHBOURS = 128  # passages of one document among which negatives are sought
EXCERPT = 80  # tokens
MARGIN = 20  # of an excerpt, on each side of its answer
_SCORES_AT_ONCE = 250_000  # questions times tokens

_cut = tf.function(
    lambda breaks, size, carry: slicer.cut(breaks, size, carry),
    [tf.RaggedTensorSpec([None, None], tf.int32), *[tf.TensorSpec([None], tf.int32)] * 2],
    autograph=False,
)


class Rows:
    """Tokenized examples, and the rows that an epoch makes of them.

    A row pairs a question with a piece of text: a whole passage or, for a model with
    independent slices, one slice. Slices are cut anew each epoch, in varying sizes.

    Attributes:
        question_ids: Ragged, one row for each example.
        ids: The tokens of all distinct passages, laid end to end.
        inputs: By kind, the questions' and the passages' part of each input that the model
            takes: those two, and for a `spelled` model their characters.
    """

    def __init__(
        self, examples: Sequence[Example], tokenizer: Tokenizer, model: SpanModel | None
    ) -> None:
        self._examples = examples
        index: dict[str, int] = {}
        self._passage = np.array([index.setdefault(e.context, len(index)) for e in examples])
        self._texts = list(index)
        tokens = tokenizer.tokenize_all(self._texts)
        self.ids = tokens.ids.values
        longest = model.max_question if model else MAX_QUESTION_TOKENS
        questions = [example.question for example in examples]
        asked = tokenizer.tokenize_all(questions)
        self.question_ids = asked.ids[:, -longest:]
        self.inputs = {"ids": (self.question_ids, self.ids)}
        if model and model.spelled:
            characters = spell(questions, asked)[:, -longest:], spell(self._texts, tokens).values
            self.inputs["characters"] = characters
        self._breaks, self._limits = tokens.breaks, tokens.ids.row_splits.numpy()
        self._starts, self._ends = tokens.starts.values.numpy(), tokens.ends.values.numpy()
        self._spans = np.array([self._find_span(question) for question in range(len(examples))])
        self._labelled: dict[tuple[str, int], list[list[int]]] = {}
        for example, passage, span in zip(
            examples, self._passage, self._spans.tolist(), strict=True
        ):
            self._labelled.setdefault((example.question, passage), []).append(span)
        self._slice_size = model.slice_size if model and model.independent_slices else None
        if model:
            relevancy = Relevancy(tokenizer.vocabulary, model.words.embeddings.value)
            self._scores = _scorer(relevancy, self.question_ids, self.ids)

        documents: dict[str, dict[int, list[int]]] = {}
        for question, (example, passage) in enumerate(zip(examples, self._passage, strict=True)):
            documents.setdefault(example.document, {}).setdefault(passage, []).append(question)
        self._groups = [
            dict(list(passages.items())[first : first + NEIGHBOURS])
            for passages in documents.values()
            for first in range(0, len(passages), NEIGHBOURS)
        ]

    @property
    def answer_lengths(self) -> np.ndarray:
        """In tokens, for the questions that have an answer."""
        return np.asarray(np.diff(self._spans[self._spans[:, 0] >= 0])[:, 0] + 1)

    def positions(self, question: int, start: Any, last: Any) -> tuple[Any, Any]:
        """Where in `ids` a span of the question's passage lies, from its first and last character.

        Both may be arrays.
        """
        first, limit = self._limits[self._passage[question] :][:2]
        return (
            first + self._ends[first:limit].searchsorted(start, "right"),
            first + self._starts[first:limit].searchsorted(last, "right") - 1,
        )

    def draw(
        self, random: np.random.Generator, negatives: float, hard: float, excerpts: float
    ) -> np.ndarray:
        """Rows of question, first and end position in `ids`, and answer start and end."""
        pieces = self._cut(random)
        firsts = pieces.row.searchsorted(np.arange(len(self._texts) + 1))
        owner = pieces.own_end.searchsorted(self._spans[:, 0], "right")
        rows: list[tuple[int, int, int, int, int]] = []
        for question in np.flatnonzero(self._spans[:, 0] >= 0).tolist():
            begin, end = pieces.begin[owner[question]], pieces.end[owner[question]]
            start, last = self._spans[question]
            rows.append((question, begin, end, start - begin, min(last, end - 1) - begin))

        def add_negative(question: int, candidates: np.ndarray, among: int = 1) -> None:
            lacking = (p for p in candidates if not self._holds_answer(question, pieces, p))
            if found := [piece for _, piece in zip(range(among), lacking, strict=False)]:
                piece = found[random.integers(len(found))]
                rows.append((question, pieces.begin[piece], pieces.end[piece], -1, -1))

        for group in self._groups:
            own = {passage: np.arange(*firsts[passage : passage + 2]) for passage in group}
            nearby, questions = np.concatenate([*own.values()]), np.concatenate([*group.values()])
            answerable = self._spans[questions, 0] >= 0
            for question in questions[answerable & (random.random(len(questions)) < negatives)]:
                near = self._slice_size and random.random() < FROM_OWN_PASSAGE
                add_negative(
                    question, random.permutation(own[self._passage[question]] if near else nearby)
                )
            chosen = questions[answerable & (random.random(len(questions)) < hard)]
            for question, ranked in self._rank(chosen, pieces, nearby):
                add_negative(question, ranked, HARDEST)
            # Only its own passage is known not to answer an unanswerable question.
            for passage, asked in group.items():
                unanswerable = np.array([q for q in asked if self._spans[q, 0] < 0], int)
                for question, ranked in self._rank(unanswerable, pieces, own[passage]):
                    add_negative(question, ranked)
        drawn = np.array(rows, np.int32).reshape(-1, 5)
        if excerpts:
            cut = random.random(len(drawn)) < excerpts
            drawn[cut] = _excerpts(drawn[cut], random)
        return drawn

    def _cut(self, random: np.random.Generator) -> slicer.Slices:
        count, size = len(self._texts), self._slice_size
        sizes, carried = np.full(count, LONGEST_PASSAGE, np.int32), np.zeros(count, np.int32)
        if size:
            sizes = random.integers(size - size // 4, size + 1, count, np.int32)
            carried = random.integers(0, 2, count, np.int32) * (size // 4)
            # If every row held an answer, the model would learn that every text does.
            lengths = np.diff(self._limits)
            divided = self._divisible() & (lengths <= sizes) & (random.random(count) < DIVIDED)
            sizes[divided] = lengths[divided] - 1
        slices = _cut(self._breaks, tf.constant(sizes), tf.constant(carried))
        return slicer.Slices(*(column.numpy() for column in slices))

    def _divisible(self) -> np.ndarray:
        """Whether each passage has several sentences, and no answer that runs over two."""
        sentence = np.cumsum(self._breaks.values.numpy() >= SENTENCE)
        answerable = self._spans[:, 0] >= 0
        first, last = sentence[self._spans[answerable]].T
        divisible: np.ndarray = tf.reduce_max(self._breaks, 1).numpy() >= SENTENCE
        divisible[self._passage[answerable][first != last]] = False
        return divisible

    def _rank(
        self, questions: np.ndarray, pieces: slicer.Slices, among: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each question with the pieces `among`, the most relevant first."""
        if len(among) < 2 or not len(questions):
            yield from ((question, among) for question in questions)
            return
        begins, ends = pieces.own_begin[among], pieces.own_end[among]
        step = max(1, _SCORES_AT_ONCE // max(1, (ends - begins).sum()))
        for part in np.split(questions, range(step, len(questions), step)):
            # Rounded, so that the order is the same however the sums were threaded.
            scores = self._scores(part, begins, ends).numpy().round(3)
            yield from zip(part, among[np.argsort(-scores, kind="stable")], strict=True)

    def _holds_answer(self, question: int, pieces: slicer.Slices, piece: int) -> bool:
        """Whether the piece has the answer's words, or any labelled answer to the same question."""
        example, begin, end = self._examples[question], pieces.begin[piece], pieces.end[piece]
        if not example.answers:
            return False
        labelled = self._labelled.get((example.question, pieces.row[piece]), ())
        text = _bare(self._texts[pieces.row[piece]][self._starts[begin] : self._ends[end - 1]])
        return any(start < end and last >= begin for start, last in labelled) or any(
            _bare(answer) in text for answer in example.answers
        )

    def _find_span(self, question: int) -> tuple[int, int]:
        """The first and last token that overlap the answer; -1 twice where there is none."""
        example = self._examples[question]
        if not example.answers:
            return -1, -1
        end = example.start + len(example.answers[0])
        start, last = self.positions(question, example.start, end - 1)
        if start > last or example.context[example.start : end] != example.answers[0]:
            raise ValueError(f"Question {example.id}: its answer is not in its passage.")
        return start, last


def _scorer(relevancy: Relevancy, question_ids: tf.RaggedTensor, ids: tf.Tensor) -> Any:
    """One graph for the relevancy of some pieces of `ids` to some of the questions."""

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32)] * 3, autograph=False)
    def scores(questions: tf.Tensor, begins: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
        places = tf.ragged.range(begins, ends)
        pieces = places.with_values(tf.gather(ids, places.values))
        asked = tf.gather(question_ids, questions).to_tensor()
        words, column = tf.unique(tf.reshape(asked, [-1]))
        matches = relevancy.matches(words[None], pieces, tf.zeros_like(begins))
        matches = tf.gather(matches, tf.reshape(column, tf.shape(asked)), axis=1)
        matches = tf.transpose(matches, [1, 0, 2])
        total = tf.reduce_sum(matches, axis=1, keepdims=True)
        return relevancy.scores(asked, matches, total, tf.size(begins))

    return scores


def _excerpts(rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The rows cut short at random places, each with its answer and the words around it."""
    question, begin, end, start, last = rows.T
    size = np.minimum(np.maximum(EXCERPT, last - start + 1 + 2 * MARGIN), end - begin)
    spare = end - begin - size
    most = np.where(start < 0, spare, np.clip(start - MARGIN, 0, spare))
    skipped = random.integers(np.clip(last + 1 + MARGIN - size, 0, most), most, endpoint=True)
    span = np.where(start < 0, -1, [start - skipped, last - skipped])
    return np.stack([question, begin + skipped, begin + skipped + size, *span], axis=1)


def _bare(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))
