from typing import Any

import keras
from keras import ops

from incqa_keras.layers.slicing import MASKED, Shape, Tensor, join_slices, split_slices
from incqa_keras.layers.trilinear import Trilinear


class _BiAttentionBase(keras.layers.Layer):
    """What both forms share. They differ in the tokens that the summary `g` pools."""

    slice_size: int | None = None

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.score = Trilinear(name="score")

    def build(self, passage_shape: Shape, similarity_shape: Shape | None = None) -> None:
        self.score.build(passage_shape)
        if similarity_shape:
            self.similarity_weights = self.add_weight(
                passage_shape[-1:], "zeros", name="similarity"
            )

    def call(
        self,
        passage: Tensor,
        padding_mask: Tensor,
        question: Tensor,
        question_mask: Tensor,
        state: Tensor = None,
        similarity: Tensor = None,
        question_per_slice: bool = False,
    ) -> tuple[Tensor, Tensor]:
        batch, tokens, _ = ops.shape(passage)
        size = self.slice_size if question_per_slice else None
        question = ops.reshape(question, (batch, -1, *ops.shape(question)[1:]))  # [B, N, J, D]
        allowed = question_mask[:, None, None, :]
        scores = self.score(split_slices(passage, size), question, allowed)  # [B, N, S, J]
        if similarity is not None:
            worth = ops.where(
                allowed, ops.sum(question * self.similarity_weights, -1)[:, :, None], 0
            )
            scores += worth * split_slices(similarity, size)
        attended = join_slices(ops.matmul(ops.softmax(scores), question), tokens)  # [B, T, D]
        salience = ops.where(padding_mask, join_slices(ops.max(scores, axis=-1), tokens), MASKED)
        gated, state = self._gate(passage, padding_mask, salience, state)
        return ops.concatenate([passage, attended, passage * attended, gated], axis=-1), state

    def _gate(
        self, passage: Tensor, padding_mask: Tensor, salience: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return `passage ⊙ g` and the next state."""
        raise NotImplementedError


@keras.saving.register_keras_serializable(package="incqa")
class BiAttention(_BiAttentionBase):
    """DocQA's passage-to-question and question-to-passage attention.

    Args:
        slice_size: The question-to-passage summary pools each slice on its own, so later
            text cannot leak in. `None` pools the whole passage.

    Call arguments:
        passage, question: `[batch, tokens, width]`.
        padding_mask, question_mask: `[batch, tokens]`, true on real tokens.
        similarity: Optional `[batch, tokens, question tokens]`, such as word cosines. It
            joins the scores, times a weight that is learned from each question token.
        question_per_slice: `question` has a row for each slice, in `SlicePairs`' order.

    Returns:
        `[batch, tokens, 4 * width]`, and a state without columns: nothing is carried.

    Example:
        matched, _ = BiAttention(64)(passage, padding_mask, question, question_mask)
    """

    def __init__(self, slice_size: int | None = None, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.slice_size = slice_size

    def _gate(
        self, passage: Tensor, padding_mask: Tensor, salience: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        slices = split_slices(passage, self.slice_size)  # [B, N, S, D]
        real = split_slices(padding_mask, self.slice_size)
        salience_slices = ops.where(real, split_slices(salience, self.slice_size), MASKED)
        weights = ops.exp(ops.log_softmax(salience_slices))  # `softmax` warns about slices of 1
        summary = ops.matmul(weights[:, :, None, :], slices)  # [B, N, 1, D]
        return join_slices(slices * summary, ops.shape(passage)[1]), salience[:, :0]

    def compute_output_shape(self, passage_shape: Any) -> tuple[Shape, Shape]:
        batch, tokens, width = passage_shape
        return (batch, tokens, 4 * width), (batch, 0)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "slice_size": self.slice_size}


@keras.saving.register_keras_serializable(package="incqa")
class CausalBiAttention(_BiAttentionBase):
    """`BiAttention` whose summary at each token pools that token and all before it.

    Its state, `[batch, 1 + width]`, is the log of the pooling weight so far and the
    summary so far.

    Example:
        matched, state = CausalBiAttention()(passage, padding_mask, question, question_mask)
    """

    def _gate(
        self, passage: Tensor, padding_mask: Tensor, salience: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        batch, tokens, width = ops.shape(passage)
        if state is None:
            state = ops.pad(ops.full((batch, 1), MASKED, passage.dtype), [(0, 0), (0, width)])
        # The earlier text joins the softmax as one more token, in front.
        salience = ops.concatenate([state[:, :1], salience], axis=1)  # [B, 1 + T]
        values = ops.concatenate([state[:, None, 1:], passage], axis=1)
        seen = ops.arange(tokens + 1)[None, :] <= ops.arange(tokens)[:, None] + 1
        summary = ops.matmul(ops.softmax(ops.where(seen, salience[:, None, :], MASKED)), values)
        weight = ops.logsumexp(salience, axis=1, keepdims=True)
        return passage * summary, ops.concatenate([weight, summary[:, -1]], axis=-1)

    def compute_output_shape(self, passage_shape: Any) -> tuple[Shape, Shape]:
        batch, tokens, width = passage_shape
        return (batch, tokens, 4 * width), (batch, 1 + width)
