"""Two workers on loopback, through `incqa train` and `TF_CONFIG`."""

import contextlib
import json
import os
import socket
import time

import numpy as np
import pytest

import zoo
from incqa_keras import run_folder
from incqa_keras.training.workers import in_cluster
from incqa_keras.weights import read_arrays
from tests.helpers import TINY, incqa, set_arguments, toy_file

# With nothing held out the last weights are kept. Batches are odd, and the last has one row.
SETTINGS = {
    **TINY,
    "batch_size": 7,
    "epochs": 6,
    "held_out": 0,
    "negatives": 0,
    "hard_negatives": 0,
}


@contextlib.contextmanager
def two_workers(command):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    with contextlib.ExitStack() as stack:
        workers = []
        for index in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            workers.append(
                stack.enter_context(incqa(*command, env={**os.environ, "TF_CONFIG": config}))
            )
            stack.callback(workers[-1].kill)
        yield workers


def test_two_workers_survive_a_kill_and_reach_one_processs_weights(tmp_path):
    data, run = toy_file(tmp_path, 141), tmp_path / "run"
    command = ["train", "sliced_minilm", "--data", data, "--out", run, *set_arguments(SETTINGS)]
    with two_workers(command) as (chief, other):
        while not (run / run_folder.CHECKPOINT).exists():
            assert chief.poll() is None, chief.stderr.read()
            time.sleep(0.005)
        other.kill()
        assert b"Lost a worker" in chief.communicate(timeout=120)[1]
    with two_workers(command) as workers:
        messages = [worker.communicate(timeout=300)[1] for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0], messages
    assert all(b"Resuming at step" in message for message in messages)

    zoo.train("sliced_minilm", data, tmp_path / "alone", **SETTINGS)
    together, alone = (read_arrays(f / run_folder.WEIGHTS) for f in (run, tmp_path / "alone"))
    assert np.abs(alone["head/relevance/bias"]).max() > 1e-3  # it started at zero
    # Adam makes whole steps of rounding noise where a gradient is zero, as these two's are.
    for name in alone.keys() - {"head/span/bias", "block_0/query_key_value/bias"}:
        np.testing.assert_allclose(together[name], alone[name], atol=1e-4, err_msg=name)


def test_a_bad_cluster_is_refused(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": {"worker": ["a:1", "b:1"]}}))
    with pytest.raises(ValueError, match="TF_CONFIG must be"):
        in_cluster()
