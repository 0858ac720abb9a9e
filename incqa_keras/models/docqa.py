"""DocQA (Clark and Gardner 2018) and its incremental variants (Abnar et al. 2019)."""

import dataclasses
from typing import Any

import keras
from keras import ops

from incqa_keras import layers
from incqa_keras.layers.relevancy_scaling import cosines
from incqa_keras.layers.slicing import MASKED, Tensor
from incqa_keras.models import losses
from incqa_keras.models.span_model import SpanModel, Tensors
from incqa_keras.options import DocQAOptions


@keras.saving.register_keras_serializable(package="incqa")
class DocQA(SpanModel):
    """DocQA, read whole, forwards only, or in slices. `DocQAOptions` lists the arguments.

    With `global_prediction`, `step` returns logits for all the text so far.

    Example:
        model = DocQA(slice_size=64, transfer=("encoder", "match"), early_stop=True)
        outputs = model({"question_ids": question_ids, "context_ids": context_ids})
    """

    def __init__(self, name: str = "docqa", trainable: bool = True, **options: Any) -> None:
        self.options = o = DocQAOptions(**options)
        self.slice_size = o.slice_size
        self.no_answer, self.spelled = o.no_answer, o.characters
        self.fixed_state = bool(o.slice_size) and not (o.unidirectional or o.global_prediction)
        width = 2 * o.units

        def rnn(name: str, slice_size: int | None) -> keras.Layer:
            if o.unidirectional:
                return layers.ForwardEncoder(width, o.cell, name=name)
            return layers.SliceEncoder(o.units, slice_size, o.cell, name in o.transfer, name=name)

        self.words = keras.layers.Embedding(
            o.vocabulary_size, o.word_width, trainable=False, name="words"
        )
        if o.characters:
            self.characters = layers.CharacterCNN(dropout=o.dropout, name="characters")
        if o.relevancy:
            self.relevancy = layers.RelevancyScaling("append", name="relevancy")
        if o.question_relevancy:
            self.pairs = layers.SlicePairs(o.slice_size, name="pairs")
        # One dropout mask per passage, held over its tokens.
        self.dropout = keras.layers.Dropout(o.dropout, noise_shape=(None, 1, None), name="dropout")
        self.encoder = rnn("encoder", o.slice_size)
        self.projection = keras.layers.Dense(width, "relu", name="projection")
        self.match = rnn("match", o.slice_size)
        if o.unidirectional:
            self.bi_attention = layers.CausalBiAttention(name="bi_attention")
            self.self_attention = layers.CausalSelfAttention(name="self_attention")
        else:
            self.bi_attention = layers.BiAttention(o.slice_size, name="bi_attention")
            self.self_attention = layers.SelfAttention(o.slice_size, name="self_attention")
        self.residual = keras.layers.Dense(width, "relu", name="residual")
        head_slice = None if o.global_prediction else o.slice_size
        self.start, self.end = rnn("start", head_slice), rnn("end", head_slice)
        self.start_logit = keras.layers.Dense(1, name="start_logit")
        self.end_logit = keras.layers.Dense(1, name="end_logit")
        if o.early_stop and o.slice_size:
            self.stop = layers.EarlyStopHead(o.units, o.slice_size, o.stop_rule, name="stop")
        super().__init__(name=name, trainable=trainable)

    def encode_question(self, question_ids: Tensor, characters: Tensor = None) -> Tensors:
        mask = ops.not_equal(question_ids, 0)
        words = self._vectors(question_ids, characters)
        if self.options.question_relevancy:  # then each slice encodes it anew
            return {"words": words, "mask": mask}
        return {"words": words, "mask": mask, "encoded": self._encode([words, mask], [words, mask])}

    def step(
        self, question: Tensors, context_ids: Tensor, state: Tensors, characters: Tensor = None
    ) -> tuple[Tensors, Tensors]:
        next_state = {}

        def run(layer: keras.Layer, *inputs: Tensor, **named: Tensor) -> Tensor:
            *outputs, carried = layer(*inputs, state=state.get(layer.name), **named)
            if carried.shape[-1]:
                next_state[layer.name] = carried
            return outputs[0] if len(outputs) == 1 else outputs

        drop, mask = self.dropout, ops.not_equal(context_ids, 0)
        words, asked = self._vectors(context_ids, characters), [question["words"], question["mask"]]
        h = drop(run(self.encoder, self._embed(words, *asked), mask))
        extras = {}
        if self.options.word_attention:
            extras["similarity"] = cosines(self._word_part(words), self._word_part(asked[0]))
        if self.options.question_relevancy:
            # Each slice is compared with the question alone, so later text cannot leak in.
            q, extras["question_per_slice"] = self._encode(*self.pairs(asked, [words, mask])), True
        else:
            q = question["encoded"]
        x = self.projection(run(self.bi_attention, h, mask, q, question["mask"], **extras))
        r = drop(run(self.match, drop(x), mask))
        u = drop(x + self.residual(run(self.self_attention, r, mask)))

        if self.options.global_prediction:
            if state:
                u = ops.concatenate([state["trunk"], u], axis=1)
                mask = ops.concatenate([state["mask"], mask], axis=1)
            next_state.update(trunk=u, mask=mask)
        m1 = run(self.start, u, mask)
        m2 = run(self.end, ops.concatenate([u, m1], axis=-1), mask)
        start, end = self.start_logit(m1), self.end_logit(m2)  # [B, T, 1]
        outputs = {
            "start_logits": ops.where(mask, ops.squeeze(start, -1), MASKED),
            "end_logits": ops.where(mask, ops.squeeze(end, -1), MASKED),
        }
        if self.options.early_stop:
            evidence = ops.concatenate([start, end], -1) if self.options.stop_sees_logits else None
            stop = run(self.stop, m2, mask, evidence=evidence)
            outputs["stop_logits"], outputs["stop_confidence"] = stop
        return outputs, next_state

    def _encode(self, question: list[Tensor], compared_with: list[Tensor]) -> Tensor:
        """Encode a question uncut. Each argument is a pair of word vectors and their mask."""
        words, mask = question
        whole = {} if self.options.unidirectional else {"whole": True}
        encoded, _ = self.encoder(self._embed(words, *compared_with), mask, **whole)
        return self.dropout(encoded)

    def _embed(self, words: Tensor, other_words: Tensor, other_mask: Tensor) -> Tensor:
        if not self.options.relevancy:
            return self.dropout(words)
        marked = self.relevancy(self._word_part(words), self._word_part(other_words), other_mask)
        if self.spelled:
            marked = ops.concatenate([words[:, :, : self.characters.filters], marked], axis=-1)
        return self.dropout(marked)

    def _vectors(self, ids: Tensor, characters: Tensor) -> Tensor:
        words = self.words(ids)
        return ops.concatenate([self.characters(characters), words], -1) if self.spelled else words

    def _word_part(self, vectors: Tensor) -> Tensor:
        return vectors[:, :, self.characters.filters :] if self.spelled else vectors

    def initial_state(self, batch: Tensor) -> Tensors:
        sizes = {name: self.get_layer(name).state_size for name in self.options.transfer}
        if self.options.early_stop:
            sizes["stop"] = 1
        return {name: ops.zeros((batch, size), self.compute_dtype) for name, size in sizes.items()}

    def example_losses(self, inputs: Tensors, labels: Tensors, outputs: Tensors) -> Tensor:
        o, end = self.options, labels["end"]
        read = mask = ops.not_equal(inputs["context_ids"], 0)
        stop, counts = 0.0, True
        if o.early_stop and o.slice_size:
            stop = losses.stop_loss(
                outputs["stop_logits"], end, mask, o.slice_size, o.stop_label, o.stop_loss
            )
            if o.span_loss == "gated":
                limit = losses.tokens_before_stop(outputs["stop_confidence"], o.slice_size)
                read = ops.logical_and(mask, ops.arange(ops.shape(mask)[1]) < limit[:, None])
                counts = end < limit
        return stop + ops.where(counts, losses.span_loss(outputs, labels, read, o.no_answer), 0.0)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "trainable": self.trainable, **dataclasses.asdict(self.options)}
