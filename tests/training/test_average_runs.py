import numpy as np
import pytest

from incqa_keras.run_folder import RunConfig
from tools.average_runs import average
from zoo.parts import Parts, read_folder


def test_the_mean_has_the_first_runs_config(tmp_path, tokenizer):
    arrays = np.random.default_rng(0).normal(size=(3, 4, 2)).astype("float32")
    folders = [tmp_path / name for name in "abc"]
    for seed, (folder, array) in enumerate(zip(folders, arrays, strict=True)):
        config = RunConfig("docqa", {}, training={"seed": seed})
        Parts(config, tokenizer.vocabulary, {"kernel": array, "bias": array[0, 0, ...]}).write(
            folder
        )
    average(folders).write(tmp_path / "mean")

    mean = read_folder(tmp_path / "mean")
    assert mean.weights["kernel"] == pytest.approx(arrays.sum(axis=0) / 3)
    assert mean.weights["bias"].shape == ()
    assert mean.config.training == {"seed": 0}
