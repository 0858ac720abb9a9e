"""The zoo's models: each is a name, a few defaults and the options that it takes."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from incqa_keras.options import (
    RNN_NAMES,
    CoattentionOptions,
    DocQAOptions,
    Recipe,
    TransformerOptions,
    refuse_unknown,
)

PRESETS = Path(__file__).parent / "presets"
DEFAULT_READER = "sliced_minilm"
WORD_VECTORS = "relevancy_coattention"  # the preset whose word table untrained models get
BACKBONE = "cross-encoder/ms-marco-MiniLM-L6-v2"  # what training a transformer starts from
# For a few hundred labels. People's other passages often do answer the question, so only
# a few serve as negatives.
_FINE_TUNING = {
    "epochs": 4,
    "batch_size": 16,
    "held_out": 0.15,
    "evaluations": 2,
    "hard_negatives": 0,
}

_MATCHING = {"question_relevancy": True, "word_attention": True}
_INPUTS = ("word_vectors", "word_width", "relevancy", *_MATCHING)
_SHARED = ("units", "cell", "dropout", "no_answer", "characters", *_INPUTS)
_SLICED = ("slice_size", *_SHARED)
_STOPPING = ("early_stop", "stop_rule", "stop_label", "stop_loss", "span_loss", "stop_sees_logits")


@dataclasses.dataclass(frozen=True)
class Entry:
    """One model of the zoo.

    Attributes:
        defaults: Its arguments, where they differ from those of `family`.
        options: The arguments that a user may set.
        recipe: Its training settings, where they differ from `Recipe`'s.
        fine_tuning: What changes in those when training starts from trained weights.
        search: The choices that tuning tries, beside the learning rate.
        search_from_scratch: More of them, which trained weights would not fit.
    """

    summary: str
    defaults: Mapping[str, Any]
    options: tuple[str, ...]
    family: type[DocQAOptions | CoattentionOptions | TransformerOptions] = DocQAOptions
    recipe: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    fine_tuning: Mapping[str, Any] = dataclasses.field(
        default_factory=lambda: {"learning_rate": 5e-4}
    )
    search: Mapping[str, Sequence[Any]] = dataclasses.field(
        default_factory=lambda: {"dropout": (0.1, 0.2, 0.3)}
    )
    search_from_scratch: Mapping[str, Sequence[Any]] = dataclasses.field(
        default_factory=lambda: {"units": (100, 64, 128), "cell": ("gru", "lstm")}
    )


def _coattention(summary: str, decoder: str) -> Entry:
    options = [
        f.name for f in dataclasses.fields(CoattentionOptions) if f.name != "vocabulary_size"
    ]
    return Entry(
        summary,
        {"decoder": decoder},
        ("word_vectors", *options),
        CoattentionOptions,
        search_from_scratch={"units": (100, 64, 128), "fusion": ("concatenate", "elementwise")},
    )


MODELS = {
    "docqa": Entry("DocQA, which needs the whole text at once", _MATCHING, _SHARED),
    "docqa_unidirectional": Entry(
        "DocQA that only looks back",
        {"slice_size": 64, "unidirectional": True, "word_attention": True},
        _SLICED,
    ),
    "sliced": Entry("DocQA on each slice alone", {"slice_size": 64, **_MATCHING}, _SLICED),
    "sliced_global_prediction": Entry(
        "Slices, then a head over all text so far",
        {"slice_size": 64, "global_prediction": True, **_MATCHING},
        _SLICED,
    ),
    "sliced_step_transfer": Entry(
        "Slices that pass on a state, with early stopping",
        {"slice_size": 64, "transfer": RNN_NAMES, "early_stop": True, **_MATCHING},
        (*_SLICED, "transfer", *_STOPPING),
    ),
    "sliced_minilm": Entry(
        "A pretrained transformer that reads the most relevant slices first",
        {},
        ("slice_size", "carry", "dropout", "backbone", "layers", "width", "heads", "inner_width"),
        TransformerOptions,
        recipe={
            "epochs": 3,
            "batch_size": 32,
            "learning_rate": 1.5e-4,
            "clip_norm": 1,
            "negatives": 0.4,
            "hard_negatives": 0.3,
            "unpunctuated": 0.04,
        },
        fine_tuning={"learning_rate": 1e-4, "negatives": 1},
        search={"dropout": (0.0, 0.1), "slice_size": (128, 96, 192)},
        search_from_scratch={},
    ),
    "relevancy_coattention": _coattention(
        "Coattention on relevancy-scaled words; needs the whole text", "conditioned_bilstm"
    ),
    "coattention_baseline": _coattention("The same, with one dense layer as its decoder", "dense"),
}


def names() -> list[str]:
    """Every registered model."""
    return list(MODELS)


def entry(name: str) -> Entry:
    refuse_unknown("model", [name], MODELS)
    return MODELS[name]


def shipped() -> list[str]:
    """The models that come with trained weights."""
    return [name for name in MODELS if (PRESETS / name).is_dir()]


def preset(name: str) -> Path:
    """The folder of a model's shipped weights."""
    entry(name)
    if name not in shipped():
        raise ValueError(f"{name} has no shipped weights. These do: {', '.join(shipped())}.")
    return PRESETS / name


def recipe(name: str, fine_tuning: bool, overrides: Mapping[str, Any]) -> Recipe:
    """The model's training settings, checked, with `overrides` over them."""
    changes = {**_FINE_TUNING, **entry(name).fine_tuning} if fine_tuning else {}
    return Recipe(**{**entry(name).recipe, **changes, **overrides})


def resolve_options(
    name: str, overrides: Mapping[str, Any], base: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Every argument of the model, checked: `overrides` over `base` or the defaults."""
    refuse_unknown(f"{name} option", overrides, entry(name).options)
    if overrides.get("slice_size", 1) is None:
        raise ValueError("slice_size must be a whole number of at least 1, not None.")
    arguments = {**(base or entry(name).defaults), **overrides}
    arguments = {k: v for k, v in arguments.items() if k not in ("word_vectors", "backbone")}
    return dataclasses.asdict(entry(name).family(**arguments))
