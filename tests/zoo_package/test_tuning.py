import time

import keras_tuner
import pytest

import zoo
from incqa_keras import run_folder
from incqa_keras.data.examples import split_by_document
from incqa_keras.data.toy import toy_examples
from incqa_keras.evaluation.scoring import evaluate
from incqa_keras.reading import Reader
from tests.helpers import TINY, incqa, set_arguments, toy_file
from zoo import cli

FIXED = {**TINY, "held_out": 0.1, "batch_size": 16, "evaluations": 2}


def test_a_killed_search_resumes_and_its_winner_exports(tmp_path, capsys):
    out = tmp_path / "search"
    command = ["tune", "sliced_minilm", "--data", str(toy_file(tmp_path, 100)), "--out", str(out)]
    command += ["--trials=6", "--space=learning_rate=1e-6,1e-5,0.005", *set_arguments(FIXED)]
    with incqa(*command) as process:
        while not (out / "trial_2" / run_folder.CHECKPOINT).exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        process.kill()
    printed, messages = (text.decode() for text in incqa(*command).communicate())
    assert (messages.count("Trial "), "Resuming at step" in messages) == (4, True), messages
    assert printed.count("trial=") == 6
    assert {path.name for path in out.iterdir()} == {"best", "search.json", "tuner"}
    best = run_folder.read_config(out / "best")
    assert best.training["learning_rate"] == 0.005
    assert f"val_f1={best.scores['held_out']['f1']:.4g}" in printed.splitlines()[0]
    assert incqa("export", out / "best", "--out", tmp_path / "served").wait() == 0

    assert cli.run([*command, "--space=dropout=0.3,0.4"]) == 2
    assert "the space of dropout was [0.0, 0.1], now [0.3, 0.4]" in capsys.readouterr().err
    toy_file(tmp_path, 99)
    assert cli.run(command) == 2
    assert "different search (data was" in capsys.readouterr().err


def test_whole_numbers_may_stand_among_fractions():
    hypermodel = zoo.hypermodel("sliced", space={"dropout": [0, 0.1], "relevancy": [True, False]})
    settings = hypermodel.settings(keras_tuner.HyperParameters())
    assert (settings["dropout"], settings["relevancy"]) == (0, True)


def test_stock_hyperband_trades_f1_against_reading(tmp_path, tokenizer):
    space = {"learning_rate": [0.005, 0.004, 0.006, 0.0045, 0.0055]}
    model = zoo.hypermodel(
        "sliced_minilm", space=space, read_cost=0.1, dropout=0, **FIXED | {"evaluations": 1}
    )
    tuner = keras_tuner.Hyperband(model, model.objective, 2, factor=2, directory=tmp_path)
    tuner.oracle.max_trials = 3  # its first bracket
    tuner.search(toy_examples(300), verbose=0)
    trials = tuner.oracle.get_best_trials(9)
    assert any("tuner/trial_id" in trial.hyperparameters for trial in trials)  # one was promoted
    f1, read = (trials[0].metrics.get_last_value(f"val_{n}") for n in ("f1", "tokens_read"))
    assert trials[0].score == pytest.approx(f1 - 0.1 * read)
    reader = Reader(tuner.get_best_models()[0], tokenizer)
    reader.xla, (_, held_out) = False, split_by_document(toy_examples(300), 0.1)
    assert evaluate(reader, held_out)["f1"] == pytest.approx(f1)
    assert f1 > 20


@pytest.mark.parametrize("name", zoo.names())
def test_every_model_has_a_space_whose_default_is_its_own(name):
    hp = keras_tuner.HyperParameters()
    settings = zoo.hypermodel(name).settings(hp)
    assert settings.pop("learning_rate") == zoo.registry.recipe(name, False, {}).learning_rate
    assert settings.items() <= zoo.registry.resolve_options(name, {}).items()
    assert len(hp.space) >= 3
