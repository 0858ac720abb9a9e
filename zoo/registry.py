"""The zoo's models: each is a name, a few defaults and the options that it takes."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from incqa_keras.options import RNN_NAMES, DocQAOptions, refuse_unknown

PRESETS = Path(__file__).parent / "presets"
DEFAULT_READER = "sliced_step_transfer"
WORD_VECTORS = "sliced_step_transfer"  # the preset whose word table untrained models get
FINE_TUNING = {"learning_rate": 5e-4, "batch_size": 16}  # recipe changes for shipped weights

_SHARED = ("units", "cell", "dropout", "relevancy", "no_answer", "word_vectors", "word_width")
_SLICED = ("slice_size", *_SHARED)
_STOPPING = ("early_stop", "stop_rule", "stop_label", "stop_loss", "span_loss", "stop_sees_logits")


@dataclasses.dataclass(frozen=True)
class Entry:
    """One model of the zoo."""

    summary: str
    defaults: Mapping[str, Any]
    options: tuple[str, ...]


MODELS = {
    "docqa": Entry("DocQA, which needs the whole text at once", {}, _SHARED),
    "docqa_unidirectional": Entry(
        "DocQA that only looks back", {"slice_size": 64, "unidirectional": True}, _SLICED
    ),
    "sliced": Entry("DocQA on each slice alone", {"slice_size": 64}, _SLICED),
    "sliced_global_prediction": Entry(
        "Slices, then a head over all text so far",
        {"slice_size": 64, "global_prediction": True},
        _SLICED,
    ),
    "sliced_step_transfer": Entry(
        "Slices that pass on a state, with early stopping",
        {"slice_size": 64, "transfer": RNN_NAMES, "early_stop": True},
        (*_SLICED, "transfer", *_STOPPING),
    ),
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


def resolve_options(
    name: str, overrides: Mapping[str, Any], base: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Every argument of the model, checked: `overrides` over `base` or the defaults."""
    refuse_unknown(f"{name} option", overrides, entry(name).options)
    if overrides.get("slice_size", 1) is None:
        raise ValueError("slice_size must be a whole number of at least 1, not None.")
    arguments = {**(base or entry(name).defaults), **overrides}
    arguments.pop("word_vectors", None)
    return dataclasses.asdict(DocQAOptions(**arguments))
