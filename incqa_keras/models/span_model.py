"""What the trainer and the reading loop ask of a model."""

from typing import Any

import keras
from keras import ops

from incqa_keras.layers.character_cnn import CHARACTERS
from incqa_keras.layers.slicing import Tensor
from incqa_keras.options import MAX_QUESTION_TOKENS

Tensors = dict[str, Tensor]


class SpanModel(keras.Model):
    """A functional model whose whole-passage graph is one `step` from an empty state.

    A subclass makes its layers and then calls this constructor, which wires the graph.

    Inputs:
        `question_ids`, `context_ids`: `[batch, tokens]`, padded on the right with 0.
        `question_characters`, `context_characters`: for a `spelled` model, what `spell` gives.
    Outputs:
        `start_logits`, `end_logits`: `[batch, tokens]`, very negative on padding.
        `stop_logits`, `stop_confidence`: `[batch, slices]`, for a model with a stop head.
    Labels:
        `start`, `end`: `[batch]`, inclusive token positions; -1 where there is no answer.
        `start_targets`, `end_targets`: optional, `[batch, tokens]`: soft targets, to distil.

    The loss is built in: `model.compile(optimizer="adam")` is all that `fit` needs.
    """

    #: Tokens per slice; `None` for a model that needs the whole text at once.
    slice_size: int | None
    #: Whether `step` carries a state of one size, and never revises earlier outputs.
    fixed_state: bool
    #: Whether it was trained with a logit of 0 for "no answer" among its span logits.
    no_answer: bool
    #: Whether slices may have any length up to `slice_size`, and be read in any order.
    independent_slices = False
    #: Whether `encode_question` and `step` take the tokens' characters as a last argument.
    spelled = False
    #: How the reading loop picks spans: one of `DPSpanDecoder`'s objectives.
    decoding = "log_probability"
    #: The most tokens that a question may have.
    max_question = MAX_QUESTION_TOKENS
    #: The frozen word vectors.
    words: keras.layers.Embedding

    def __init__(self, **kwargs: Any) -> None:
        shapes = {"ids": (None,), "characters": (None, CHARACTERS)}
        question, context = (
            [
                keras.Input(shapes[kind], dtype="int32", name=f"{side}_{kind}")
                for kind in (shapes if self.spelled else ["ids"])
            ]
            for side in ("question", "context")
        )
        outputs, _ = self.step(self.encode_question(*question), context[0], {}, *context[1:])
        inputs = {part.name: part for part in question + context}
        super().__init__(inputs=inputs, outputs=outputs, **kwargs)
        # In TensorFlow, XLA trains these models more slowly, and compiles for every length.
        self.supports_jit = keras.backend.backend() != "tensorflow"

    def encode_question(self, question_ids: Tensor) -> Tensors:
        """Everything that `step` needs of the question, as `[batch, tokens, ...]` tensors.

        Padding them with zeros must change nothing.
        """
        raise NotImplementedError

    def step(
        self, question: Tensors, context_ids: Tensor, state: Tensors
    ) -> tuple[Tensors, Tensors]:
        """Read the next whole slices and return the outputs and the next state.

        The state before any text is `{}`. Only the last step may end in a short slice.
        """
        raise NotImplementedError

    def initial_state(self, batch: Tensor) -> Tensors:
        """For a `fixed_state` model, zeros that mean the same as `{}`."""
        raise NotImplementedError

    def example_losses(self, inputs: Tensors, labels: Tensors, outputs: Tensors) -> Tensor:
        """The loss of each row, `[batch]`."""
        raise NotImplementedError

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        """The weighted sum of the rows' losses, or their mean when there are no weights.

        Our datasets weigh a row by 1 / batch size, which stays right when the batch is
        shared out among replicas, however unevenly.
        """
        if self.loss is not None:
            return super().compute_loss(x, y, y_pred, sample_weight, training)
        losses = self.example_losses(x, y, y_pred)
        return ops.mean(losses) if sample_weight is None else ops.sum(losses * sample_weight)

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: object = None) -> "SpanModel":
        return cls(**config)
