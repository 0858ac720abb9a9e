"""A Keras Tuner search whose trials are run folders, of which only the best is kept."""

import contextlib
import json
import logging
import shutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras_tuner
import tensorflow as tf

from incqa_keras.files import locked_folder, parse_json, read_json_text, replacing
from incqa_keras.training.claim import differences
from incqa_keras.training.fit import DivergedError

IDENTITY = "search.json"
BEST = "best"
FAILED = -1e9  # the score of a trial that diverged or ran out of memory

RunTrial = Callable[[keras_tuner.HyperParameters, Path], dict[str, float]]

_log = logging.getLogger(__name__)


def search(
    space: keras_tuner.HyperParameters,
    objective: str,
    run_trial: RunTrial,
    folder: Path,
    trials: int,
    identity: Mapping[str, Any],
) -> list[dict[str, Any]]:
    """Run or resume a random search, and return each trial's values and scores, best first.

    The best trial's run folder ends as `folder/best`.

    Args:
        run_trial: Trains into the folder that it is given, or resumes there.
        identity: All but the space that makes this search the one it is.
    """
    spaces = {f"the space of {hp.name}": _extent(hp) for hp in space.space}
    with locked_folder(folder, f"Another process is searching in {folder}."):
        _claim(folder, json.loads(json.dumps({**identity, **spaces})))
        with contextlib.redirect_stdout(sys.stderr):
            tuner = _Search(space, objective, run_trial, folder, trials)
            tuner.search(verbose=0)
        tuner.keep_only_best()  # in case a kill came just before this, last time
    names = (objective, "val_f1", "val_tokens_read")
    return [
        {
            "trial": trial.trial_id,
            **{n: trial.metrics.get_last_value(n) for n in names if trial.metrics.exists(n)},
            **trial.hyperparameters.values,
        }
        for trial in tuner.finished()
    ]


def _extent(hp: Any) -> Any:
    config = hp.get_config()
    return config.get("values") or [config.get("min_value"), config.get("max_value")]


def _claim(folder: Path, identity: dict[str, Any]) -> None:
    path = folder / IDENTITY
    if path.exists():
        stored = parse_json(read_json_text(path), path)
        if changed := differences({**dict.fromkeys(identity), **stored}, identity):
            raise ValueError(f"{folder} holds a different search ({changed}). Use another folder.")
    elif any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise ValueError(f"{folder} holds other files. Search in a new or empty folder.")
    else:
        with replacing(path) as temporary:
            temporary.write_text(json.dumps(identity, indent=2) + "\n")


class _Search(keras_tuner.RandomSearch):
    def __init__(
        self,
        space: keras_tuner.HyperParameters,
        objective: str,
        run_trial: RunTrial,
        folder: Path,
        trials: int,
    ) -> None:
        self._run, self._folder, self._objective = run_trial, folder, objective
        super().__init__(
            objective=keras_tuner.Objective(objective, "max"),
            max_trials=trials,
            seed=1,
            hyperparameters=space,
            directory=str(folder),
            project_name="tuner",
        )

    def run_trial(self, trial: Any, **_: Any) -> dict[str, float]:
        _log.info("Trial %s: %s", trial.trial_id, trial.hyperparameters.values)
        self.save()  # so that a kill from here on brings this trial back
        try:
            return self._run(trial.hyperparameters, self._run_folder(trial))
        except (DivergedError, tf.errors.ResourceExhaustedError) as error:
            _log.warning("Trial %s failed. %s", trial.trial_id, error)
            return {self._objective: FAILED}
        except (ValueError, OSError) as error:  # the tuner would go on to the next trial
            raise keras_tuner.errors.FatalValueError(str(error)) from None

    def on_trial_end(self, trial: Any) -> None:
        super().on_trial_end(trial)
        self.keep_only_best()

    def finished(self) -> list[Any]:
        done = (trial for trial in self.oracle.trials.values() if trial.status == "COMPLETED")
        return sorted(done, key=lambda trial: (-trial.score, int(trial.trial_id)))

    def keep_only_best(self) -> None:
        for place, trial in enumerate(self.finished()):
            run = self._run_folder(trial)
            if run.exists() and place == 0 and trial.score > FAILED:
                shutil.rmtree(self._folder / BEST, ignore_errors=True)
                run.rename(self._folder / BEST)
            shutil.rmtree(run, ignore_errors=True)

    def _run_folder(self, trial: Any) -> Path:
        return self._folder / f"trial_{int(trial.trial_id)}"
