"""Keeps a training run from overwriting anything but its own earlier self."""

import contextlib
import fcntl
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from incqa_keras import run_folder
from incqa_keras.data.examples import Example
from incqa_keras.run_folder import RunConfig


def fingerprint(examples: Sequence[Example]) -> str:
    """A digest of the examples and their order, whatever file they came from."""
    digest = hashlib.sha256()
    for e in examples:
        digest.update(json.dumps([e.question, e.context, e.answers, e.start, e.document]).encode())
    return digest.hexdigest()[:16]


@contextlib.contextmanager
def claim(folder: Path, config: RunConfig) -> Iterator[RunConfig]:
    """Lock `folder` for this run, and yield its stored config, or `config` if it is new.

    Raises:
        ValueError: The folder holds another run or other files, or is being trained in.
    """
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ValueError(f"Another process is training in {folder}.") from None
        if (folder / run_folder.CONFIG).exists():
            stored = run_folder.read_config(folder)
            # A run that failed before it saved anything has nothing to lose.
            if any(
                (folder / name).exists() for name in (run_folder.CHECKPOINT, run_folder.WEIGHTS)
            ):
                _refuse_differences(folder, stored, config)
                config = stored
        elif any(not path.name.startswith(".") for path in folder.iterdir()):
            raise ValueError(f"{folder} holds other files. Train into a new or empty folder.")
        yield config
    finally:
        os.close(handle)


def _refuse_differences(folder: Path, stored: RunConfig, wanted: RunConfig) -> None:
    old, new = (
        json.loads(json.dumps({"model": config.model, **config.training, **config.options}))
        for config in (stored, wanted)
    )
    # A setting that the stored run lacks is newer than the run.
    if changed := [key for key in old if old[key] != new.get(key)]:
        what = "; ".join(f"{key} was {old.get(key)}, now {new.get(key)}" for key in changed[:3])
        raise ValueError(f"{folder} holds a different run ({what}). Train into another folder.")
