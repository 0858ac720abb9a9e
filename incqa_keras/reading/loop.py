"""The one reading loop: tokenize, slice, step, decode and stop, in a single graph."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from incqa_keras.layers import DPSpanDecoder
from incqa_keras.layers.slicing import MASKED
from incqa_keras.models import SpanModel
from incqa_keras.options import ReadingSettings
from incqa_keras.reading.window import Window
from incqa_keras.text import Tokenizer

MAX_QUESTION_TOKENS = 256
MAX_WINDOW_CHARACTERS = 1_000_000
MAX_TOKENS_WITHOUT_FIXED_STATE = 4096

#: What a caller sets for each row, as float32. An infinite `stop_threshold` reads everything.
OPTIONS = ("min_score", "stop_threshold", "score_slope", "score_shift")

Tensors = dict[str, Any]


class ReadingLoop(tf.Module):
    """Reads the next piece of each row's text, given the state that earlier pieces left.

    A row's result depends on its text alone, not on the pieces it came in or on the other
    rows. Rows that have stopped leave the batch, so they cost nothing more.

    A model with a fixed state steps through each slice once. Any other model reads all
    its finished slices again whenever there is a new one.

    Args:
        model, tokenizer: What to read with.
        settings: Its `max_span` and `length_penalty` are built in; the rest are inputs.
        xla: Compile the network's step. It is then several times faster on one row, but
            each other number of rows would compile again.

    Attributes:
        start: `(batch, top_k) -> state`, the state before any text.
        read: `(question, text, final, options, state) -> (result, state)`, all batch-first.
            The result has the fields of `Answer`, and also `done`; `ranking`, the `top_k`
            best spans; and `slack`, how many more characters (without spaces, decomposed)
            the next slice needs at least.
    """

    def __init__(
        self, model: SpanModel, tokenizer: Tokenizer, settings: ReadingSettings, xla: bool = False
    ) -> None:
        super().__init__(name="reading_loop")
        # A tf.Module would track the model's random seeds, which cannot be saved.
        object.__setattr__(self, "_model", model)
        object.__setattr__(
            self, "_decoder", DPSpanDecoder(settings.max_span, 1, settings.length_penalty)
        )
        self._tokenizer = tokenizer
        self._network = _compiled(model.step) if xla else model.step
        self._weights = [weight.value for weight in model.weights]

        count = tf.TensorSpec([], tf.int32)
        self.start = tf.function(self._start, input_signature=[count, count], autograph=False)
        state = self.start.get_concrete_function().structured_outputs
        text, number = tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.float32)
        signature = [
            text,
            text,
            tf.TensorSpec([None], tf.bool),
            dict.fromkeys(OPTIONS, number),
            tf.nest.map_structure(lambda part: tf.TensorSpec(part.shape, part.dtype), state),
        ]
        self.read = tf.function(self._read, input_signature=signature, autograph=False)

    def _start(self, batch: tf.Tensor, top_k: tf.Tensor) -> Tensors:
        return {
            "progress": self._no_progress(batch, top_k),
            "window": tf.fill([batch], ""),
            "window_offset": tf.zeros([batch], tf.int64),
            "best_text": tf.fill([batch], ""),
            "error": tf.fill([batch], ""),
            "done": tf.zeros([batch], tf.bool),
        }

    def _no_progress(self, batch: tf.Tensor, top_k: tf.Tensor) -> Tensors:
        """The part of the state that each slice changes."""
        return {
            "network": self._model.initial_state(batch) if self._model.fixed_state else {},
            "spans": self._decoder.initial_state(batch, top_k),
            # The logs of the start and end softmaxes' denominators.
            "mass": tf.fill([batch, 2], 0.0 if self._model.no_answer else MASKED),
            "position": tf.zeros([batch], tf.int32),  # tokens of the window that are read
            "characters_read": tf.zeros([batch], tf.int64),
            "confident": tf.zeros([batch], tf.bool),
        }

    def _read(
        self,
        question: tf.Tensor,
        text: tf.Tensor,
        final: tf.Tensor,
        options: Tensors,
        state: Tensors,
    ) -> tuple[Tensors, Tensors]:
        model, progress, was_done = self._model, state["progress"], state["done"]
        question_ids = self._tokenizer(question).ids
        text = tf.where(was_done, "", state["window"] + text)
        window = Window(self._tokenizer, text, state["window_offset"], final)
        error = tf.where(was_done, state["error"], self._find_error(question_ids, window))

        size = model.slice_size or MAX_TOKENS_WITHOUT_FIXED_STATE + 1
        readable = progress["position"] + (window.settled - progress["position"]) // size * size
        readable = tf.where(was_done | (error != ""), 0, tf.where(final, window.count, readable))
        progress = tf.cond(
            tf.reduce_any(readable > progress["position"]),
            lambda: self._read_slices(question_ids, window, readable, options, progress),
            lambda: progress,
        )

        # Keep the text from which a span could still start.
        keep = tf.zeros_like(readable)
        if model.fixed_state:
            keep = progress["position"] - self._decoder.max_span
            keep = window.word_start(tf.where(was_done, 0, keep))
        offset = window.offset_of(keep)
        read_to_end = final & ~was_done & ~progress["confident"] & (error == "")
        stalled = (window.end - offset > MAX_WINDOW_CHARACTERS) & ~final & ~progress["confident"]
        error = tf.where(stalled, _STALLED, error)
        done = was_done | final | progress["confident"] | (error != "")
        best = window.text_between(
            progress["spans"]["starts"][:, 0], progress["spans"]["ends"][:, 0]
        )
        slack = size - (window.settled - progress["position"])
        slack -= 3 * tf.cast(window.end - window.offset_of(window.settled), tf.int32)
        state = {
            "progress": {
                **progress,
                "position": progress["position"] - keep,
                "characters_read": tf.where(read_to_end, window.end, progress["characters_read"]),
            },
            "window": tf.where(done, "", window.text_between(offset, window.end)),
            "window_offset": tf.where(done, window.end, offset),
            "best_text": tf.where(best == "", state["best_text"], best),
            "error": error,
            "done": done,
        }
        return {**_result(state, options), "slack": slack}, state

    def _find_error(self, question_ids: tf.RaggedTensor, window: Window) -> tf.Tensor:
        length = question_ids.row_lengths()
        error = tf.where(length == 0, "The question is empty.", "")
        error = tf.where(length > MAX_QUESTION_TOKENS, _LONG_QUESTION, error)
        if not self._model.fixed_state:
            error = tf.where(window.settled > MAX_TOKENS_WITHOUT_FIXED_STATE, _LONG_TEXT, error)
        return error

    def _read_slices(
        self,
        question_ids: tf.RaggedTensor,
        window: Window,
        readable: tf.Tensor,
        options: Tensors,
        progress: Tensors,
    ) -> Tensors:
        question = self._model.encode_question(question_ids[:, :MAX_QUESTION_TOKENS].to_tensor())

        def active(progress: Tensors) -> tf.Tensor:
            return (readable > progress["position"]) & ~progress["confident"]

        def step_active_rows(progress: Tensors) -> list[Tensors]:
            rows = tf.where(active(progress))
            of_rows = tf.nest.map_structure(
                lambda part: tf.gather(part, rows[:, 0]), (question, readable, options, progress)
            )
            updates = self._step(window, rows[:, 0], *of_rows)
            return [tf.nest.map_structure(lambda a, b: _put(a, rows, b), progress, updates)]

        return tf.while_loop(lambda p: tf.reduce_any(active(p)), step_active_rows, [progress])[0]

    def _step(
        self,
        window: Window,
        rows: tf.Tensor,
        question: Tensors,
        readable: tf.Tensor,
        options: Tensors,
        progress: Tensors,
    ) -> Tensors:
        model, size = self._model, self._model.slice_size
        if not model.fixed_state:
            size = tf.reduce_max(readable)
            progress = self._no_progress(tf.size(rows), tf.shape(progress["spans"]["scores"])[1])
        position = tf.minimum(progress["position"] + size, readable)
        tokens = window.take(rows, progress["position"], position, size)
        outputs, network = self._network(question, tokens["ids"], progress["network"])

        start, end = outputs["start_logits"], outputs["end_logits"]
        spans = self._decoder(
            start,
            end,
            tokens["begins_word"],
            tokens["ends_word"],
            state=progress["spans"],
            offsets=(tokens["starts"], tokens["ends"]),
        )
        mass = tf.concat([progress["mass"][..., None], tf.stack([start, end], axis=1)], axis=2)
        updated = {
            "network": network if model.fixed_state else {},
            "spans": spans,
            "mass": tf.reduce_logsumexp(mass, axis=2),
            "position": position,
            "characters_read": tokens["ends"][:, -1],
            "confident": progress["confident"],
        }
        if "stop_confidence" in outputs:
            score = _scores(updated, options)[:, 0]
            updated["confident"] = (
                (outputs["stop_confidence"][:, 0] >= options["stop_threshold"])
                & (score >= options["min_score"])
                & (score > 0)
                & (position - progress["position"] == size)  # a short slice ends the text anyway
            )
        return updated


_LONG_QUESTION = f"The question is over the limit of {MAX_QUESTION_TOKENS} tokens."
_LONG_TEXT = (
    f"The text is over this model's limit of {MAX_TOKENS_WITHOUT_FIXED_STATE} tokens. "
    "The models sliced and sliced_step_transfer have no limit."
)
_STALLED = (
    f"The text has too few words to fill a slice in {MAX_WINDOW_CHARACTERS:,} characters, "
    "which is the limit."
)


def _compiled(step: Callable[..., Any]) -> Callable[..., Any]:
    """`step` under XLA. Questions are padded to the limit, so that it compiles only once."""
    compiled = tf.function(step, jit_compile=True, autograph=False)

    def pad(part: tf.Tensor) -> tf.Tensor:
        missing = MAX_QUESTION_TOKENS - tf.shape(part)[1]
        return tf.pad(part, [[0, 0], [0, missing]] + [[0, 0]] * (part.shape.rank - 2))

    return lambda question, *rest: compiled(tf.nest.map_structure(pad, question), *rest)


def _put(whole: tf.Tensor, rows: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(tf.tensor_scatter_nd_update(whole, rows, values), whole.shape)


def _scores(progress: Tensors, options: Tensors) -> tf.Tensor:
    """Each ranked span's probability among all that was read, calibrated; 0 for no span."""
    log_chance = progress["spans"]["scores"] - tf.reduce_sum(progress["mass"], 1, keepdims=True)
    # In float32 the last digit would depend on how many spans are ranked together.
    log_chance, slope, shift = (
        tf.cast(part, tf.float64)
        for part in (log_chance, options["score_slope"][:, None], options["score_shift"][:, None])
    )
    log_chance = tf.minimum(log_chance, -1e-4)  # nearer 0 it is rounding noise
    log_odds = log_chance - tf.math.log(-tf.math.expm1(log_chance))
    return tf.cast(tf.sigmoid(slope * log_odds + shift), tf.float32)


def _result(state: Tensors, options: Tensors) -> Tensors:
    progress, spans = state["progress"], state["progress"]["spans"]
    scores = tf.where(state["error"][:, None] == "", _scores(progress, options), 0.0)
    given = (scores >= options["min_score"][:, None]) & (state["error"][:, None] == "")
    starts, ends = (spans[side] * tf.cast(given, tf.int64) for side in ("starts", "ends"))
    unsure = tf.where(state["done"], "end_of_text", "reading")
    return {
        "text": tf.where(given[:, 0], state["best_text"], ""),
        "start": starts[:, 0],
        "end": ends[:, 0],
        "score": scores[:, 0],
        "characters_read": progress["characters_read"],
        "stop_reason": tf.where(progress["confident"], "confident", unsure),
        "error": state["error"],
        "done": state["done"],
        "ranking": {"starts": starts, "ends": ends, "scores": scores},
    }
