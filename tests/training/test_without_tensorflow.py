import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import zoo
from incqa_keras.data.batches import Batches
from incqa_keras.data.teacher import write_teacher
from incqa_keras.data.toy import toy_examples
from incqa_keras.options import Recipe
from incqa_keras.training.thresholds import held_out_scores
from tests.helpers import TINY, small_model
from tools.gpu.batches import FixedBatches
from tools.gpu.finish import finish
from tools.gpu.job import read_jobs
from tools.gpu.pack import Bundle, as_arrays

needs_jax = pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="JAX is a dev extra")


def with_jax(module, *arguments):
    environment = {**os.environ, "KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-m", module, *arguments]
    subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, check=True)


@needs_jax
def test_fused_loops_are_the_stock_ones():
    with_jax("tests.training.fused_loops")


def test_fixed_batches_hold_the_rows_of_the_data_pipeline(tokenizer, tmp_path):
    examples, model = toy_examples(30), small_model("sliced_minilm", slice_size=16)
    places = np.array([[[e.start, 0], [e.start, len(e.context) - 1]] for e in examples])
    write_teacher(tmp_path / "teacher", examples, places, np.zeros(places.shape))
    recipe = Recipe(epochs=1, batch_size=1, negatives=0.5, teacher=str(tmp_path / "teacher"))
    batches = Batches.for_recipe(examples, tokenizer, model, recipe)
    fixed = FixedBatches(as_arrays(batches, 1), recipe, model.slice_size)

    def unpadded(inputs, labels, *_):
        parts = sorted({**inputs, **labels}.items())
        return [np.trim_zeros(np.ravel(part).round(2), "b").tolist() for _, part in parts]

    expected = sorted(unpadded(*batch) for batch in batches.dataset().as_numpy_iterator())
    assert len(expected) > len(examples)
    assert sorted(unpadded(*fixed.load(*entry)) for entry in fixed.plan) == expected


@needs_jax
def test_a_packed_run_and_one_that_starts_from_it_learn(tmp_path):
    examples, bundle, results = toy_examples(400), tmp_path / "bundle", tmp_path / "results"
    settings = {"batch_size": 16, "learning_rate": 3e-3, "held_out": 0.1, "evaluations": 2}
    first, second = tmp_path / "first", tmp_path / "second"
    Bundle(bundle).add("sliced_minilm", examples, first, epochs=8, **TINY, **settings)
    Bundle(bundle).add("sliced_minilm", examples, second, first, epochs=0.2, **settings)
    with_jax("tools.gpu.train", bundle, results)

    with pytest.raises(ValueError, match="other data"):
        finish(read_jobs(bundle)[0], bundle, results, examples[1:])
    for job in read_jobs(bundle):
        finish(job, bundle, results, examples, fit_thresholds=False)
    config = zoo.train("sliced_minilm", examples, second, first, epochs=0.2, **settings)
    assert config.progress["finished"]
    assert held_out_scores(zoo.load(second), examples)["f1"] > 70
