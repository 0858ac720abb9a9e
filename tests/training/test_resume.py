"""`incqa train` in processes of its own, killed as a real one would be."""

import time

import numpy as np
import pytest

import zoo
from incqa_keras import run_folder
from incqa_keras.data.toy import toy_examples
from incqa_keras.evaluation.scoring import evaluate
from incqa_keras.weights import read_arrays
from tests.helpers import TINY, incqa, set_arguments, toy_file
from zoo import cli

SETTINGS = {**TINY, "dropout": 0.05, "batch_size": 7, "epochs": 16, "held_out": 0.1}


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    data = toy_file(tmp_path_factory.mktemp("data"), 100)
    settings = set_arguments({**SETTINGS, "learning_rate": 0.004})
    return ["train", "sliced_minilm", "--data", str(data), *settings]


@pytest.fixture(scope="module")
def runs(command, tmp_path_factory):
    """An unbroken run, and one that was killed twice and paused once."""
    unbroken, broken = tmp_path_factory.mktemp("unbroken"), tmp_path_factory.mktemp("broken")
    checkpoint = broken / run_folder.CHECKPOINT

    def saved():
        return checkpoint.stat().st_mtime_ns if checkpoint.exists() else 0

    with incqa(*command, "--out", unbroken) as straight:
        for _ in range(2):
            before = saved()
            with incqa(*command, "--out", broken) as process:
                while saved() == before:
                    assert process.poll() is None, process.stderr.read()
                    time.sleep(0.005)
                process.kill()
        messages = [
            incqa(*command, "--out", broken, *budget).communicate()[1].decode()
            for budget in (["--max-minutes", "0"], [])
        ]
        assert straight.wait() == 0
    return unbroken, broken, messages


def test_a_broken_run_ends_where_an_unbroken_one_does(runs):
    unbroken, broken, messages = runs
    assert "Paused at step" in messages[0]
    assert all("Resuming at step" in message for message in messages)
    np.testing.assert_equal(*(read_arrays(run / run_folder.WEIGHTS) for run in (unbroken, broken)))
    configs = [run_folder.read_config(run) for run in (unbroken, broken)]
    assert configs[0].scores == configs[1].scores
    assert configs[1].progress["finished"]


def test_the_run_has_learned_and_logged(runs):
    assert run_folder.read_config(runs[0]).scores["held_out"]["f1"] > 80
    reader = zoo.load(runs[0])
    reader.xla = False
    assert evaluate(reader, toy_examples(30, seed=1))["f1"] > 80
    (events,) = (runs[0] / "logs").iterdir()
    assert b"train/loss" in events.read_bytes()
    assert b"held_out/f1" in events.read_bytes()


def test_nothing_else_is_overwritten(command, runs, tmp_path, capsys):
    def contents():
        return {path: path.read_bytes() for path in runs[0].rglob("*") if path.is_file()}

    before = contents()
    assert cli.run([*command, "--out", str(runs[0])]) == 0  # already finished
    assert cli.run([*command, "--out", str(runs[0]), "--seed", "1"]) == 2
    assert "different run (seed was 0, now 1)" in capsys.readouterr().err
    with pytest.raises(ValueError, match="different run"):
        zoo.train("sliced_step_transfer", toy_examples(9), runs[0])
    assert contents() == before

    (tmp_path / "thesis.txt").touch()
    assert cli.run([*command, "--out", str(tmp_path)]) == 2
    assert "holds other files" in capsys.readouterr().err
