"""Everything that a killed run needs to go on exactly where it was."""

import dataclasses
from pathlib import Path

import keras
import numpy as np

from incqa_keras.layers import CharacterCNN, TransformerBlock
from incqa_keras.weights import Arrays, assign, read_arrays, values_of, write_arrays


@dataclasses.dataclass
class Checkpoint:
    """The model, its optimizer and the best weights so far, saved together in one file."""

    path: Path
    model: keras.Model
    optimizer: keras.Optimizer
    seconds: float = 0.0
    best_f1: float = -1.0
    best_weights: Arrays = dataclasses.field(default_factory=dict)

    @property
    def step(self) -> int:
        """The number of batches trained on, which is also the place in the data."""
        return int(self.optimizer.iterations.numpy())

    def save(self) -> None:
        arrays = values_of(self.model.weights)
        arrays |= {f"best/{name}": array for name, array in self.best_weights.items()}
        arrays |= {name: np.array(state.numpy()) for name, state in self._states().items()}
        arrays["record"] = np.array([self.seconds, self.best_f1])
        write_arrays(self.path, arrays)

    def restore(self) -> None:
        arrays = read_arrays(self.path)
        assign(self.model.weights, arrays)
        for name, state in self._states().items():
            state.assign(arrays[name])
        self.seconds, self.best_f1 = arrays["record"].tolist()
        best = (name for name in arrays if name.startswith("best/"))
        self.best_weights = {name.removeprefix("best/"): arrays[name] for name in best}

    def _states(self) -> dict[str, keras.Variable]:
        """Dropout seeds and optimizer slots, under names that are the same in every process."""
        seeds = {
            f"seed/{layer.name}": seed
            for layer in self.model.layers
            if isinstance(layer, keras.layers.Dropout | CharacterCNN | TransformerBlock)
            for seed in layer.non_trainable_variables
        }
        return seeds | {f"optimizer/{i}": slot for i, slot in enumerate(self.optimizer.variables)}
