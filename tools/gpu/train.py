"""Train a bundle's runs with JAX. It needs Keras, safetensors and wrapt, and no TensorFlow.

python -m tools.gpu.train runs/bundle runs/trained --processes 6

Each run leaves a folder of 8-bit weights for `tools.gpu.finish`. A rerun skips finished ones.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from incqa_keras.weights import values_of, write_arrays
from tools.gpu.batches import FixedBatches
from tools.gpu.job import RECORD, Job, read_jobs, unknown_weights, write_run
from zoo import factory

ENVIRONMENT = {
    "KERAS_BACKEND": "jax",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # the processes share the GPU
    "XLA_FLAGS": "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false",  # compiles sooner
}


def make_step(model: Any, optimizer: Any, clip_norm: float) -> Any:
    """A function from the variables' values and a batch to their next values and the loss."""
    import jax
    from jax import numpy as jnp

    def loss_of(trainable: Any, others: Any, inputs: Any, labels: Any) -> Any:
        outputs, others = model.stateless_call(trainable, others, inputs, training=True)
        return model.compute_loss(inputs, labels, outputs), others

    def step(state: Any, inputs: Any, labels: Any) -> Any:
        trainable, others, slots = state
        with_slopes = jax.value_and_grad(loss_of, has_aux=True)
        (loss, others), gradients = with_slopes(trainable, others, inputs, labels)
        norm = jnp.sqrt(sum(jnp.sum(part**2) for part in gradients))
        gradients = [part * jnp.minimum(1, clip_norm / norm) for part in gradients]
        trainable, slots = optimizer.stateless_apply(slots, gradients, trainable)
        return (trainable, others, slots), loss

    return jax.jit(step, donate_argnums=0)


def train(job: Job, bundle: Path, results: Path) -> None:
    import jax
    import keras

    from incqa_keras.layers.recurrence import other_loops
    from incqa_keras.training.optimizer import make_optimizer
    from tools.gpu.recurrence import fused_loop

    start, recipe = factory.prepare(job.model, job.pretrained, job.settings)
    arrays = {name: job.load(bundle, name) for name in job.arrays}
    keras.utils.set_random_seed(recipe.seed)
    keras.config.set_dtype_policy(recipe.precision)
    with jax.default_device(jax.devices("cpu")[0]):  # where small ops compile sooner
        model = start.model()
        batches = FixedBatches(arrays, recipe, model.slice_size)
        steps = len(batches.plan)
        optimizer = make_optimizer(model, recipe, steps)
    groups = model.trainable_variables, model.non_trainable_variables, optimizer.variables
    state = jax.device_put(tuple([np.array(v.value) for v in group] for group in groups))

    step = make_step(model, optimizer, recipe.clip_norm)
    shapes = {entry[1:]: entry for entry in batches.plan}
    fused = other_loops(model, fused_loop) if recipe.precision == "float32" else None
    with fused or contextlib.nullcontext(), ThreadPoolExecutor() as pool:
        compiled = {
            shape: pool.submit(step.lower(state, *batches.load(*entry)).compile)
            for shape, entry in shapes.items()
        }

    results.mkdir(parents=True, exist_ok=True)
    evaluations = recipe.evaluated_steps(steps)
    losses, began = [], time.monotonic()
    for number, entry in enumerate(batches.plan, 1):
        state, loss = compiled[entry[1:]].result()(state, *batches.load(*entry))
        losses.append(loss)
        if number in evaluations:
            with jax.default_device(jax.devices("cpu")[0]):
                for variable, value in zip(*map(jax.tree.leaves, (groups, state)), strict=True):
                    variable.assign(np.array(value))
                optimizer.finalize_variable_values(model.trainable_variables)
            weights = values_of(unknown_weights(model, start))
            write_arrays(results / f"{number}.safetensors", weights, eight_bit=True)
    record = np.array(jax.device_get(losses))
    seconds = time.monotonic() - began
    if not np.isfinite(record).all():
        raise ValueError(f"The loss of {job.out} is not a number. Lower learning_rate.")
    print(f"{job.out}: {steps} steps in {seconds:.0f} s, to a loss of {record[-100:].mean():.3f}.")
    if any(other.pretrained == job.out for other in read_jobs(bundle)):
        write_run(Path(job.out), start, model)
    np.savez(results / RECORD, losses=record, seconds=seconds)


def train_all(bundle: Path, results: Path, processes: int) -> bool:
    """Whether every run succeeded. Each has a process, so one compiles while others train."""
    running: dict[str, Any] = {}

    def run(job: Job) -> bool:
        if (results / job.name / RECORD).exists():
            return True
        if job.pretrained in running and not running[job.pretrained].result():
            return False
        arguments = [str(bundle), str(results), "--only", job.name]
        return subprocess.run([sys.executable, "-m", __spec__.name, *arguments]).returncode == 0

    with ThreadPoolExecutor(processes) as pool:
        for job in read_jobs(bundle):
            running[job.out] = pool.submit(run, job)
    return all(future.result() for future in running.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--processes", type=int, default=1, help="runs at a time")
    parser.add_argument("--only", help="the name of one run's file in the bundle, less .json")
    a = parser.parse_args()
    os.environ.update(ENVIRONMENT | dict(os.environ))
    if a.only:
        (job,) = (job for job in read_jobs(a.bundle) if job.name == a.only)
        train(job, a.bundle, a.results / job.name)
    elif not train_all(a.bundle, a.results, a.processes):
        sys.exit("Some runs failed.")


if __name__ == "__main__":
    main()
