"""Settings of models, training and reading. Standard library only, so checks are instant."""

import dataclasses
import math
import numbers
from collections.abc import Collection, Iterable, Sequence
from typing import Any

RNN_NAMES = ("encoder", "match", "start", "end")
DECODINGS = ("log_probability", "probability_sum", "greedy")
MAX_QUESTION_TOKENS = 256


def refuse_unknown(kind: str, given: Iterable[object], valid: Collection[str]) -> None:
    """Raise a `ValueError` that lists the valid names if any given one is not among them."""
    for name in given:
        if not isinstance(name, str) or name not in valid:
            raise ValueError(f"Unknown {kind} {name!r}. Valid: {', '.join(valid)}.")


def check_number(
    name: str, value: object, low: float, high: float = math.inf, whole: bool = False
) -> None:
    """Raise a `ValueError` unless `value` is a number from `low` to `high`."""
    kind = numbers.Integral if whole else numbers.Real
    if isinstance(value, bool) or not isinstance(value, kind) or not low <= float(value) <= high:
        bounds = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be a {'whole ' * whole}number {bounds}, not {value!r}.")


def _number(default: float | None, low: float, high: float = math.inf, whole: bool = False) -> Any:
    return dataclasses.field(default=default, metadata={"range": (low, high, whole)})


def _choice(*choices: str) -> Any:
    return dataclasses.field(default=choices[0], metadata={"choices": choices})


class _Checked:
    """Checks each field of a dataclass against the range or choices that it declares."""

    def __post_init__(self: Any) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if "choices" in field.metadata:
                refuse_unknown(field.name, [value], field.metadata["choices"])
            elif "range" in field.metadata and not (value is None and field.default is None):
                low, high, whole = field.metadata["range"]
                check_number(field.name, value, low, high, whole)
                object.__setattr__(self, field.name, int(value) if whole else float(value))
            elif field.type is bool and not isinstance(value, bool):
                raise ValueError(f"{field.name} must be true or false, not {value!r}.")


@dataclasses.dataclass(frozen=True)
class DocQAOptions(_Checked):
    """The arguments of `models.DocQA`. docs/models.md explains each."""

    vocabulary_size: int = _number(30522, 2, whole=True)
    word_width: int = _number(192, 1, whole=True)
    units: int = _number(100, 1, whole=True)
    cell: str = _choice("gru", "lstm")
    dropout: float = _number(0.1, 0, 0.95)
    characters: bool = False
    relevancy: bool = True
    question_relevancy: bool = False
    word_attention: bool = False
    no_answer: bool = True
    slice_size: int | None = _number(None, 1, whole=True)
    unidirectional: bool = False
    global_prediction: bool = False
    transfer: Sequence[str] = ()
    early_stop: bool = False
    stop_sees_logits: bool = True
    stop_rule: str = _choice("per_slice", "cumulative")
    stop_label: str = _choice("in_slice", "read_by_now")
    stop_loss: str = _choice("cross_entropy", "distance")
    span_loss: str = _choice("whole", "gated")

    def __post_init__(self) -> None:
        super().__post_init__()
        names = self.transfer
        names = names if isinstance(names, list | tuple) else str(names).split(",")
        refuse_unknown("transfer layer", names, RNN_NAMES)
        object.__setattr__(self, "transfer", tuple(names))
        if not self.relevancy:  # the other two build on it
            object.__setattr__(self, "question_relevancy", False)
            object.__setattr__(self, "word_attention", False)
        if self.question_relevancy and self.unidirectional:
            raise ValueError("question_relevancy looks ahead, so a unidirectional model lacks it.")
        only_sliced = self.slice_size and not (self.unidirectional or self.global_prediction)
        if (self.transfer or self.early_stop) and not only_sliced:
            raise ValueError(
                "transfer and early_stop need a slice_size, and go with neither "
                "unidirectional nor global_prediction."
            )


@dataclasses.dataclass(frozen=True)
class CoattentionOptions(_Checked):
    """The arguments of `models.CoattentionReader`. docs/models.md explains each."""

    vocabulary_size: int = _number(30522, 2, whole=True)
    word_width: int = _number(192, 1, whole=True)
    units: int = _number(100, 1, whole=True)
    cell: str = _choice("lstm", "gru")
    dropout: float = _number(0.1, 0, 0.95)
    no_answer: bool = True
    relevancy: bool = True
    relevancy_pooling: str = _choice("max", "mean")
    coattention_levels: int = _number(2, 0, 2, whole=True)
    affinity: str = _choice("dot", "bilinear")
    fusion: str = _choice("concatenate", "elementwise")
    decoder: str = _choice("conditioned_bilstm", "bilstm", "two_layer", "dense")
    decoding: str = _choice(*DECODINGS)
    gaussian_width: float = _number(0.0, 0)
    overlong_cost: float = _number(0.0, 0)


