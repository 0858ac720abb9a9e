"""The one reading loop: tokenize, slice, step, decode and stop, in a single graph."""

import tensorflow as tf

from incqa_keras.layers.character_cnn import CHARACTERS
from incqa_keras.models import SlicedTransformer, SpanModel
from incqa_keras.options import ReadingSettings
from incqa_keras.reading.every_slice import MAX_TOKENS_WITHOUT_FIXED_STATE, EverySlice
from incqa_keras.reading.relevant_slices import RelevantSlices
from incqa_keras.reading.strategy import Strategy, Tensors, scores
from incqa_keras.reading.window import Window
from incqa_keras.text import Tokenizer
from incqa_keras.text.spelling import spell
from incqa_keras.text.tokenizer import Tokens

MAX_WINDOW_CHARACTERS = 1_000_000

#: What a caller sets for each row, as float32. The last two are flags.
OPTIONS = (
    *("min_score", "stop_threshold", "score_slope", "score_shift", "score_length", "score_chance"),
    *("read_all", "in_order"),
)


class ReadingLoop(tf.Module):
    """Reads the next piece of each row's text, given the state that earlier pieces left.

    A row's result depends on its text alone, not on the other rows. Read in order, it does
    not depend on the pieces either; only a text that comes in one final piece can be read
    best slice first. Rows that have stopped leave the batch, so they cost nothing more.

    Args:
        model, tokenizer: What to read with.
        settings: Its span limit and penalties are built in; the rest are inputs.
        xla: Compile the network's step, which is then faster on one row. A recurrent
            model would compile again for each other number of rows.

    Attributes:
        start: `(batch, top_k) -> state`, the state before any text.
        ask: `question -> asked`, the tokenized questions, which serve every piece of text.
        read: `(asked, text, final, options, state, index) -> (result, state)`, batch-first.
            The result has the fields of `Answer`, and also `done`; the `starts`, `ends` and
            `scores` of the `top_k` best spans; `length`, the characters read or skipped; and
            `slack`, how many more tokens the next slice needs at least.
        index: `text -> index`, for a batch of one whole text: its tokens and slices, which
            serve any number of questions.
        no_index: What `read` takes otherwise.
    """

    def __init__(
        self, model: SpanModel, tokenizer: Tokenizer, settings: ReadingSettings, xla: bool = False
    ) -> None:
        super().__init__(name="reading_loop")
        # A plain object hides the model: a tf.Module would track its unsavable random seeds.
        self._strategy: Strategy = (
            RelevantSlices(model, tokenizer, settings, xla)
            if isinstance(model, SlicedTransformer)
            else EverySlice(model, settings, xla)
        )
        self._tokenizer = tokenizer
        self._weights = [weight.value for weight in model.weights]

        count = tf.TensorSpec([], tf.int32)
        self.start = tf.function(self._start, input_signature=[count, count], autograph=False)
        state = self.start.get_concrete_function().structured_outputs
        text, number = tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.float32)
        self.index = tf.function(self._index, input_signature=[text], autograph=False)
        self.no_index = (tf.zeros([0, 0], tf.int32),) * 2
        self.ask = tf.function(self._ask, input_signature=[text], autograph=False)
        ids, letters = (tf.TensorSpec([None, None, *last], tf.int32) for last in ([], [CHARACTERS]))
        signature = [
            [text, ids, letters] if model.spelled else [text, ids],
            text,
            tf.TensorSpec([None], tf.bool),
            dict.fromkeys(OPTIONS, number),
            tf.nest.map_structure(lambda part: tf.TensorSpec(part.shape, part.dtype), state),
            (tf.TensorSpec([None, None], tf.int32),) * 2,
        ]
        self.read = tf.function(self._read, input_signature=signature, autograph=False)

    def _start(self, batch: tf.Tensor, top_k: tf.Tensor) -> Tensors:
        return {
            "progress": self._strategy.no_progress(batch, top_k),
            "window": tf.fill([batch], ""),
            "window_offset": tf.zeros([batch], tf.int64),
            "best_text": tf.fill([batch], ""),
            "error": tf.fill([batch], ""),
            "done": tf.zeros([batch], tf.bool),
        }

    def _ask(self, question: tf.Tensor) -> list[tf.Tensor]:
        """What is wrong with each question, and then the arguments of `encode_question`."""
        model, tokens = self._strategy.model, self._tokenizer(question)
        length = tokens.ids.row_lengths()
        error = tf.where(length == 0, "The question is empty.", "")
        too_long = f"The question is over the limit of {model.max_question} tokens."
        error = tf.where(length > model.max_question, too_long, error)
        # A refused question must not widen the batch.
        longest = tf.reduce_max(tf.where(error == "", length, 1))
        parts = [tokens.ids, *([spell(question, tokens)] if model.spelled else [])]
        padded = (p.to_tensor(shape=tf.stack([p.nrows(), longest, *p.shape[2:]])) for p in parts)
        return [error, *padded]

    def _index(self, text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        tokens = self._tokenizer(text)
        return tf.stack([column.values for column in tokens]), self._strategy.index(tokens)

    def _tokens(self, text: tf.Tensor, known: tf.Tensor) -> Tokens:
        def recalled() -> tuple[tf.Tensor, list[tf.Tensor]]:
            splits = tf.stack([0, tf.shape(known, tf.int64)[1]])
            return splits, tf.unstack(known, len(Tokens._fields))

        def made() -> tuple[tf.Tensor, list[tf.Tensor]]:
            tokens = self._tokenizer(text)
            return tokens.ids.row_splits, [column.values for column in tokens]

        splits, columns = tf.cond(tf.size(known) > 0, recalled, made)
        return Tokens(
            *(tf.RaggedTensor.from_row_splits(c, splits, validate=False) for c in columns)
        )

    def _read(
        self,
        asked: list[tf.Tensor],
        text: tf.Tensor,
        final: tf.Tensor,
        options: Tensors,
        state: Tensors,
        index: tuple[tf.Tensor, tf.Tensor],
    ) -> tuple[Tensors, Tensors]:
        strategy, was_done = self._strategy, state["done"]
        text = tf.where(was_done, "", state["window"] + text)
        window = Window(self._tokens(text, index[0]), text, state["window_offset"], final, index[1])
        error, *parts = asked
        if not strategy.model.fixed_state:
            error = tf.where(window.settled > MAX_TOKENS_WITHOUT_FIXED_STATE, _LONG_TEXT, error)
        error = tf.where(was_done, state["error"], error)
        live = ~was_done & (error == "")
        # A served state comes from the caller, and must not index outside its own row.
        position = tf.clip_by_value(state["progress"]["position"], 0, window.settled)
        progress = {**state["progress"], "position": position}
        progress = strategy.read(parts, window, live, options, progress)
        progress["position"] = tf.where(live, progress["position"], 0)

        keep = tf.zeros_like(progress["position"])
        if strategy.tokens_to_keep is not None:
            keep = window.word_start(progress["position"] - strategy.tokens_to_keep)
        offset = window.offset_of(keep)
        stalled = (window.end - offset > MAX_WINDOW_CHARACTERS) & ~final & ~progress["confident"]
        error = tf.where(stalled, _STALLED, error)
        done = was_done | final | progress["confident"] | (error != "")
        best = window.text_between(
            progress["spans"]["starts"][:, 0], progress["spans"]["ends"][:, 0]
        )
        slack = strategy.tokens_missing(window, progress)
        slack -= 3 * tf.cast(window.end - window.offset_of(window.settled), tf.int32)
        # What follows the last token counts as read with it.
        rest = window.end - progress["length"]
        rest *= tf.cast(final & live & ~progress["confident"], tf.int64)
        state = {
            "progress": {
                **progress,
                "position": progress["position"] - keep,
                "length": progress["length"] + rest,
                "characters_read": progress["characters_read"] + rest,
            },
            "window": tf.where(done, "", window.text_between(offset, window.end)),
            "window_offset": tf.where(done, window.end, offset),
            "best_text": tf.where(best == "", state["best_text"], best),
            "error": error,
            "done": done,
        }
        return {**_result(state, options), "slack": slack}, state


_LONG_TEXT = (
    f"The text is over this model's limit of {MAX_TOKENS_WITHOUT_FIXED_STATE} tokens. "
    "The models sliced, sliced_step_transfer and sliced_minilm have no limit."
)
_STALLED = (
    f"The text has too few words to fill a slice in {MAX_WINDOW_CHARACTERS:,} characters, "
    "which is the limit."
)


def _result(state: Tensors, options: Tensors) -> Tensors:
    progress, spans = state["progress"], state["progress"]["spans"]
    chances = tf.where(state["error"][:, None] == "", scores(progress, options), 0.0)
    given = (chances >= options["min_score"][:, None]) & (state["error"][:, None] == "")
    starts, ends = (spans[side] * tf.cast(given, tf.int64) for side in ("starts", "ends"))
    skipped = progress["characters_read"] < progress["length"]
    unsure = tf.where(state["done"], tf.where(skipped, "rest_irrelevant", "end_of_text"), "reading")
    return {
        "text": tf.where(given[:, 0], state["best_text"], ""),
        "start": starts[:, 0],
        "end": ends[:, 0],
        "score": chances[:, 0],
        "characters_read": progress["characters_read"],
        "stop_reason": tf.where(progress["confident"], "confident", unsure),
        "error": state["error"],
        "done": state["done"],
        "length": progress["length"],
        "starts": starts,
        "ends": ends,
        "scores": chances,
    }
