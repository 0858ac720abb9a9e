"""From a name or a folder to a model, a reader or a training run.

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

if TYPE_CHECKING:
    from incqa_keras.models import SpanModel
    from incqa_keras.reading import Reader
    from incqa_keras.text import Tokenizer
    from incqa_keras.weights import Arrays

Source = str | os.PathLike[str]

_WORD_TABLE = "words/embeddings"
_RECIPE_KEYS = [field.name for field in dataclasses.fields(Recipe)]


def build(name: str, pretrained: bool = False, **options: Any) -> "SpanModel":
    """A functional Keras model, untrained but for its frozen word vectors.

    Args:
        name: One of `zoo.names()`.
        pretrained: Load the shipped weights.
        **options: Overrides of the model's defaults; see docs/models.md.
    """
    return _starting_point(name, pretrained, options).model()


def load(model: Source = registry.DEFAULT_READER) -> "Reader":
    """A `Reader` for a zoo name that has shipped weights, or for a run folder."""
    parts = _read_folder(locate(model))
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
    pretrained: bool = False,
    max_minutes: float = math.inf,
    **settings: Any,
) -> RunConfig:
    """Train a model into the run folder `out`, or resume there; see docs/training.md.

    Args:
        name: One of `zoo.names()`.
        data: A SQuAD-format file, or examples.
        out: The run folder, which `zoo.load` takes.
        pretrained: Start from the shipped weights.
        max_minutes: Pause after training for this long.
        **settings: Options of the model and settings of its `Recipe`.
    """
    check_settings(name, settings)
    check_number("max_minutes", max_minutes, 0)
    given = {key: settings.pop(key) for key in _RECIPE_KEYS if key in settings}
    recipe = Recipe(**{**(registry.FINE_TUNING if pretrained else {}), **given})
    start = _starting_point(name, pretrained, settings)
    if not start.config.options["no_answer"]:  # such a model learns nothing from negatives
        recipe = dataclasses.replace(recipe, negatives=0.0)
    examples = usable_for_training(
        read_squad(data) if isinstance(data, str | os.PathLike) else data
    )
    from incqa_keras.training import fit

    return fit.train(
        start.model, start.tokenizer(), examples, Path(out), start.config, recipe, max_minutes
    )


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


@dataclasses.dataclass(frozen=True)
class _Parts:
    """What a model is made from. Unless `trained`, only the word table is given."""

    config: RunConfig
    vocabulary: list[str]
    weights: "Arrays"
    trained: bool

    def model(self) -> "SpanModel":
        from incqa_keras.models import DocQA
        from incqa_keras.weights import assign

        model = DocQA(name=self.config.model, **self.config.options)
        assign(model.weights if self.trained else model.words.weights, self.weights)
        return model

    def tokenizer(self) -> "Tokenizer":
        from incqa_keras.text import Tokenizer

        return Tokenizer(self.vocabulary)


def _read_folder(folder: Path) -> _Parts:
    from incqa_keras.weights import read_arrays

    config = run_folder.read_config(folder)
    if not (folder / run_folder.WEIGHTS).exists():
        raise ValueError(f"{folder} has no {run_folder.WEIGHTS} yet. Resume its training first.")
    vocabulary = run_folder.read_vocabulary(folder / run_folder.VOCABULARY)
    options = registry.resolve_options(config.model, {}, config.options)
    if len(vocabulary) != options["vocabulary_size"]:
        raise ValueError(f"{folder / run_folder.VOCABULARY} is damaged: its length is wrong.")
    return _Parts(config, vocabulary, read_arrays(folder / run_folder.WEIGHTS), trained=True)


def _starting_point(name: str, pretrained: bool, overrides: dict[str, Any]) -> _Parts:
    options = registry.resolve_options(name, overrides)
    source = overrides.get("word_vectors")
    origin = {"pretrained": pretrained, "word_vectors": source and str(source)}
    if pretrained:
        if source:
            raise ValueError("Shipped weights come with their own word vectors.")
        parts = _read_folder(registry.preset(name))
        options = registry.resolve_options(name, overrides, parts.config.options)
        config = RunConfig(name, options, parts.config.reading, origin)
        return dataclasses.replace(parts, config=config)

    width = options["word_width"]
    if source:
        from incqa_keras.word_vectors import vectors_from_encoder

        vocabulary, table = vectors_from_encoder(str(source), width)
    else:  # the shipped reader's frozen table, so that no network is needed
        parts = _read_folder(registry.preset(registry.WORD_VECTORS))
        vocabulary, table = parts.vocabulary, parts.weights[_WORD_TABLE]
        if width > table.shape[1]:
            raise ValueError(f"A word_width over {table.shape[1]} needs word_vectors too.")
    config = RunConfig(name, {**options, "vocabulary_size": len(vocabulary)}, training=origin)
    return _Parts(config, vocabulary, {_WORD_TABLE: table[:, :width]}, trained=False)
