"""How a model with independent slices reads: the most relevant first, or skipping in order."""

import tensorflow as tf

from incqa_keras.layers.slicing import MASKED
from incqa_keras.models.sliced_transformer import Encoder, SlicedTransformer
from incqa_keras.options import ReadingSettings
from incqa_keras.reading.plan import make_plan, nothing_seen
from incqa_keras.reading.strategy import Strategy, Tensors, is_sure, of_rows, with_rows
from incqa_keras.reading.window import Window
from incqa_keras.text import Tokenizer, slicer
from incqa_keras.text.markup import MarkupFinder
from incqa_keras.text.relevancy import Relevancy
from incqa_keras.text.tokenizer import Tokens

ROWS_AT_ONCE = 16
XLA_WIDTH_STEP = 16  # tokens


class RelevantSlices(Strategy):
    """Cuts at sentence ends, scores the slices' relevancy, and reads only some of them."""

    model: SlicedTransformer

    def __init__(
        self, model: SlicedTransformer, tokenizer: Tokenizer, settings: ReadingSettings, xla: bool
    ) -> None:
        super().__init__(model, settings)
        self._shape = model.slice_size, model.options.carry
        self.tokens_to_keep = slicer.tokens_to_keep(*self._shape)
        self._relevancy = Relevancy(tokenizer.vocabulary, model.words.embeddings.value)
        self._find_markup = MarkupFinder(tokenizer.vocabulary)
        self._encoder = _compiled(model) if xla else None
        self._rows_at_once = 1 if xla else ROWS_AT_ONCE

    def no_progress(self, batch: tf.Tensor, top_k: tf.Tensor) -> Tensors:
        seen = nothing_seen(batch, self.model.max_question)
        return {**super().no_progress(batch, top_k), "seen": seen}

    def tokens_missing(self, window: Window, progress: Tensors) -> tf.Tensor:
        position = progress["position"]
        begin = tf.maximum(position - slicer.lead(window.break_at(position), *self._shape), 0)
        return begin + self.model.slice_size + 1 - window.settled

    def index(self, tokens: Tokens) -> tf.Tensor:
        return tf.stack(slicer.cut(tokens.breaks, *self._shape), axis=1)

    def read(
        self,
        asked: list[tf.Tensor],
        window: Window,
        live: tf.Tensor,
        options: Tensors,
        progress: Tensors,
    ) -> Tensors:
        first, settled = (
            tf.where(live, part, 0) for part in (progress["position"], window.settled)
        )
        slices = tf.cond(
            (tf.size(window.slices) > 0) & tf.reduce_all(live),
            lambda: slicer.Slices(*tf.unstack(window.slices, len(slicer.Slices._fields), axis=1)),
            lambda: slicer.cut(window.breaks, *self._shape, first, settled, window.final),
        )
        return tf.cond(
            tf.size(slices.row) > 0,
            lambda: self._read_slices(asked[0], window, slices, options, progress),
            lambda: progress,
        )

    def _read_slices(
        self,
        question_ids: tf.Tensor,
        window: Window,
        slices: slicer.Slices,
        options: Tensors,
        progress: Tensors,
    ) -> Tensors:
        batch, row = tf.size(window.count), slices.row
        count = tf.math.bincount(row, minlength=batch, maxlength=batch)

        def by_row(values: tf.Tensor) -> tf.Tensor:
            return tf.RaggedTensor.from_row_lengths(values, count, validate=False).to_tensor()

        own = tf.ragged.range(slices.own_begin, slices.own_end)
        own_ids = own.with_values(tf.gather(window.ids, own.values))
        matches = by_row(self._relevancy.matches(question_ids, own_ids, row))
        whole = window.final & (options["in_order"] == 0) & (progress["seen"]["slices"] == 0)
        read_all = options["read_all"] != 0
        plan, seen = make_plan(
            self._relevancy, question_ids, matches, count, whole, read_all, progress["seen"]
        )
        most_mass = tf.pad(plan.most_mass, [[0, 0], [0, 1]], constant_values=float("-inf"))

        first = tf.gather(window.first, row)
        own_end = slices.own_end - first
        edges = by_row(tf.stack(slices[1:], axis=1) - first[:, None])
        ends = by_row(window.offset_of(own_end, row))
        reached = tf.concat([progress["length"][:, None], ends], axis=1)
        position = tf.maximum(progress["position"], tf.reduce_max(by_row(own_end), axis=1))
        text_end = tf.where(window.final, window.end, tf.int64.max)
        question_tokens = tf.math.count_nonzero(question_ids, 1, dtype=tf.int32)

        def active(taken: tf.Tensor, progress: Tensors) -> tf.Tensor:
            worth_it = progress["mass"][:, 0] <= tf.gather(most_mass, taken, batch_dims=1)
            return worth_it & ~progress["confident"]

        def step(taken: tf.Tensor, progress: Tensors) -> list[Tensors]:
            rows = tf.cast(tf.where(active(taken, progress))[:, 0], tf.int32)
            turn = tf.gather(taken, rows)
            planned = tf.stack([rows, turn], axis=1)
            places = tf.stack([rows, tf.gather_nd(plan.order, planned)], axis=1)
            columns = tf.unstack(tf.gather_nd(edges, places), axis=1)
            current = dict(zip(slices._fields[1:], columns, strict=True))
            current["log_prior"] = tf.gather_nd(plan.log_prior, planned)
            current["lead"] = tf.gather_nd(plan.lead, planned)
            # The longest slices go together, so that little is padding.
            widths = current["end"] - current["begin"]
            longest = tf.math.top_k(widths, tf.minimum(tf.size(rows), self._rows_at_once)).indices
            rows, turn, places, current = of_rows((rows, turn, places, current), longest)
            end = tf.gather_nd(ends, places)
            current["characters"] = end - tf.gather_nd(reached, places)
            current["length"] = tf.where(tf.gather(whole, rows), tf.gather(window.end, rows), end)
            asked = tf.gather(question_ids, rows)[
                :, : tf.reduce_max(tf.gather(question_tokens, rows))
            ]
            inputs = of_rows((text_end, options, progress), rows)
            updated = self._step(window, rows, asked, current, *inputs)
            return list(with_rows((taken, progress), rows, (turn + 1, updated)))

        found = {name: part for name, part in progress.items() if name != "seen"}
        _, found = tf.while_loop(
            lambda *both: tf.reduce_any(active(*both)), step, [tf.zeros_like(count), found]
        )
        length = tf.where(found["confident"], found["length"], tf.reduce_max(reached, axis=1))
        return {**found, "seen": seen, "position": position, "length": length}

    def _step(
        self,
        window: Window,
        rows: tf.Tensor,
        question_ids: tf.Tensor,
        current: Tensors,
        text_end: tf.Tensor,
        options: Tensors,
        progress: Tensors,
    ) -> Tensors:
        size = tf.reduce_max(current["end"] - current["begin"])
        tokens = window.take(rows, current["begin"], current["end"], size)
        # Markup becomes padding, which may stand anywhere in a row.
        shown = ~self._find_markup(tokens["ids"], tokens["starts"], tokens["ends"])
        tokens |= {name: tokens[name] & shown for name in ("begins_word", "ends_word")}
        tokens["ids"] = tf.where(shown, tokens["ids"], 0)
        question = self.model.encode_question(question_ids)
        outputs, _ = self.model.step(question, tokens["ids"], {}, self._encoder)

        # An answer that starts in the overlap is another slice's, and counts as none here.
        position = current["begin"][:, None] + tf.range(size)
        own = (position >= current["own_begin"][:, None]) & (position < current["own_end"][:, None])
        elsewhere = tf.pad(tf.where(own, MASKED, outputs["start_logits"]), [[0, 0], [0, 1]])
        start = tf.where(own, outputs["start_logits"], MASKED)
        start += current["log_prior"][:, None] - tf.reduce_logsumexp(elsewhere, 1, keepdims=True)
        odds = tf.reduce_logsumexp(start, axis=1, keepdims=True)
        end = outputs["end_logits"] + odds - outputs["stop_logits"]

        tokens["begins_word"] &= own
        updated = {
            **self._with_slice(progress, start, end, tokens),
            "length": current["length"],
            "characters_read": progress["characters_read"] + current["characters"],
        }
        # No span runs on into the slice that is read next.
        open_ends = {name: progress["spans"][name] for name in ("open_logits", "open_starts")}
        updated["spans"] = {**updated["spans"], **open_ends}
        unread = updated["characters_read"] < text_end
        confidence = tf.sigmoid(odds[:, 0] + current["lead"])
        return {**updated, "confident": unread & is_sure(confidence, updated, options)}


def xla_widths(model: SlicedTransformer) -> range:
    """The lengths that a question and a slice are padded to, unless the question is long."""
    return range(3 * XLA_WIDTH_STEP, model.slice_size + 3 * XLA_WIDTH_STEP, XLA_WIDTH_STEP)


def _compiled(model: SlicedTransformer) -> Encoder:
    """`model.hidden_states` under XLA, which compiles once for each length that it is given."""
    compiled = tf.function(model.hidden_states, jit_compile=True, autograph=False)
    usual = xla_widths(model)

    def encode(ids: tf.Tensor, segments: tf.Tensor) -> tf.Tensor:
        tokens = tf.shape(ids)[1]
        step = tf.where(tokens > usual[-1], 4 * XLA_WIDTH_STEP, XLA_WIDTH_STEP)
        padding = [[0, 0], [0, tf.maximum(-tokens % step, usual[0] - tokens)]]
        return compiled(tf.pad(ids, padding), tf.pad(segments, padding))[:, :tokens]

    return encode
