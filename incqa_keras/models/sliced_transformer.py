"""A BERT-type encoder that reads each slice on its own, together with the question."""

import dataclasses
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from incqa_keras import layers
from incqa_keras.layers.slicing import Tensor
from incqa_keras.models import losses
from incqa_keras.models.span_model import SpanModel, Tensors
from incqa_keras.options import TransformerOptions

Encoder = Callable[[Tensor, Tensor], Tensor]


@keras.saving.register_keras_serializable(package="incqa")
class SlicedTransformer(SpanModel):
    """The network of `sliced_minilm`. `TransformerOptions` lists the arguments.

    Slices share no state, so a reader may take them in any order or leave some out.
    Called on a whole passage, the model cuts it every `slice_size` tokens. The reading
    loop and `Batches` give it one slice a row instead, cut at sentence ends.

    Example:
        model = SlicedTransformer(layers=2, width=64, heads=2, inner_width=256)
        outputs = model({"question_ids": question_ids, "context_ids": context_ids})
    """

    fixed_state = no_answer = independent_slices = True
    slice_size: int

    def __init__(self, name: str = "transformer", trainable: bool = True, **options: Any) -> None:
        self.options = o = TransformerOptions(**options)
        self.slice_size = o.slice_size
        self.max_question = o.max_question
        self.pairs = layers.SlicePairs(o.slice_size, shrink=True, name="pairs")
        self.words = keras.layers.Embedding(
            o.vocabulary_size, o.width, trainable=False, name="words"
        )
        self.embedding = layers.PairEmbedding(o.positions, o.epsilon, name="embedding")
        self.blocks = [
            layers.TransformerBlock(
                o.heads, o.inner_width, o.activation, o.epsilon, o.dropout, name=f"block_{index}"
            )
            for index in range(o.layers)
        ]
        self.head = layers.SliceSpanHead(name="head")
        super().__init__(name=name, trainable=trainable)

    def hidden_states(self, ids: Tensor, segments: Tensor) -> Tensor:
        """The encoder's last layer, for BERT's own inputs: `[batch, tokens]`, 0 as padding."""
        mask = ops.not_equal(ids, 0)
        x = self.embedding(self.words(ids), segments, mask)
        for block in self.blocks:
            x = block(x, mask)
        return x

    def encode_question(self, question_ids: Tensor) -> Tensors:
        return {"ids": question_ids}

    def step(
        self, question: Tensors, context_ids: Tensor, state: Tensors, encoder: Encoder | None = None
    ) -> tuple[Tensors, Tensors]:
        """As `SpanModel.step`. `encoder` may be a compiled form of `hidden_states`."""
        (asked,), (slices,) = self.pairs([question["ids"]], [context_ids])
        first = ops.pad(asked, [(0, 0), (1, 0)], constant_values=self.options.cls_id)
        first, second = (
            ops.pad(part, [(0, 0), (0, 1)], constant_values=self.options.sep_id)
            for part in (first, slices)
        )
        ids = ops.concatenate([first, second], axis=1)
        segments = ops.concatenate([ops.zeros_like(first), ops.ones_like(second)], axis=1)
        states = (encoder or self.hidden_states)(ids, segments)
        start, end, stop = self.head(
            states, ops.not_equal(slices, 0), ops.not_equal(context_ids, 0)
        )
        outputs = {"start_logits": start, "end_logits": end, "stop_logits": stop}
        return {**outputs, "stop_confidence": ops.sigmoid(stop)}, {}

    def initial_state(self, batch: Tensor) -> Tensors:
        return {}

    def example_losses(self, inputs: Tensors, labels: Tensors, outputs: Tensors) -> Tensor:
        # Against the logit of "no answer", each term also trains the stop head.
        mask = ops.not_equal(inputs["context_ids"], 0)
        return losses.span_loss(outputs, labels, mask, no_answer=True)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "trainable": self.trainable, **dataclasses.asdict(self.options)}
