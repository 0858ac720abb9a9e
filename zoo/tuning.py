"""The zoo's models as Keras Tuner hypermodels."""

import dataclasses
import logging
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import keras_tuner
import tensorflow as tf

from incqa_keras import run_folder
from incqa_keras.data.examples import Example, split_by_document
from incqa_keras.data.loading import Data, load_examples
from incqa_keras.evaluation.scoring import evaluate
from incqa_keras.models import SpanModel
from incqa_keras.reading import Reader
from incqa_keras.training import fit, search
from incqa_keras.training.claim import fingerprint
from incqa_keras.training.thresholds import fit_settings
from incqa_keras.weights import assign, values_of
from zoo import factory, registry
from zoo.parts import read_folder

_log = logging.getLogger("incqa_keras")


class HyperModel(keras_tuner.HyperModel):
    """`zoo.hypermodel` makes one, and explains its arguments.

    Attributes:
        objective: What to give the tuner: `val_f1`, or with a `read_cost`, `val_score`.
    """

    def __init__(
        self,
        name: str,
        pretrained: bool | factory.Source,
        space: Mapping[str, Sequence[Any]],
        read_cost: float,
        fixed: Mapping[str, Any],
    ) -> None:
        super().__init__(name=name)
        self.pretrained, self.space, self.read_cost, self.fixed = (
            pretrained,
            space,
            read_cost,
            fixed,
        )
        self.objective = keras_tuner.Objective("val_score" if read_cost else "val_f1", "max")

    def settings(self, hp: keras_tuner.HyperParameters) -> dict[str, Any]:
        """A trial's model options and training settings. Override it for a space of any form."""
        entry, drawn = registry.entry(self.name), {}
        choices = {**entry.search, **({} if self.pretrained else entry.search_from_scratch)}
        if "learning_rate" not in {**self.fixed, **self.space}:
            _, given = factory.split_settings(self.name, self.fixed)
            rate = registry.recipe(self.name, bool(self.pretrained), given).learning_rate
            drawn["learning_rate"] = hp.Float(
                "learning_rate", rate / 4, rate * 4, sampling="log", default=rate
            )
        for key, values in {**choices, **self.space}.items():
            if key not in self.fixed:
                mixed = any(isinstance(value, float) for value in values)  # as 0 and 0.1 are
                drawn[key] = hp.Choice(key, list(map(float, values) if mixed else values))
                drawn[key] = bool(drawn[key]) if isinstance(values[0], bool) else drawn[key]
        return {**drawn, **self.fixed}

    def build(self, hp: keras_tuner.HyperParameters) -> SpanModel:
        start, recipe = factory.prepare(self.name, self.pretrained, self.settings(hp))
        keras.utils.set_random_seed(recipe.seed)
        model = start.model()
        model.compile(keras.optimizers.Adam(recipe.learning_rate))
        return model

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: SpanModel,
        x: Data | tf.data.Dataset,
        **kwargs: Any,
    ) -> Any:
        """Train on a file, a TFDS name or examples, with `incqa train`'s trainer.

        Callbacks see that as one epoch. A `tf.data.Dataset` goes to Keras's own `fit` instead.
        """
        if isinstance(x, tf.data.Dataset):
            return model.fit(x, **kwargs)
        settings, first = self.settings(hp), kwargs.get("initial_epoch", 0)
        if "epochs" in kwargs:  # Hyperband hands out epochs, and has loaded the weights so far
            settings.update(epochs=kwargs["epochs"] - first, seed=settings.get("seed", 0) + first)
        with tempfile.TemporaryDirectory() as folder:
            logs = self.run(settings, load_examples(x), Path(folder), model)
            assign(model.weights, read_folder(Path(folder)).weights)
        callbacks = keras.callbacks.CallbackList(kwargs.get("callbacks"), model=model)
        callbacks.on_train_begin()
        callbacks.on_epoch_end(max(0, int(kwargs.get("epochs", 1)) - 1), logs)
        callbacks.on_train_end(logs)
        return logs

    def run(
        self,
        settings: dict[str, Any],
        examples: Sequence[Example],
        folder: Path,
        model: SpanModel | None = None,
    ) -> dict[str, float]:
        """Train one trial into a run folder, from `model`'s weights if given, and score it."""
        start, recipe = factory.prepare(self.name, self.pretrained, settings)
        _, held_out = split_by_document(examples, recipe.held_out)
        if not held_out:
            raise ValueError("Tuning needs held-out questions. Raise held_out, or add passages.")
        strategy = None
        if model:
            start = dataclasses.replace(start, weights=values_of(model.weights))
            strategy = getattr(model.weights[0].value, "distribute_strategy", None)
        arguments = (start.model, start.tokenizer(), examples, folder, start.config, recipe)
        config = fit.train(*arguments, strategy=strategy, fit_thresholds=bool(self.read_cost))
        if not self.read_cost:
            return {"val_f1": config.scores["held_out"]["f1"]}
        reader = factory.load(folder)
        reader.xla &= len(held_out) >= fit.WORTH_COMPILING
        scores = evaluate(reader, held_out)
        traded = scores["f1"] - self.read_cost * scores["tokens_read"]
        return {
            "val_score": traded,
            "val_f1": scores["f1"],
            "val_tokens_read": scores["tokens_read"],
        }


def tune(
    model: HyperModel, examples: Sequence[Example], out: Path, trials: int
) -> list[dict[str, Any]]:
    """What `zoo.tune` does once its arguments are checked."""
    space = keras_tuner.HyperParameters()
    model.settings(space)
    identity = {
        **{"model": model.name, "pretrained": str(model.pretrained), "read_cost": model.read_cost},
        **{"data": fingerprint(examples), **{k: str(v) for k, v in model.fixed.items()}},
    }

    def run_trial(hp: keras_tuner.HyperParameters, folder: Path) -> dict[str, float]:
        keras.backend.clear_session()
        return model.run(model.settings(hp), examples, folder)

    results = search.search(space, model.objective.name, run_trial, out, trials, identity)
    if not (out / search.BEST).exists():
        raise ValueError("Every trial failed. The messages above give each cause.")
    if not model.read_cost:  # then no trial needed its thresholds
        _fit_thresholds(out / search.BEST, examples)
    return results


def _fit_thresholds(folder: Path, examples: Sequence[Example]) -> None:
    parts = read_folder(folder)
    reader = Reader(parts.model(), parts.tokenizer(), parts.config.reading)
    _log.info("Fitting the thresholds of %s.", folder)
    reading = fit_settings(
        reader, split_by_document(examples, parts.config.training["held_out"])[1]
    )
    run_folder.write_config(folder, dataclasses.replace(parts.config, reading=reading))
