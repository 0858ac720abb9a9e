"""The relevancy-scaled coattention reader (Hollander, Gupta and Despo)."""

import dataclasses
from typing import Any

import keras
from keras import ops

from incqa_keras import layers
from incqa_keras.layers.slicing import MASKED, Tensor
from incqa_keras.models import losses
from incqa_keras.models.span_model import SpanModel, Tensors
from incqa_keras.options import CoattentionOptions


@keras.saving.register_keras_serializable(package="incqa")
class CoattentionReader(SpanModel):
    """It needs the whole text at once. `CoattentionOptions` lists the arguments.

    Example:
        model = CoattentionReader(decoder="dense", coattention_levels=1)
        outputs = model({"question_ids": question_ids, "context_ids": context_ids})
    """

    slice_size, fixed_state = None, False

    def __init__(self, name: str = "coattention", trainable: bool = True, **options: Any) -> None:
        self.options = o = CoattentionOptions(**options)
        self.no_answer, self.decoding = o.no_answer, o.decoding

        def rnn(name: str) -> keras.Layer:
            return layers.SliceEncoder(o.units, cell=o.cell, name=name)

        self.words = keras.layers.Embedding(
            o.vocabulary_size, o.word_width, trainable=False, name="words"
        )
        if o.relevancy:
            self.relevancy = layers.RelevancyScaling(pooling=o.relevancy_pooling, name="relevancy")
        self.dropout = keras.layers.Dropout(o.dropout, name="dropout")
        self.passage_encoder, self.question_encoder = rnn("passage"), rnn("question")
        if o.coattention_levels:
            bilinear = o.affinity == "bilinear"
            self.coattention = layers.Coattention(
                o.coattention_levels, bilinear, name="coattention"
            )
        self.fusion = rnn("fusion")
        # Each decoder has names of its own, so that one can start from another's run.
        self.hidden, self.logit = {}, {}
        for side in ("start", "end"):
            prefix = f"{side}_{o.decoder}"
            if o.decoder == "two_layer":
                self.hidden[side] = keras.layers.Dense(o.units, "relu", name=prefix)
            elif o.decoder != "dense":
                self.hidden[side] = rnn(prefix)
            self.logit[side] = keras.layers.Dense(1, name=f"{prefix}_logit")
        super().__init__(name=name, trainable=trainable)

    def encode_question(self, question_ids: Tensor) -> Tensors:
        words, mask = self.words(question_ids), ops.not_equal(question_ids, 0)
        encoded, _ = self.question_encoder(self.dropout(words), mask)
        return {"words": words, "mask": mask, "encoded": encoded}

    def step(
        self, question: Tensors, context_ids: Tensor, state: Tensors
    ) -> tuple[Tensors, Tensors]:
        o, words, mask = self.options, self.words(context_ids), ops.not_equal(context_ids, 0)
        if o.relevancy:
            words = self.relevancy(words, question["words"], question["mask"])
        passage, _ = self.passage_encoder(self.dropout(words), mask)
        parts = [passage]
        if o.coattention_levels:
            attended = self.coattention(passage, mask, question["encoded"], question["mask"])
        else:  # every token gets the question's mean
            tokens = ops.sum(ops.cast(question["mask"], passage.dtype), axis=1)
            mean = ops.sum(question["encoded"], axis=1) / ops.maximum(tokens, 1)[:, None]
            attended = ops.zeros_like(passage) + mean[:, None]
        if o.fusion == "elementwise":
            levels = ops.split(attended, max(1, o.coattention_levels), axis=-1)
            parts += [passage * level for level in levels]
        fused, _ = self.fusion(self.dropout(ops.concatenate([attended, *parts], axis=-1)), mask)

        start = self._boundary("start", fused, mask)
        given = [ops.softmax(start)[..., None]] if o.decoder == "conditioned_bilstm" else []
        return {"start_logits": start, "end_logits": self._boundary("end", fused, mask, *given)}, {}

    def _boundary(self, side: str, x: Tensor, mask: Tensor, *given: Tensor) -> Tensor:
        if self.options.decoder == "two_layer":
            x = self.dropout(self.hidden[side](x))
        elif self.options.decoder != "dense":
            x = ops.concatenate([self.dropout(x), *given], axis=-1) if given else self.dropout(x)
            x, _ = self.hidden[side](x, mask)
        return ops.where(mask, ops.squeeze(self.logit[side](x), -1), MASKED)

    def example_losses(self, inputs: Tensors, labels: Tensors, outputs: Tensors) -> Tensor:
        o, mask = self.options, ops.not_equal(inputs["context_ids"], 0)
        loss = losses.span_loss(outputs, labels, mask, o.no_answer, o.gaussian_width)
        if o.overlong_cost:
            loss += o.overlong_cost * losses.excess_length(outputs, labels)
        return loss

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "trainable": self.trainable, **dataclasses.asdict(self.options)}
