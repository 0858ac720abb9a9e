"""The options, vocabulary and weights that a model is made from, and where they come from."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from incqa_keras import run_folder
from incqa_keras.data.examples import Example
from incqa_keras.options import CoattentionOptions, DocQAOptions, Recipe, TransformerOptions
from incqa_keras.run_folder import WORD_TABLE, RunConfig
from zoo import registry

if TYPE_CHECKING:
    from incqa_keras.models import SpanModel
    from incqa_keras.text import Tokenizer
    from incqa_keras.weights import Arrays

_SOURCES = ("word_vectors", "backbone")
# What a trained network's weights depend on. Its other options may change from run to run.
_SHAPE = (
    *("units", "cell", "word_width", "characters", "relevancy", "coattention_levels", "fusion"),
    *("width", "heads", "inner_width"),
)
# What a recurrent model takes from a run of another name, such as `sliced` from `docqa`.
_INHERITED = (*_SHAPE, "vocabulary_size", "no_answer")


@dataclasses.dataclass(frozen=True)
class Parts:
    """Unless they are `complete`, weights that are not given start fresh.

    Attributes:
        earlier: The `training` record of the run that the weights come from.
    """

    config: RunConfig
    vocabulary: list[str]
    weights: "Arrays"
    complete: bool = False
    earlier: dict[str, Any] = dataclasses.field(default_factory=dict)

    def model(self, kind: Callable[..., "SpanModel"] | None = None) -> "SpanModel":
        """The model with these weights. `kind` takes the place of its family's class."""
        from incqa_keras import models
        from incqa_keras.weights import assign

        usual = {
            DocQAOptions: models.DocQA,
            CoattentionOptions: models.CoattentionReader,
            TransformerOptions: models.SlicedTransformer,
        }[registry.entry(self.config.model).family]
        model = (kind or usual)(name=self.config.model, **self.config.options)
        assign([w for w in model.weights if self.complete or w.path in self.weights], self.weights)
        return model

    def tokenizer(self) -> "Tokenizer":
        from incqa_keras.text import Tokenizer

        return Tokenizer(self.vocabulary)

    def write(self, folder: Path, eight_bit: bool = False) -> None:
        """Store them as a run folder. The config comes last, since it marks the folder as one."""
        from incqa_keras.weights import write_arrays

        folder.mkdir(parents=True, exist_ok=True)
        write_arrays(folder / run_folder.WEIGHTS, self.weights, eight_bit)
        run_folder.write_vocabulary(folder, self.vocabulary)
        run_folder.write_config(folder, self.config)

    def keeping_held_out(
        self, recipe: Recipe, examples: Sequence[Example], given: Collection[str]
    ) -> Recipe:
        """The recipe with the earlier run's `held_out`, unless the user has `given` that setting.

        Holding out more of the earlier run's data would take in questions it trained on.
        """
        from incqa_keras.training.claim import fingerprint

        if "held_out" in given or self.earlier.get("data") != fingerprint(examples):
            return recipe
        return dataclasses.replace(recipe, held_out=self.earlier["held_out"])


def read_folder(folder: Path) -> Parts:
    from incqa_keras.weights import read_arrays

    config = run_folder.read_config(folder)
    if not (folder / run_folder.WEIGHTS).exists():
        raise ValueError(f"{folder} has no {run_folder.WEIGHTS} yet. Resume its training first.")
    vocabulary = run_folder.read_vocabulary(folder / run_folder.VOCABULARY)
    options = registry.resolve_options(config.model, {}, config.options)
    if len(vocabulary) != options["vocabulary_size"]:
        raise ValueError(f"{folder / run_folder.VOCABULARY} is damaged: its length is wrong.")
    return Parts(config, vocabulary, read_arrays(folder / run_folder.WEIGHTS), complete=True)


