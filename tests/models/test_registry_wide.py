"""Properties that every model of the zoo must have, on randomised weights."""

import functools
import subprocess
import sys

import keras
import numpy as np
import pytest

import zoo
from tests.helpers import RECURRENT, SLICE, assert_close, random_inputs, small_model

LENGTHS = [11, 8, 2]
INPUTS = random_inputs(LENGTHS, [2, 5, 1])
ALL = [
    *((name, ()) for name in zoo.names()),
    ("docqa_unidirectional", (("cell", "lstm"),)),
    ("sliced_step_transfer", (("cell", "lstm"), ("stop_rule", "cumulative"), ("relevancy", False))),
    ("sliced_step_transfer", (("slice_size", 1), ("early_stop", False), ("transfer", "match"))),
    ("coattention_baseline", (("decoder", "two_layer"), ("coattention_levels", 0))),
    ("coattention_baseline", (("decoder", "bilstm"), ("fusion", "elementwise"))),
]
INCREMENTAL = [variant for variant in ALL if "slice_size" in zoo.registry.entry(variant[0]).options]


@functools.cache
def built(variant):
    model = small_model(variant[0], **dict(variant[1]))
    return model, run(model, INPUTS)


def run(model, inputs):
    return {name: np.array(output) for name, output in model(inputs).items()}


def steps(model, inputs):
    question, state = model.encode_question(inputs["question_ids"]), {}
    for begin in range(0, inputs["context_ids"].shape[1], model.slice_size):
        ids = inputs["context_ids"][:, begin : begin + model.slice_size]
        outputs, state = model.step(question, keras.ops.convert_to_tensor(ids), state)
        yield outputs, state


@pytest.mark.parametrize("variant", ALL, ids=str)
def test_padding_and_batch_mates_change_nothing(variant):
    model, together = built(variant)
    padded = run(model, {name: np.pad(ids, [(0, 0), (0, 6)]) for name, ids in INPUTS.items()})
    for row in range(len(LENGTHS)):
        alone = run(model, {name: ids[None, row, ids[row] > 0] for name, ids in INPUTS.items()})
        for name, (output,) in alone.items():
            assert_close(together[name][row, : len(output)], output)
            assert_close(padded[name][row, : len(output)], output)
        assert (together["start_logits"][row, LENGTHS[row] :] < -1000).all()


@pytest.mark.parametrize("variant", ALL, ids=str)
def test_keras_file_reloads(variant, tmp_path):
    model, expected = built(variant)
    assert isinstance(model, keras.Function)  # a functional model
    model.save(tmp_path / "model.keras")
    reloaded = keras.models.load_model(tmp_path / "model.keras")
    assert reloaded.options == model.options
    keras.tree.map_structure(np.testing.assert_array_equal, run(reloaded, INPUTS), expected)


@pytest.mark.parametrize("variant", INCREMENTAL, ids=str)
def test_stepping_equals_the_whole_pass(variant):
    model, whole = built(variant)
    outputs = [outputs for outputs, _ in steps(model, INPUTS)]
    if variant[0] == "sliced_global_prediction":
        outputs = outputs[-1:]  # each step answers for all the text so far
    for name, expected in whole.items():
        assert_close(np.concatenate([step[name] for step in outputs], axis=1), expected)


@pytest.mark.parametrize("variant", INCREMENTAL, ids=str)
def test_later_text_never_changes_earlier_outputs(variant):
    model, before = built(variant)
    kept = 2 * SLICE
    changed = {**INPUTS, "context_ids": INPUTS["context_ids"].copy()}
    changed["context_ids"][0, kept:] = INPUTS["question_ids"][0, 0]
    after = run(model, changed)
    assert not np.allclose(after["start_logits"][0], before["start_logits"][0])
    if (
        variant[0] == "sliced_global_prediction"
    ):  # its head looks ahead by design; its trunk must not
        question = model.encode_question(INPUTS["question_ids"])
        before, after = (model.step(question, x["context_ids"], {})[1] for x in (INPUTS, changed))
    for name in before:
        earlier = kept // model.slice_size if name.startswith("stop") else kept
        assert_close(after[name][0, :earlier], before[name][0, :earlier], 1e-6)


def test_step_transfer_carries_a_state_of_one_size():
    model, before = built(("sliced_step_transfer", ()))
    shapes = {name: part.shape for name, part in model.initial_state(3).items()}
    for _, state in steps(model, INPUTS):
        assert {name: part.shape for name, part in state.items()} == shapes
    changed = {**INPUTS, "context_ids": INPUTS["context_ids"].copy()}
    changed["context_ids"][0, :SLICE] = 2000
    later = run(model, changed)["end_logits"][0, SLICE:]
    assert not np.allclose(later, before["end_logits"][0, SLICE:], atol=1e-3)


def test_one_large_slice_is_docqa():
    docqa, expected = built(("docqa", ()))
    sliced = small_model("sliced", slice_size=16)
    sliced.set_weights(docqa.get_weights())
    keras.tree.map_structure(assert_close, run(sliced, INPUTS), expected)


@pytest.mark.parametrize("variant", ALL, ids=str)
def test_no_rnn_gets_what_cudnn_refuses(variant, cudnn_rules):
    model, _ = built(variant)
    inputs = random_inputs([9, 1, 0], [3, 0, 1])  # empty slices, passage and question
    assert all(np.isfinite(output).all() for output in run(model, inputs).values())
    if model.slice_size:
        list(steps(model, inputs))
    rnns = [part for part in model._flatten_layers() if hasattr(part, "use_cudnn")]
    assert bool(rnns) == (variant[0] in RECURRENT)
    assert set(map(id, cudnn_rules)) == set(map(id, rnns))


@pytest.mark.parametrize("package", ["zoo", "incqa_keras.layers"])
def test_any_import_of_ours_is_enough_to_load_a_keras_file(tmp_path, package):
    built(("sliced_step_transfer", ()))[0].save(tmp_path / "model.keras")
    script = f"import sys, {package}, keras; print(keras.models.load_model(sys.argv[1]).slice_size)"
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model.keras"])
    assert int(loaded) == SLICE
