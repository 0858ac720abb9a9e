"""The folder format that training writes and presets ship in. docs/formats.md describes it."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from incqa_keras.files import parse_json, read_json_text, replacing
from incqa_keras.options import ReadingSettings

FORMAT_VERSION = 1
CONFIG = "config.json"
VOCABULARY = "vocabulary.txt"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
WORD_TABLE = "words/embeddings"  # its name among the weights


@dataclasses.dataclass(frozen=True)
class RunConfig:
    """A folder's `config.json`.

    Attributes:
        model: The name in the zoo.
        options: Every argument of the model, so that later defaults cannot change it.
        reading: The fitted thresholds and calibration.
        training: The recipe, data and starting point. With `model` and `options` it says
            which run this is.
        progress: Steps and seconds trained so far, and whether the run is `finished`.
        scores: Measured scores, by data set.
    """

    model: str
    options: dict[str, Any]
    reading: ReadingSettings = dataclasses.field(default_factory=ReadingSettings)
    training: dict[str, Any] = dataclasses.field(default_factory=dict)
    progress: dict[str, Any] = dataclasses.field(default_factory=dict)
    scores: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)


def read_config(folder: Path) -> RunConfig:
    path = folder / CONFIG
    fields = parse_json(read_json_text(path), path) if path.is_file() else None
    if not isinstance(fields, dict) or "format_version" not in fields:
        raise ValueError(f"{folder} is not a run folder: it has no {CONFIG} of ours.")
    if (version := fields.pop("format_version")) != FORMAT_VERSION:
        raise ValueError(
            f"{folder} has format version {version!r}, and this release reads {FORMAT_VERSION}. "
            "Upgrade incqa-keras."
        )
    try:
        return RunConfig(**{**fields, "reading": ReadingSettings(**fields["reading"])})
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def write_config(folder: Path, config: RunConfig) -> None:
    fields = {"format_version": FORMAT_VERSION, **dataclasses.asdict(config)}
    with replacing(folder / CONFIG) as path:
        path.write_text(json.dumps(fields, indent=2) + "\n", encoding="utf-8")


def read_vocabulary(path: Path) -> list[str]:
    # Not splitlines(): a piece may be a character that Unicode counts as a line break.
    return path.read_text(encoding="utf-8").removesuffix("\n").split("\n")


def write_vocabulary(folder: Path, vocabulary: Sequence[str]) -> None:
    with replacing(folder / VOCABULARY) as path:
        path.write_text("\n".join(vocabulary) + "\n", encoding="utf-8")