def starting_point(name: str, trained: Path | None, overrides: dict[str, Any]) -> Parts:
    """The parts of a model that starts from the run folder `trained`, or else untrained."""
    registry.resolve_options(name, overrides)  # refuses mistakes before anything is read
    sources = {key: str(overrides[key]) for key in _SOURCES if overrides.get(key)}
    if trained and sources:
        raise ValueError(f"Trained weights come with their own {' and '.join(sources)}.")
    if trained:
        parts = _from_run(name, trained, overrides)
    elif registry.entry(name).family is TransformerOptions:
        parts = _from_backbone(name, sources.get("backbone"), overrides)
    else:
        parts = _from_word_vectors(name, sources.get("word_vectors"), overrides)
    start = trained is not None and (trained.parent == registry.PRESETS or str(trained))
    options = {**parts.config.options, "vocabulary_size": len(parts.vocabulary)}
    origin = {"pretrained": start, **dict.fromkeys(_SOURCES), **sources}
    config = dataclasses.replace(parts.config, options=options, training=origin)
    return dataclasses.replace(parts, config=config)


def _from_run(name: str, folder: Path, overrides: dict[str, Any]) -> Parts:
    parts = read_folder(folder)
    source = parts.config.model
    base = registry.resolve_options(source, {}, parts.config.options)
    if source != name:
        if registry.entry(source).family is not registry.entry(name).family:
            raise ValueError(f"{name} cannot start from {folder}, which holds {source}.")
        inherited = {key: base[key] for key in _INHERITED if key in base}
        base = {**inherited, **registry.entry(name).defaults}
    return Parts(
        RunConfig(name, _fitted_options(name, overrides, base), parts.config.reading),
        parts.vocabulary,
        parts.weights,
        earlier=parts.config.training,
    )


def _from_backbone(name: str, source: str | None, overrides: dict[str, Any]) -> Parts:
    if source is None:  # random weights, for the uncased BERT vocabulary
        path = registry.preset(registry.WORD_VECTORS) / run_folder.VOCABULARY
        options = registry.resolve_options(name, overrides)
        return Parts(RunConfig(name, options), run_folder.read_vocabulary(path), {})
    from incqa_keras import backbone

    vocabulary, base, weights = backbone.transformer(source)
    return Parts(RunConfig(name, _fitted_options(name, overrides, base)), vocabulary, weights)


def _from_word_vectors(name: str, source: str | None, overrides: dict[str, Any]) -> Parts:
    options = registry.resolve_options(name, overrides)
    width = options["word_width"]
    if source and Path(source).is_file():
        from incqa_keras.glove import read_glove

        vocabulary, table = read_glove(Path(source))
        width = options["word_width"] = table.shape[1]
        if overrides.get("word_width", width) != width:
            raise ValueError(f"word_width is {overrides['word_width']}, but {source} has {width}.")
    elif source:
        from incqa_keras import backbone

        vocabulary, table = backbone.word_vectors(source, width)
    else:  # a shipped table that training never changed, so that no network is needed
        parts = read_folder(registry.preset(registry.WORD_VECTORS))
        vocabulary, table = parts.vocabulary, parts.weights[WORD_TABLE]
        if width > table.shape[1]:
            raise ValueError(f"A word_width over {table.shape[1]} needs word_vectors too.")
    return Parts(RunConfig(name, options), vocabulary, {WORD_TABLE: table[:, :width]})


def _fitted_options(name: str, overrides: dict[str, Any], base: dict[str, Any]) -> dict[str, Any]:
    """`overrides` over the options `base` of existing weights, which they must still fit."""
    changed = [key for key in _SHAPE if overrides.get(key, base.get(key)) != base.get(key)]
    if overrides.get("layers", 0) > base.get("layers", 0):
        changed.append("layers")
    if changed:
        key = changed[0]
        raise ValueError(f"The weights do not fit {key}={overrides[key]}: theirs is {base[key]}.")
    return registry.resolve_options(name, overrides, base)
