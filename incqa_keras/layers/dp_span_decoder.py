import math
from typing import Any

import keras
from keras import ops

from incqa_keras.layers.slicing import Tensor
from incqa_keras.options import DECODINGS, refuse_unknown

NO_SPAN = -1e30  # the score of a place in the ranking that no valid span has filled


@keras.saving.register_keras_serializable(package="incqa")
class DPSpanDecoder(keras.layers.Layer):
    """Finds the best spans by `start logit + end logit`, in one pass or slice by slice.

    The work is linear in the text, and spans may cross from one call into the next.

    Args:
        max_span: The longest span, in tokens.
        top_k: How many spans to keep when no `state` is given.
        length_penalty: Each span's score is lowered by this times the log of its length.
        objective: `"log_probability"` adds the logits. The other two need the whole text in
            one call. `"probability_sum"` ranks by the mean of the start's and the end's
            probability, and scores a span as if both had that mean. `"greedy"` takes the
            best start, and then its best ends.

    Call arguments:
        start_logits, end_logits: `[batch, tokens]`.
        can_start, can_end: `[batch, tokens]`, where a span may start and end; false on
            padding. Only the last call for a text may have padding.
        state: What the call on the text before returned, or `initial_state`.
        offsets: Optional pair of `[batch, tokens]` integers to report spans by, such as
            each token's start and end in characters.

    Returns:
        The next state, a dictionary that also holds the result:
        `scores`, `starts`, `ends`: `[batch, k]`, best first. Without `offsets`, spans are
            inclusive token positions in the whole text. Where there are fewer than `k`
            spans the score is `NO_SPAN`.
        `open_logits`, `open_starts`: The last `max_span - 1` places that a span may start.
        `position`: `[batch]`, the tokens seen.

    Example:
        decoder = DPSpanDecoder(max_span=17)
        best = decoder(start[:, :64], end[:, :64], mask[:, :64], mask[:, :64])
        best = decoder(start[:, 64:], end[:, 64:], mask[:, 64:], mask[:, 64:], best)
    """

    def __init__(
        self,
        max_span: int = 30,
        top_k: int = 1,
        length_penalty: float = 0.0,
        objective: str = "log_probability",
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        if max_span < 1 or top_k < 1:
            raise ValueError(f"max_span and top_k must be at least 1, not {max_span} and {top_k}.")
        refuse_unknown("objective", [objective], DECODINGS)
        self.objective = objective
        self.max_span = max_span
        self.top_k = top_k
        self.length_penalty = length_penalty

    def initial_state(self, batch: Tensor, top_k: Tensor) -> dict[str, Tensor]:
        """The state before any text. `top_k` may be a tensor."""
        return {
            "scores": ops.full((batch, top_k), NO_SPAN, "float32"),
            "starts": ops.zeros((batch, top_k), "int64"),
            "ends": ops.zeros((batch, top_k), "int64"),
            "open_logits": ops.full((batch, self.max_span - 1), NO_SPAN, "float32"),
            "open_starts": ops.zeros((batch, self.max_span - 1), "int64"),
            "position": ops.zeros((batch,), "int64"),
        }

    def call(
        self,
        start_logits: Tensor,
        end_logits: Tensor,
        can_start: Tensor,
        can_end: Tensor,
        state: dict[str, Tensor] | None = None,
        offsets: tuple[Tensor, Tensor] | None = None,
    ) -> dict[str, Tensor]:
        batch, tokens = ops.shape(start_logits)
        if state is None:
            state = self.initial_state(batch, self.top_k)
        if offsets is None:
            offsets = (state["position"][:, None] + ops.cast(ops.arange(tokens), "int64"),) * 2
        starts, ends = (ops.cast(offset, "int64") for offset in offsets)
        starts = ops.concatenate([state["open_starts"], starts], axis=1)
        start_logits = ops.where(can_start, start_logits, NO_SPAN)
        if self.objective == "greedy":
            best = ops.equal(ops.arange(tokens), ops.argmax(start_logits, axis=1)[:, None])
            start_logits = ops.where(best, start_logits, NO_SPAN)
        start_logits = ops.concatenate([state["open_logits"], start_logits], axis=1)
        end_logits = ops.where(can_end, end_logits, NO_SPAN)

        window = ops.arange(tokens)[:, None] + ops.arange(self.max_span)[None, :]
        spans = ops.take(start_logits, window, axis=1) + end_logits[..., None]  # [B, T, max_span]
        if self.objective == "probability_sum":
            p, q = (ops.logsumexp(x, axis=1)[:, None, None] for x in (start_logits, end_logits))
            total = ops.logaddexp(
                ops.take(start_logits, window, axis=1) - p, end_logits[..., None] - q
            )
            spans = ops.where(spans > NO_SPAN, 2 * (total - math.log(2)) + p + q, NO_SPAN)
        spans -= self.length_penalty * ops.log(ops.arange(self.max_span, 0, -1, dtype="float32"))
        spans = ops.reshape(ops.maximum(spans, NO_SPAN), (batch, tokens * self.max_span))
        # Ties go to the lower index, so an earlier span keeps its place.
        k = ops.shape(state["scores"])[1]
        scores, chosen = ops.top_k(ops.concatenate([state["scores"], spans], axis=1), k)

        def pick(kept: Tensor, new: Tensor, index: Tensor) -> Tensor:
            index = ops.where(chosen < k, chosen, k + index)
            return ops.take_along_axis(ops.concatenate([kept, new], axis=1), index, axis=1)

        end = (chosen - k) // self.max_span
        return {
            "scores": scores,
            "starts": pick(state["starts"], starts, end + (chosen - k) % self.max_span),
            "ends": pick(state["ends"], ends, end),
            "open_logits": start_logits[:, tokens:],
            "open_starts": starts[:, tokens:],
            "position": state["position"] + ops.cast(tokens, "int64"),
        }

    def get_config(self) -> dict[str, Any]:
        names = ("max_span", "top_k", "length_penalty", "objective")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
