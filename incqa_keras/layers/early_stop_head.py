from typing import Any

import keras
from keras import ops

from incqa_keras.layers.slicing import MASKED, Shape, Tensor, split_slices, zero_padding

RULES = ("per_slice", "cumulative")


@keras.saving.register_keras_serializable(package="incqa")
class EarlyStopHead(keras.layers.Layer):
    """Scores each slice for "stop reading here" (Abnar et al. 2019).

    Two ReLU layers and a logit, on the mean of the slice's vectors.

    Args:
        units: Width of the hidden layers.
        slice_size: Tokens per slice.
        rule: What is compared with the stop threshold: the slice's own probability
            (`"per_slice"`), or the paper's running sum of them (`"cumulative"`).

    Call arguments:
        x: `[batch, tokens, width]`.
        padding_mask: `[batch, tokens]`, true on real tokens.
        state: `[batch, 1]`, the sum of the earlier probabilities; zero by default.
        evidence: Optional `[batch, tokens, n]`. Its maxima over the slice join the mean,
            without passing a gradient back; the models give their span logits.

    Returns:
        The logits and the rule's confidence, both `[batch, slices]`, and the next state.
        A slice of padding has probability 0.

    Example:
        logits, confidence, state = EarlyStopHead(100, slice_size=64)(x, padding_mask)
    """

    def __init__(
        self, units: int, slice_size: int, rule: str = "per_slice", **kwargs: object
    ) -> None:
        super().__init__(**kwargs)
        if rule not in RULES:
            raise ValueError(f"Unknown stop rule {rule!r}. Valid rules: {', '.join(RULES)}.")
        self.units = units
        self.slice_size = slice_size
        self.rule = rule
        self.first = keras.layers.Dense(units, "relu", name="first")
        self.second = keras.layers.Dense(units, "relu", name="second")
        # An untrained head must read on, or a gated span loss would never see an answer.
        reluctant = keras.initializers.Constant(-3)
        self.logit = keras.layers.Dense(1, bias_initializer=reluctant, name="logit")

    def build(self, x_shape: Any, evidence_shape: Any = None) -> None:
        self.first.build((None, x_shape[-1] + (evidence_shape[-1] if evidence_shape else 0)))
        self.second.build((None, self.units))
        self.logit.build((None, self.units))

    def call(
        self, x: Tensor, padding_mask: Tensor, state: Tensor = None, evidence: Tensor = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        real = split_slices(padding_mask, self.slice_size)  # [B, N, S]
        lengths = ops.sum(ops.cast(real, x.dtype), axis=-1)
        total = ops.sum(split_slices(zero_padding(x, padding_mask), self.slice_size), axis=2)
        pooled = total / ops.maximum(lengths, 1)[..., None]
        if evidence is not None:
            evidence = split_slices(ops.stop_gradient(evidence), self.slice_size)
            peaks = ops.max(ops.where(real[..., None], evidence, MASKED), axis=2)
            pooled = ops.concatenate([pooled, zero_padding(peaks, lengths > 0) / 4], axis=-1)
        logits = ops.where(lengths > 0, self.logit(self.second(self.first(pooled)))[..., 0], MASKED)

        chance = ops.sigmoid(logits)
        running = ops.cumsum(chance, axis=1) + (0.0 if state is None else state)
        return logits, running if self.rule == "cumulative" else chance, running[:, -1:]

    def compute_output_shape(self, x_shape: Shape) -> tuple[Shape, Shape, Shape]:
        batch, tokens = x_shape[:2]
        slices = None if tokens is None else -(-tokens // self.slice_size)
        return (batch, slices), (batch, slices), (batch, 1)

    def get_config(self) -> dict[str, Any]:
        config = {"units": self.units, "slice_size": self.slice_size, "rule": self.rule}
        return {**super().get_config(), **config}
