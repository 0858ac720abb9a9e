"""From a name or a folder to a model, a reader, a training run or an export.

TensorFlow is imported only once the arguments have been checked, so mistakes fail at once.
"""

import dataclasses
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from incqa_keras import run_folder
from incqa_keras.data.loading import Data, load_examples
from incqa_keras.options import RECIPE_KEYS, Recipe, check_number, refuse_unknown
from incqa_keras.run_folder import RunConfig
from zoo import papers, registry
from zoo.parts import Parts, read_folder, starting_point

if TYPE_CHECKING:
    from incqa_keras.models import SpanModel
    from incqa_keras.reading import Reader
    from incqa_keras.text import Tokenizer
    from zoo.tuning import HyperModel

Source = str | os.PathLike[str]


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
    """The tokenizer of a shipped model, run folder or GloVe file. The default suits `zoo.build`."""
    if model not in registry.MODELS and Path(model).is_file():
        from incqa_keras.glove import read_glove

        vocabulary, _ = read_glove(Path(model))
    else:
        vocabulary = run_folder.read_vocabulary(locate(model) / run_folder.VOCABULARY)
    from incqa_keras.text import Tokenizer

    return Tokenizer(vocabulary)


def train(
    name: str,
    data: Data,
    out: Source,
    pretrained: bool | Source = False,
    max_minutes: float = math.inf,
    **settings: Any,
) -> RunConfig:
    """Train a model into the run folder `out`, or resume there; see docs/training.md.

    Args:
        name: One of `zoo.names()`.
        data: A label file, a TFDS name, or examples; see docs/data.md.
        out: The run folder, which `zoo.load` takes.
        pretrained: Start from the shipped weights, or from those of this run folder.
        max_minutes: Pause after training for this long.
        **settings: Options of the model and settings of its `Recipe`, over those of a
            paper if `recipe` names one.
    """
    check_number("max_minutes", max_minutes, 0)
    start, recipe = prepare(name, pretrained, settings)
    if os.environ.get("TF_CONFIG"):  # a cluster must form before anything else uses TensorFlow
        from incqa_keras.training.workers import default_strategy

        default_strategy()
    examples = load_examples(data)
    from incqa_keras.training import fit

    recipe = start.keeping_held_out(recipe, examples, settings)
    return fit.train(
        start.model, start.tokenizer(), examples, Path(out), start.config, recipe, max_minutes
    )


def hypermodel(
    name: str,
    pretrained: bool | Source = False,
    space: Mapping[str, Sequence[Any]] | None = None,
    read_cost: float = 0.0,
    **fixed: Any,
) -> "HyperModel":
    """A `keras_tuner.HyperModel` for any stock tuner; see docs/tuning.md.

    Args:
        name: One of `zoo.names()`.
        pretrained: Fine-tune the shipped weights, or those of this run folder.
        space: Choices for any options or settings, beside or in place of the model's own.
        read_cost: The F1 that the objective gives up for each 1% of the text read.
        **fixed: Options and settings that are the same in every trial.
    """
    space = space or {}
    check_settings(name, [*space, *fixed])
    check_number("read_cost", read_cost, 0)
    for key, values in space.items():
        if key in fixed or not values or isinstance(values, str):
            raise ValueError(f"{key} needs either one fixed value or a list of choices.")
    for choice in [{}, *({key: value} for key, values in space.items() for value in values)]:
        options, given = split_settings(name, {**fixed, **choice})
        registry.resolve_options(name, options)
        registry.recipe(name, bool(pretrained), given)
    _weights_folder(name, pretrained)
    from zoo.tuning import HyperModel

    return HyperModel(name, pretrained, space, read_cost, fixed)


def tune(
    name: str, data: Data, out: Source, trials: int = 10, **arguments: Any
) -> list[dict[str, Any]]:
    """Run or resume a random search in `out`, whose winner is the run folder `out/best`.

    It returns each trial's scores and settings, best first. `arguments` are `hypermodel`'s.
    """
    check_number("trials", trials, 1, whole=True)
    model = hypermodel(name, **arguments)
    from zoo import tuning

    return tuning.tune(model, load_examples(data), Path(out), trials)


def prepare(
    name: str, pretrained: bool | Source, settings: Mapping[str, Any]
) -> tuple[Parts, Recipe]:
    """What a training run starts from, and how it trains."""
    check_settings(name, settings)
    options, given = split_settings(name, settings)
    recipe = registry.recipe(name, bool(pretrained), given)
    if settings.get("recipe") and not (pretrained or options.get("word_vectors")):
        raise ValueError(f"The recipe {settings['recipe']} needs word_vectors, a GloVe file.")
    if "backbone" in registry.entry(name).options and not pretrained and "width" not in options:
        options.setdefault("backbone", registry.BACKBONE)
    start = starting_point(name, _weights_folder(name, pretrained), options)
    if not start.config.options.get("no_answer", True):  # it learns nothing from negatives
        recipe = dataclasses.replace(recipe, negatives=0.0, hard_negatives=0.0)
    return start, recipe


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
    refuse_unknown("setting", settings, [*registry.entry(name).options, *RECIPE_KEYS, "recipe"])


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


def split_settings(name: str, settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The model's options, and the recipe's settings."""
    settings = papers.expand(name, settings)
    options = {key: value for key, value in settings.items() if key not in RECIPE_KEYS}
    return options, {key: value for key, value in settings.items() if key in RECIPE_KEYS}
