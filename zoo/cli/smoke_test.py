"""`incqa smoke-test`: does training work on this machine's devices?"""

import argparse
import itertools
import tempfile
from typing import Any

import zoo
from incqa_keras.data.toy import toy_examples
from zoo import registry

LEAST_F1 = 80  # an untrained model scores about 10
_SMALL: dict[str, Any] = {
    "slice_size": 8,
    "units": 16,
    "layers": 1,
    "width": 32,
    "heads": 2,
    "inner_width": 64,
}
_SETTINGS: dict[str, Any] = {
    "batch_size": 13,
    "epochs": 4,
    "learning_rate": 0.01,
    "held_out": 0.1,
}


def smoke_test(arguments: argparse.Namespace) -> None:
    """Train small models on invented data, on all visible GPUs, and check that they learn."""
    entries = {name: registry.entry(name) for name in arguments.names or registry.names()}
    import tensorflow as tf

    gpus = tf.config.list_logical_devices("GPU")
    print("Devices:", ", ".join(gpu.name for gpu in gpus) or "the CPU alone; no GPU is visible")
    for (name, entry), cell in zip(entries.items(), itertools.cycle(["gru", "lstm"])):
        # Small slices and odd batches bring on empty slices and idle replicas.
        small = {key: value for key, value in _SMALL.items() if key in entry.options}
        if "cell" in entry.options:
            small["cell"] = cell
        else:  # its slices share nothing, so one must hold a sentence
            small.update(slice_size=16, learning_rate=0.003)
        with tempfile.TemporaryDirectory() as folder:
            run = zoo.train(name, toy_examples(230), folder, **{**_SETTINGS, **small})
        f1 = run.scores["held_out"]["f1"]
        if f1 < LEAST_F1:
            raise SystemExit(f"{name}: failed. F1 is {f1:.0f}, and should be {LEAST_F1} or more.")
        print(f"{name}: passed{f' with {cell.upper()}s' * ('cell' in small)}, F1 {f1:.0f}")