@dataclasses.dataclass(frozen=True)
class TransformerOptions(_Checked):
    """The arguments of `models.SlicedTransformer`. docs/models.md explains each."""

    vocabulary_size: int = _number(30522, 2, whole=True)
    cls_id: int = _number(101, 1, whole=True)
    sep_id: int = _number(102, 1, whole=True)
    positions: int = _number(512, 1, whole=True)
    layers: int = _number(6, 1, whole=True)
    width: int = _number(384, 1, whole=True)
    heads: int = _number(12, 1, whole=True)
    inner_width: int = _number(1536, 1, whole=True)
    activation: str = _choice("gelu", "gelu_new", "relu")
    epsilon: float = _number(1e-12, 0, 1)
    dropout: float = _number(0.0, 0, 0.95)
    slice_size: int = _number(128, 1, whole=True)
    carry: int = _number(0, 0, whole=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads}).")
        if (missing := 16 - self.max_question) > 0:
            raise ValueError(
                f"slice_size must be at most {self.slice_size - missing}, to leave room for a "
                f"question in this encoder's {self.positions} positions."
            )

    @property
    def max_question(self) -> int:
        return min(MAX_QUESTION_TOKENS, self.positions - self.slice_size - 3)


@dataclasses.dataclass(frozen=True)
class Recipe(_Checked):
    """How a model is trained. docs/training.md explains each setting."""

    epochs: float = _number(3.5, 1e-6, 1e4)
    batch_size: int = _number(64, 1, whole=True)
    learning_rate: float = _number(2.5e-3, 0, 10)
    optimizer: str = _choice("adam", "adadelta")
    decay: float | None = _number(None, 1e-3, 1)
    average: float = _number(0.0, 0, 1)
    clip_norm: float = _number(5.0, 1e-6)
    negatives: float = _number(0.1, 0, 1)
    hard_negatives: float = _number(0.0, 0, 1)
    unpunctuated: float = _number(0.0, 0, 1)
    excerpts: float = _number(0.0, 0, 1)
    longest_passage: int | None = _number(None, 1, whole=True)
    longest_question: int | None = _number(None, 1, whole=True)
    max_span: int | None = _number(None, 1, 1024, whole=True)
    evaluations: int = _number(6, 1, whole=True)
    precision: str = _choice("float32", "mixed_float16", "mixed_bfloat16")
    held_out: float = _number(0.03, 0, 0.5)
    seed: int = _number(0, 0, 2**31 - 1, whole=True)
    teacher: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.teacher is not None:
            object.__setattr__(self, "teacher", str(self.teacher))

    def evaluated_steps(self, steps: int) -> set[int]:
        count = min(self.evaluations, steps)
        return {math.ceil(steps * (i + 1) / count) for i in range(count)}


RECIPE_KEYS = tuple(field.name for field in dataclasses.fields(Recipe))


@dataclasses.dataclass(frozen=True)
class ReadingSettings(_Checked):
    """What a reader needs beside its weights. Training fits the scores and thresholds.

    `length_penalty` keeps a span from running from one mention of an answer to the next.
    Each sentence end within a span costs `sentence_cost` times that penalty.
    A span's score is the sigmoid of a sum: `score_slope` times its log-odds, `score_chance`
    times its probability, `score_length` times a measure of the text's length, and `score_shift`.
    `stream_stop_threshold` is for reading in order; `None` means `stop_threshold`.
    """

    max_span: int = _number(30, 1, whole=True)
    length_penalty: float = _number(0.3, 0)
    min_score: float = _number(0.0, 0, 1)
    stop_threshold: float = _number(0.95, 0)
    stream_stop_threshold: float | None = _number(None, 0)
    score_slope: float = _number(1.0, 1e-3)
    score_shift: float = _number(0.0, -math.inf)
    score_length: float = _number(0.0, -math.inf)
    score_chance: float = _number(0.0, 0)
    sentence_cost: float = _number(10.0, 0)
