"""A packed training run. A bundle is a folder of these, which share equal arrays."""

import dataclasses
import hashlib
import io
import json
import lzma
from pathlib import Path
from typing import Any

import numpy as np

from incqa_keras.weights import values_of
from zoo.parts import Parts

THOUSANDTHS = 1000  # a teacher's shares are stored as whole numbers of these
RECORD = "record.npz"  # a run's losses and seconds, written last


@dataclasses.dataclass(frozen=True)
class Job:
    """The arguments of `zoo.train`, with arrays in place of the data.

    Attributes:
        data: The examples' fingerprint.
        arrays: By name, the file in the bundle.
    """

    model: str
    out: str
    pretrained: bool | str
    settings: dict[str, Any]
    data: str
    arrays: dict[str, str]

    @property
    def name(self) -> str:
        return "-".join(Path(self.out).parts[-2:])

    def write(self, bundle: Path) -> None:
        (bundle / f"{self.name}.json").write_text(json.dumps(dataclasses.asdict(self)))

    def load(self, bundle: Path, name: str) -> np.ndarray:
        content = lzma.decompress((bundle / self.arrays[name]).read_bytes())
        return np.asarray(np.load(io.BytesIO(content)))


def read_jobs(bundle: Path) -> list[Job]:
    """Those that start from another's run folder come last."""
    jobs = [Job(**json.loads(path.read_text())) for path in sorted(bundle.glob("*.json"))]
    return sorted(jobs, key=lambda job: isinstance(job.pretrained, str))


def unknown_weights(model: Any, start: Parts) -> list[Any]:
    """What a snapshot holds: all but the frozen weights that the run started from."""
    return [w for w in model.weights if w.trainable or w.path not in start.weights]


def write_run(folder: Path, parts: Parts, model: Any) -> None:
    """Write a run folder with the weights of `model`, and the rest from `parts`."""
    dataclasses.replace(parts, weights=values_of(model.weights)).write(folder)


def store(bundle: Path, array: np.ndarray) -> str:
    """Write an array of whole numbers in its smallest type, and return the file's name."""
    kind = np.result_type(*map(np.min_scalar_type, (array.min(), array.max())))
    np.save(content := io.BytesIO(), array.astype(kind))
    path = bundle / f"{hashlib.sha256(content.getvalue()).hexdigest()[:16]}.npy.xz"
    if not path.exists():
        path.write_bytes(lzma.compress(content.getvalue(), preset=3))
    return path.name
