"""The trainer: a loop of its own, because Keras cannot resume `fit` at a place in the data."""

import contextlib
import dataclasses
import hashlib
import json
import logging
import math
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from incqa_keras import run_folder
from incqa_keras.data.batches import Batches
from incqa_keras.data.examples import Example, split_by_document
from incqa_keras.models import SpanModel
from incqa_keras.options import Recipe
from incqa_keras.reading import Reader
from incqa_keras.run_folder import RunConfig
from incqa_keras.text import Tokenizer
from incqa_keras.training.checkpoint import Checkpoint
from incqa_keras.training.claim import claim, identified
from incqa_keras.training.optimizer import make_optimizer
from incqa_keras.training.step import make_train_step
from incqa_keras.training.thresholds import fit_settings, fit_span_limit, held_out_scores
from incqa_keras.training.workers import Workers, default_strategy
from incqa_keras.weights import assign, values_of, write_arrays

SECONDS_BETWEEN_CHECKPOINTS = 30
WORTH_COMPILING = 300  # held-out questions
BEFORE = "held_out_before"  # the starting weights' scores, when they were trained

_LOST_WORKER = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)
_log = logging.getLogger(__name__)


class DivergedError(ValueError):
    """The loss is no longer a number."""


def train(
    build: Callable[[], SpanModel],
    tokenizer: Tokenizer,
    examples: Sequence[Example],
    folder: Path,
    config: RunConfig,
    recipe: Recipe,
    max_minutes: float = math.inf,
    strategy: tf.distribute.Strategy | None = None,
    fit_thresholds: bool = True,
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
        strategy: By default, mirrored over `TF_CONFIG`'s cluster, all GPUs, or the CPU.
        fit_thresholds: False leaves those of `config`, which saves time.
    """
    strategy = strategy or default_strategy()
    workers = Workers(strategy)
    with claim(folder, identified(config, recipe, examples), workers.chief) as stored:
        if stored.progress.get("finished"):
            _log.info("%s is already finished.", folder)
            return stored
        config = dataclasses.replace(stored, reading=config.reading)
        try:
            run = _Run(build, tokenizer, examples, folder, config, recipe, workers)
            run.train(60 * max_minutes)
            config = run.conclude(fit_thresholds) if workers.chief else run.config
            workers.share(0)  # a worker that left now would take the chief down
        except _LOST_WORKER as error:
            if not workers.several:
                raise
            raise OSError(
                f"Lost a worker ({type(error).__name__}). The same command on all of them resumes."
            ) from None
        return config


class _Run:
    def __init__(
        self,
        build: Callable[[], SpanModel],
        tokenizer: Tokenizer,
        examples: Sequence[Example],
        folder: Path,
        config: RunConfig,
        recipe: Recipe,
        workers: Workers,
    ) -> None:
        self.folder, self.config, self.recipe, self.workers = folder, config, recipe, workers
        # The split ignores the seed, so a run that starts from another holds out the same text.
        training, self.held_out = split_by_document(examples, recipe.held_out)
        keras.utils.set_random_seed(recipe.seed)
        with workers.strategy.scope(), _precision(recipe.precision):
            self.model = build()
        # Reading is always in float32, so mixed precision needs a second copy of the layers.
        model = self.model
        if recipe.precision != "float32":
            model = build()
            assign(model.weights, values_of(self.model.weights))
        self.batches = Batches.for_recipe(training, tokenizer, model, recipe)
        self.steps = len(self.batches.dataset(recipe.epochs))
        with workers.strategy.scope():
            optimizer = make_optimizer(self.model, recipe, self.steps)
        lengths = self.batches.rows.answer_lengths
        settings = fit_span_limit(config.reading, lengths, model, recipe.max_span)
        self.reader = Reader(model, tokenizer, settings)
        self.reader.xla &= len(self.held_out) >= WORTH_COMPILING
        self.scored: dict[str, dict[str, float]] = {}
        self.checkpoint = Checkpoint(folder / run_folder.CHECKPOINT, self.model, optimizer)
        if resuming := self.checkpoint.path.exists():
            self.checkpoint.restore()
            _log.info("Resuming at step %d of %d.", self.checkpoint.step, self.steps)
        place = json.dumps([config.training, config.options, self.checkpoint.step], sort_keys=True)
        if len(set(workers.share(zlib.crc32(place.encode())))) > 1:
            raise ValueError(
                "All workers need the same data and settings, and one shared run folder."
            )
        devices = (
            name.rpartition("device:")[2] for name in workers.strategy.extended.worker_devices
        )
        message = "Training on %d questions, with %d held out, on %s."
        _log.info(message, len(training), len(self.held_out), ", ".join(devices))
        if workers.chief and not resuming:
            before = self._score() if config.training.get("pretrained") else {}
            _log_scores("Before training", before)
            self.config = dataclasses.replace(config, scores={BEFORE: before} if before else {})
            run_folder.write_config(folder, self.config)
            run_folder.write_vocabulary(folder, tokenizer.vocabulary)

    def train(self, seconds: float) -> None:
        """Train to the last step, or until `seconds` have passed."""
        checkpoint, first, workers = self.checkpoint, self.checkpoint.step, self.workers
        dataset = self.batches.dataset(self.recipe.epochs, skip=first)
        dataset = workers.strategy.experimental_distribute_dataset(dataset)
        train_step = make_train_step(
            self.model,
            checkpoint.optimizer,
            workers.strategy,
            self.recipe.clip_norm,
            dataset.element_spec,
        )
        evaluations = self.recipe.evaluated_steps(self.steps)
        logs = tf.summary.create_noop_writer()
        if workers.chief:
            logs = tf.summary.create_file_writer(str(self.folder / "logs"))
        began = saved = time.monotonic()
        earlier = checkpoint.seconds
        bar = tqdm(total=self.steps, initial=first, unit="step", disable=None)
        with logs.as_default(), bar:
            for step, batch in zip(range(first + 1, self.steps + 1), dataset, strict=False):
                loss = float(train_step(batch))
                if not math.isfinite(loss):
                    raise DivergedError(f"The loss is {loss} at step {step}. Lower learning_rate.")
                tf.summary.scalar("train/loss", loss, step)
                bar.set_postfix(loss=f"{loss:.2f}", refresh=False)
                bar.update()
                if step in evaluations and workers.chief:
                    with self._averaged():
                        self._keep_if_best(step)
                now = time.monotonic()
                checkpoint.seconds = earlier + now - began
                out_of_time = seconds < math.inf and workers.share(int(now - began >= seconds))[0]
                due = (
                    out_of_time or step in evaluations or now - saved > SECONDS_BETWEEN_CHECKPOINTS
                )
                if due and workers.chief:
                    checkpoint.save()
                    logs.flush()
                    saved = time.monotonic()
                if out_of_time:
                    break
        logs.close()
        progress = {"step": checkpoint.step, "steps": self.steps}
        self.config = dataclasses.replace(self.config, progress=progress)

    def conclude(self, fit_thresholds: bool) -> RunConfig:
        """Fit thresholds for the best weights and store both."""
        checkpoint = self.checkpoint
        finished = checkpoint.step == self.steps
        # A pause may offer its latest weights, but must not change how the run ends.
        if finished or self._score().get("f1", 0) < checkpoint.best_f1:
            assign(self.model.trainable_weights, checkpoint.best_weights)
        scores = self._score()
        if fit_thresholds:
            self.reader.settings = fit_settings(self.reader, self.held_out)
        self._store(scores, finished)
        if finished:
            checkpoint.path.unlink()
        else:
            _log.info(
                "Paused at step %d of %d. The same command resumes.", checkpoint.step, self.steps
            )
        return self.config

    @contextlib.contextmanager
    def _averaged(self) -> Iterator[None]:
        """Give the model its moving average of weights for a while, if the recipe keeps one."""
        latest = values_of(self.model.trainable_weights)
        self.checkpoint.optimizer.finalize_variable_values(self.model.trainable_variables)
        yield
        assign(self.model.trainable_weights, latest)

    def _keep_if_best(self, step: int) -> None:
        scores = self._score()
        for name, value in scores.items():
            tf.summary.scalar(f"held_out/{name}", value, step)
        _log_scores(f"Step {step} of {self.steps}", scores)
        if scores.get("f1", 0) >= self.checkpoint.best_f1:
            self.checkpoint.best_f1 = scores.get("f1", 0)
            self.checkpoint.best_weights = values_of(self.model.trainable_weights)
            self._store(scores, finished=False)

    def _score(self) -> dict[str, float]:
        """Held-out scores when reading everything; empty if nothing is held out."""
        if not self.held_out:
            return {}
        weights = values_of(self.model.trainable_weights)
        assign(self.reader.model.trainable_weights, weights)
        # The best weights come up again at the end.
        key = hashlib.sha256(b"".join(map(np.ndarray.tobytes, weights.values()))).hexdigest()
        if key not in self.scored:
            self.scored[key] = held_out_scores(self.reader, self.held_out)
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
            scores={**self.config.scores, "held_out": scores} if scores else {},
        )
        write_arrays(self.folder / run_folder.WEIGHTS, values_of(self.model.weights))
        run_folder.write_config(self.folder, self.config)


def _log_scores(when: str, scores: dict[str, float]) -> None:
    if scores:
        with tqdm.external_write_mode():
            message = "%s: held-out exact match %.1f, F1 %.1f."
            _log.info(message, when, scores["exact_match"], scores["f1"])


@contextlib.contextmanager
def _precision(policy: str) -> Iterator[None]:
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
