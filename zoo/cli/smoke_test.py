"""`incqa smoke-test`: does training work on this machine's devices?"""

import argparse
import itertools
import tempfile
from typing import Any

import zoo
from incqa_keras.data.toy import toy_examples
from zoo import registry

LEAST_F1 = 80  # an untrained model scores about 10
_SETTINGS: dict[str, Any] = {
    "units": 16,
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
        settings = {"slice_size": 8, **_SETTINGS} if "slice_size" in entry.options else _SETTINGS
        with tempfile.TemporaryDirectory() as folder:
            run = zoo.train(name, toy_examples(230), folder, cell=cell, **settings)
        f1 = run.scores["held_out"]["f1"]
        if f1 < LEAST_F1:
            raise SystemExit(f"{name}: failed. F1 is {f1:.0f}, and should be {LEAST_F1} or more.")
        print(f"{name}: passed with {cell.upper()}s, F1 {f1:.0f}")
