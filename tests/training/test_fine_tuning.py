import dataclasses

import keras
import pytest

import zoo
from incqa_keras.data.toy import toy_examples
from incqa_keras.evaluation.scoring import evaluate
from tests.helpers import TINY, small_model

FAST = {"epochs": 5, "batch_size": 16, "learning_rate": 0.005, "evaluations": 1}


def whole_sentences(count):
    """Labels in another style: the answer is its whole sentence."""
    for e in toy_examples(count, seed=1):
        start = e.context.rindex("The ", 0, e.start)
        answer = e.context[start : e.start + len(e.answers[0])]
        yield dataclasses.replace(e, answers=(answer,), start=start)


def test_mixed_precision_trains_and_fine_tuning_adapts_the_result(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    settings = {**TINY, **FAST, "held_out": 0.1, "precision": "mixed_float16"}
    config = zoo.train("sliced_minilm", toy_examples(200), first, **settings)
    assert config.scores["held_out"]["f1"] > 70
    assert keras.config.dtype_policy().name == "float32"

    config = zoo.train("sliced_minilm", list(whole_sentences(300)), second, first, **FAST)
    assert config.scores["held_out_before"]["f1"] < 55 < 70 < config.scores["held_out"]["f1"]
    assert config.reading.score_slope != 1  # 45 held-out questions are enough to calibrate
    reader = zoo.load(second)
    reader.xla = False
    assert evaluate(reader, list(whole_sentences(20)))["f1"] > 65


@pytest.mark.parametrize("name", zoo.names())
def test_every_model_computes_in_half_precision(name):
    inputs = {
        "question_ids": keras.ops.array([[1000, 0]]),
        "context_ids": keras.ops.array([[1001] * 5 + [0] * 4]),
    }
    labels = {"start": keras.ops.array([1]), "end": keras.ops.array([2])}
    full = small_model(name)
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        half = small_model(name)
    finally:
        keras.config.set_dtype_policy("float32")
    assert half(inputs)["start_logits"].dtype == "bfloat16"
    losses = [float(model.compute_loss(inputs, labels, model(inputs))) for model in (full, half)]
    assert losses[1] == pytest.approx(losses[0], rel=0.05)
