"""Keeps a training run from overwriting anything but its own earlier self."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from incqa_keras import run_folder
from incqa_keras.data.examples import Example
from incqa_keras.files import locked_folder
from incqa_keras.options import Recipe
from incqa_keras.run_folder import RunConfig


def fingerprint(examples: Sequence[Example]) -> str:
    """A digest of the examples and their order, whatever file they came from."""
    digest = hashlib.sha256()
    for e in examples:
        digest.update(json.dumps([e.question, e.context, e.answers, e.start, e.document]).encode())
    return digest.hexdigest()[:16]


def identified(config: RunConfig, recipe: Recipe, examples: Sequence[Example]) -> RunConfig:
    """`config` with all that tells this run from another."""
    identity = {**config.training, **dataclasses.asdict(recipe), "data": fingerprint(examples)}
    return dataclasses.replace(config, training=identity)


@contextlib.contextmanager
def claim(folder: Path, config: RunConfig, chief: bool = True) -> Iterator[RunConfig]:
    """Yield this run's stored config, or `config` if it is new. The chief also locks `folder`.

    Raises:
        ValueError: The folder holds another run or other files, or is being trained in.
    """
    taken = f"Another process is training in {folder}."
    with locked_folder(folder, taken) if chief else contextlib.nullcontext():
        # A run that failed before it saved anything has nothing to lose.
        if any((folder / name).exists() for name in (run_folder.CHECKPOINT, run_folder.WEIGHTS)):
            stored = run_folder.read_config(folder)
            old, new = (
                json.loads(json.dumps({"model": c.model, **c.training, **c.options}))
                for c in (stored, config)
            )
            if changed := differences(old, new):
                raise ValueError(
                    f"{folder} holds a different run ({changed}). Train into another folder."
                )
            config = stored
        elif (folder / run_folder.CONFIG).exists():
            run_folder.read_config(folder)  # refuses another program's
        elif chief and any(not path.name.startswith(".") for path in folder.iterdir()):
            raise ValueError(f"{folder} holds other files. Train into a new or empty folder.")
        yield config


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """The first few settings that changed. One that `old` lacks is newer than it, and is none."""
    changed = [key for key in old if old[key] != new.get(key)]
    return "; ".join(f"{key} was {old[key]}, now {new.get(key)}" for key in changed[:3])
