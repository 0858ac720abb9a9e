"""Each paper's own settings, as a named recipe. docs/training.md says which ones they left open."""

from collections.abc import Mapping
from typing import Any

from incqa_keras.options import RECIPE_KEYS, CoattentionOptions, DocQAOptions, refuse_unknown
from zoo import registry

_INCREMENTAL = {
    "characters": True,
    "relevancy": False,
    "no_answer": False,
    "dropout": 0.2,
    "transfer": ("encoder", "match"),
    "stop_label": "read_by_now",
    "stop_loss": "distance",
    "stop_sees_logits": False,
    "span_loss": "gated",
    "stop_rule": "cumulative",
    "optimizer": "adadelta",
    "learning_rate": 1.0,
    "decay": 1.0,
    "clip_norm": 1e9,
    "average": 0.999,
    "batch_size": 45,
    "epochs": 26,
    "evaluations": 42,
    "max_span": 17,
}
_COATTENTION = {
    "no_answer": False,
    "dropout": 0.5,
    "decoding": "probability_sum",
    "learning_rate": 1e-3,
    "decay": 0.9,
    "batch_size": 32,
    "epochs": 10,
    "evaluations": 10,
    "longest_passage": 324,
    "longest_question": 23,
    "max_span": 324,
}
RECIPES: dict[str, tuple[type, dict[str, Any]]] = {
    "incremental_paper": (DocQAOptions, _INCREMENTAL),
    "coattention_paper": (CoattentionOptions, _COATTENTION),
}


def expand(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """`settings` over those of the `recipe` that they name, as far as the model has them."""
    given, entry = dict(settings), registry.entry(name)
    if (recipe := given.pop("recipe", None)) is None:
        return given
    refuse_unknown("recipe", [recipe], RECIPES)
    family, published = RECIPES[recipe]
    if family is not entry.family:
        models = (other for other, its in registry.MODELS.items() if its.family is family)
        raise ValueError(f"The recipe {recipe} is for {', '.join(models)}.")
    return {k: v for k, v in published.items() if k in (*entry.options, *RECIPE_KEYS)} | given
