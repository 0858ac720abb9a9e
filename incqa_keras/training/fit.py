"""The trainer: a loop of its own, because Keras cannot resume `fit` at a place in the data."""

import dataclasses
import hashlib
import logging
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import keras
import tensorflow as tf
from tqdm import tqdm

from incqa_keras import run_folder
from incqa_keras.data.batches import Batches
from incqa_keras.data.examples import Example, split_by_document
from incqa_keras.evaluation.scoring import evaluate
from incqa_keras.models import SpanModel
from incqa_keras.options import Recipe
from incqa_keras.reading import Reader
from incqa_keras.run_folder import RunConfig
from incqa_keras.text import Tokenizer
from incqa_keras.training.checkpoint import Checkpoint
from incqa_keras.training.claim import claim, fingerprint
from incqa_keras.training.step import default_strategy, make_optimizer, make_train_step
from incqa_keras.training.thresholds import fit_settings
from incqa_keras.weights import assign, values_of, write_arrays

SECONDS_BETWEEN_CHECKPOINTS = 30

_log = logging.getLogger(__name__)


def train(
    build: Callable[[], SpanModel],
    tokenizer: Tokenizer,
    examples: Sequence[Example],
    folder: Path,
    config: RunConfig,
    recipe: Recipe,
    max_minutes: float = math.inf,
    strategy: tf.distribute.Strategy | None = None,
) -> RunConfig:
    """Train into a run folder, or resume the same run there, and return its config.

    Args:
        build: Makes the model with its starting weights.
        tokenizer: The model's tokenizer.
        examples: The data. `recipe.held_out` of it chooses the checkpoint and thresholds.
        folder: A new or empty folder, or this run's own.
        config: What `build` makes, to be stored.
        recipe: How to train.
        max_minutes: Pause after training for this long. The folder can then be loaded,
            and the same call goes on from there.
        strategy: By default, mirrored over all visible GPUs, or the CPU if there is none.
    """
    identity = {**config.training, **dataclasses.asdict(recipe), "data": fingerprint(examples)}
    with claim(folder, dataclasses.replace(config, training=identity)) as stored:
        if stored.progress.get("finished"):
            _log.info("%s is already finished.", folder)
            return stored
        config = dataclasses.replace(stored, reading=config.reading)
        run = _Run(
            build, tokenizer, examples, folder, config, recipe, strategy or default_strategy()
        )
        run.train(60 * max_minutes)
        return run.conclude()


