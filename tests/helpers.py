"""Small random models, and texts, that several test files share."""

import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import zoo
from incqa_keras.data.toy import toy_examples
from zoo import registry

SLICE = 4
RECURRENT = [name for name in zoo.names() if "cell" in registry.entry(name).options]
TINY = {"layers": 1, "width": 32, "heads": 2, "inner_width": 32, "slice_size": 16}  # sliced_minilm

QUESTION = "Where is the spare key kept?"
FACT = "The spare key is kept in the boiler room. "
FILLER = (
    "Gulls circled above the empty pier. A light drizzle kept the benches wet. Ropes lay coiled "
    "beside the shed. The fence had been painted recently. Nettles grew along the footpath. "
    "Someone had swept the steps. "
)
AWKWARD = [
    *"abc XYZ  .,-'\n\t\r\x00\x0c\x85\xa0\xad\u200b\u200d\u2028\ufeff\ufffd\u0301\u0338",
    *"éİßΣ½≠한글倉庫🎉\U0001d15e\U000e0100\u0915\u094d\u093f",
    *["the ", "playing", "Zorvethalquinex ", "##", "[SEP]", "[PAD]", "x" * 120, "\r\n"],
]


def awkward_text(random, pieces):
    return "".join(AWKWARD[i] for i in random.integers(len(AWKWARD), size=pieces))


def randomise(layer, seed=0, scale=0.5):
    """Fresh zero biases would hide a leak from padding, so no weight stays as it was."""
    random = np.random.default_rng(seed)
    for weight in layer.weights:
        weight.assign(random.normal(0, scale, weight.shape).astype("float32"))
    return layer


def small_model(name, **options):
    if "slice_size" in registry.entry(name).options:
        options = {"slice_size": SLICE, **options}
    small = {"width": 6, "heads": 2, "inner_width": 8, "layers": 2}
    small = {"units": 3, "word_width": 6} if name in RECURRENT else small
    return randomise(zoo.build(name, **{**small, **options}))


def random_inputs(lengths, question_lengths, seed=0):
    random = np.random.default_rng(seed)

    def ids(lengths):
        drawn = random.integers(1000, 1020, (len(lengths), max(lengths)))
        return np.where(np.arange(max(lengths)) < np.c_[lengths], drawn, 0).astype("int32")

    return {"question_ids": ids(question_lengths), "context_ids": ids(lengths)}


def softmax(x):
    exponentials = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def assert_close(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def toy_file(folder, count):
    rows = (
        {
            "question": e.question,
            "context": e.context,
            "answer": e.answers[0],
            "answer_start": e.start,
        }
        for e in toy_examples(count)
    )
    (folder / "toy.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder / "toy.jsonl"


def set_arguments(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def incqa(*arguments, **options):
    """Start the command in a process of its own."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.Popen([sys.executable, "-m", "zoo.cli", *map(str, arguments)], **pipes)


def streamed(reader, pieces, **options):
    stream = reader.stream(QUESTION, **options)
    for piece in pieces:
        stream.feed(piece)
    return stream.finish()


def assert_same(answer, expected):
    assert answer.score == pytest.approx(expected.score, abs=1e-5)
    assert dataclasses.replace(answer, score=expected.score) == expected


def state_of(stream):
    cursor = stream.cursor
    layout = cursor._runner.loop.start.get_concrete_function().structured_outputs
    return tf.nest.pack_sequence_as(layout, cursor._state)
