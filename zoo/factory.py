"""From a name or a folder to a model, a reader, a training run or an export.

TensorFlow is imported only once the arguments have been checked, so mistakes fail at once.
"""

import dataclasses
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from incqa_keras import run_folder
from incqa_keras.data.examples import Example, usable_for_training
from incqa_keras.data.squad import read_squad
from incqa_keras.options import Recipe, check_number, refuse_unknown
from incqa_keras.run_folder import RunConfig
from zoo import registry
from zoo.parts import read_folder, starting_point

if TYPE_CHECKING:
    from incqa_keras.models import SpanModel
    from incqa_keras.reading import Reader
    from incqa_keras.text import Tokenizer

Source = str | os.PathLike[str]

_RECIPE_KEYS = [field.name for field in dataclasses.fields(Recipe)]


def build(name: str, pretrained: bool | Source = False, **options: Any) -> "SpanModel":
    """A functional Keras model, untrained. It needs no network unless an option names a hub model.

    Args:
        name: One of `zoo.names()`.
        pretrained: Load the shipped weights, or those of this run folder.
        **options: Overrides of the model's defaults; see docs/models.md.
    """
    return starting_point(name, _weights_folder(name, pretrained), options).model()


def load(model: Source = registry.DEFAULT_READER) -> "Reader":
    """A `Reader` for a zoo name that has shipped weights, or for a run folder."""
    parts = read_folder(locate(model))
    from incqa_keras.reading import Reader

    return Reader(parts.model(), parts.tokenizer(), parts.config.reading)


def tokenizer(model: Source = registry.DEFAULT_READER) -> "Tokenizer":
    """The tokenizer of a shipped model or a run folder. The default suits `zoo.build`."""
    vocabulary = run_folder.read_vocabulary(locate(model) / run_folder.VOCABULARY)
    from incqa_keras.text import Tokenizer

    return Tokenizer(vocabulary)


def train(
    name: str,
    data: Source | Sequence[Example],
    out: Source,
    pretrained: bool | Source = False,
    max_minutes: float = math.inf,
    **settings: Any,
) -> RunConfig:
    """Train a model into the run folder `out`, or resume there; see docs/training.md.

    Args:
        name: One of `zoo.names()`.
        data: A SQuAD-format file, or examples.
        out: The run folder, which `zoo.load` takes.
        pretrained: Start from the shipped weights, or from those of this run folder.
        max_minutes: Pause after training for this long.
        **settings: Options of the model and settings of its `Recipe`.
    """
    check_settings(name, settings)
    check_number("max_minutes", max_minutes, 0)
    given = {key: settings.pop(key) for key in _RECIPE_KEYS if key in settings}
    entry = registry.entry(name)
    recipe = Recipe(**{**entry.recipe, **(entry.fine_tuning if pretrained else {}), **given})
    if "backbone" in entry.options and not pretrained and "width" not in settings:
        settings.setdefault("backbone", registry.BACKBONE)
    start = starting_point(name, _weights_folder(name, pretrained), settings)
    if not start.config.options.get("no_answer", True):  # it learns nothing from negatives
        recipe = dataclasses.replace(recipe, negatives=0.0, hard_negatives=0.0)
    examples = usable_for_training(
        read_squad(data) if isinstance(data, str | os.PathLike) else data
    )
    from incqa_keras.training import fit

    return fit.train(
        start.model, start.tokenizer(), examples, Path(out), start.config, recipe, max_minutes
    )


def export(model: "Source | Reader", out: Source) -> Path:
    """Write `out/<next version>/` for TF Serving and return it; see docs/serving.md.

    Args:
        model: A zoo name that has shipped weights, a run folder, or a `Reader`.
        out: The folder of versions, which the server watches.
    """
    reader = load(model) if isinstance(model, str | os.PathLike) else model
    from incqa_keras.serving import export as exporting

    return exporting.export(reader, Path(out))


def check_settings(name: str, settings: Iterable[str]) -> None:
    """Refuse a setting that is neither an option of the model nor part of a recipe."""
    refuse_unknown("setting", settings, [*registry.entry(name).options, *_RECIPE_KEYS])


def locate(model: Source) -> Path:
    """The folder that a zoo name or a path stands for."""
    if isinstance(model, str) and model in registry.shipped():
        return registry.preset(model)
    if Path(model).is_dir():
        return Path(model)
    if model in registry.MODELS:
        return registry.preset(str(model))  # says that it has no weights
    raise ValueError(
        f"{os.fspath(model)!r} is neither a run folder nor a shipped model. "
        f"Shipped: {', '.join(registry.shipped())}."
    )


def _weights_folder(name: str, pretrained: bool | Source) -> Path | None:
    if isinstance(pretrained, bool):
        return registry.preset(name) if pretrained else None
    return locate(pretrained)