class _Run:
    def __init__(
        self,
        build: Callable[[], SpanModel],
        tokenizer: Tokenizer,
        examples: Sequence[Example],
        folder: Path,
        config: RunConfig,
        recipe: Recipe,
        strategy: tf.distribute.Strategy,
    ) -> None:
        self.folder, self.config, self.recipe, self.strategy = folder, config, recipe, strategy
        # The split ignores the seed, so a run that starts from another holds out the same text.
        training, self.held_out = split_by_document(examples, recipe.held_out)
        keras.utils.set_random_seed(recipe.seed)
        with strategy.scope():
            self.model = build()
        self.batches = Batches.for_recipe(training, tokenizer, self.model, recipe)
        self.steps = len(self.batches.dataset(recipe.epochs))
        self.scored: dict[str, dict[str, float]] = {}
        with strategy.scope():
            optimizer = make_optimizer(self.model, recipe, self.steps)
        self.reader = Reader(self.model, tokenizer, config.reading)
        self.checkpoint = Checkpoint(folder / run_folder.CHECKPOINT, self.model, optimizer)
        if self.checkpoint.path.exists():
            self.checkpoint.restore()
            _log.info("Resuming at step %d of %d.", self.checkpoint.step, self.steps)
        else:
            run_folder.write_config(folder, config)
            run_folder.write_vocabulary(folder, tokenizer.vocabulary)
        _log.info(
            "Training on %d questions, with %d held out, on %s.",
            len(training),
            len(self.held_out),
            ", ".join(d.rpartition("device:")[2] for d in strategy.extended.worker_devices),
        )

    def train(self, seconds: float) -> None:
        """Train to the last step, or until `seconds` have passed."""
        checkpoint, first = self.checkpoint, self.checkpoint.step
        dataset = self.batches.dataset(self.recipe.epochs, skip=first)
        dataset = self.strategy.experimental_distribute_dataset(dataset)
        train_step = make_train_step(
            self.model,
            checkpoint.optimizer,
            self.strategy,
            self.recipe.clip_norm,
            dataset.element_spec,
        )
        count = min(self.recipe.evaluations, self.steps)
        evaluations = {math.ceil(self.steps * (i + 1) / count) for i in range(count)}
        logs = tf.summary.create_file_writer(str(self.folder / "logs"))
        began = saved = time.monotonic()
        earlier = checkpoint.seconds
        bar = tqdm(total=self.steps, initial=first, unit="step", disable=None)
        with logs.as_default(), bar:
            for step, batch in enumerate(dataset, first + 1):
                loss = float(train_step(batch))
                if not math.isfinite(loss):
                    raise ValueError(f"The loss is {loss} at step {step}. Lower learning_rate.")
                tf.summary.scalar("train/loss", loss, step)
                bar.set_postfix(loss=f"{loss:.2f}", refresh=False)
                bar.update()
                if step in evaluations:
                    self._keep_if_best(step)
                now = time.monotonic()
                checkpoint.seconds = earlier + now - began
                out_of_time = now - began >= seconds
                if out_of_time or step in evaluations or now - saved > SECONDS_BETWEEN_CHECKPOINTS:
                    checkpoint.save()
                    logs.flush()
                    saved = now
                if out_of_time:
                    break
        logs.close()

    def conclude(self) -> RunConfig:
        """Fit thresholds for the best weights and store both."""
        checkpoint = self.checkpoint
        finished = checkpoint.step == self.steps
        # A pause may offer its latest weights, but must not change how the run ends.
        if finished or self._score().get("f1", 0) < checkpoint.best_f1:
            assign(self.model.trainable_weights, checkpoint.best_weights)
        self.reader.settings = fit_settings(self.reader, self.held_out)
        self._store(self._score(), finished)
        if finished:
            checkpoint.path.unlink()
        else:
            _log.info(
                "Paused at step %d of %d. The same command resumes.", checkpoint.step, self.steps
            )
        return self.config

    def _keep_if_best(self, step: int) -> None:
        scores = self._score()
        for name, value in scores.items():
            tf.summary.scalar(f"held_out/{name}", value, step)
        if scores:
            with tqdm.external_write_mode():
                message = "Step %d of %d: held-out exact match %.1f, F1 %.1f."
                _log.info(message, step, self.steps, scores["exact_match"], scores["f1"])
        if scores.get("f1", 0) >= self.checkpoint.best_f1:
            self.checkpoint.best_f1 = scores.get("f1", 0)
            self.checkpoint.best_weights = values_of(self.model.trainable_weights)
            self._store(scores, finished=False)

    def _score(self) -> dict[str, float]:
        """Held-out scores when reading everything; empty if nothing is held out."""
        if not self.held_out:
            return {}
        weights = b"".join(weight.numpy().tobytes() for weight in self.model.trainable_weights)
        key = hashlib.sha256(weights).hexdigest()  # the best weights come up again at the end
        if key not in self.scored:
            scores = evaluate(self.reader, self.held_out, read_all=True)
            self.scored[key] = {name: scores[name] for name in ("exact_match", "f1")}
        return self.scored[key]

    def _store(self, scores: dict[str, float], finished: bool) -> None:
        progress = {
            "step": self.checkpoint.step,
            "steps": self.steps,
            "seconds": round(self.checkpoint.seconds),
            "finished": finished,
        }
        self.config = dataclasses.replace(
            self.config,
            reading=self.reader.settings,
            progress=progress,
            scores={"held_out": scores} if scores else {},
        )
        write_arrays(self.folder / run_folder.WEIGHTS, values_of(self.model.weights))
        run_folder.write_config(self.folder, self.config)
