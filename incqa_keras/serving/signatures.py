"""The SavedModel's signatures: the reading loop, with strings in and answers out."""

import dataclasses
import hashlib
import json
from typing import Any

import tensorflow as tf

from incqa_keras import __version__
from incqa_keras.answer import Answer
from incqa_keras.questions import MAX_WHOLE_TEXT, TOO_LONG
from incqa_keras.reading import Reader
from incqa_keras.reading.loop import ReadingLoop
from incqa_keras.reading.strategy import Tensors
from incqa_keras.serving.state import StateCodec

MAX_QUESTION_BYTES = 100_000
MAX_STATE_BYTES = 6_000_000  # holds the longest window that the loop allows

INPUTS = {
    "serving_default": {"question": tf.string, "context": tf.string},
    "stream": {"question": tf.string, "text": tf.string, "state": tf.string, "final": tf.bool},
}
OPTION_INPUTS = {"min_score": tf.float32, "stop_threshold": tf.float32, "read_all": tf.bool}


class Signatures:
    """The traced signatures. Every input and output is `[batch]`, and a bad row fails alone.

    Attributes:
        functions: Each signature by name. `stream` needs a model with a fixed state.
    """

    def __init__(self, reader: Reader) -> None:
        self._loop = ReadingLoop(reader.model, reader.tokenizer, reader.settings)
        self._defaults = {
            "serving_default": reader.options({}),
            "stream": reader.options({"in_order": True}),
        }
        if reader.model.fixed_state:
            self._codec = StateCodec(self._loop.start(1, 1), _digest(reader))
        else:
            del self._defaults["stream"]
        self.functions: dict[str, Any] = {}
        for name in self._defaults:
            self.functions[name] = self._trace(name, INPUTS[name])
            self.functions[f"{name}_with_options"] = self._trace(name, INPUTS[name] | OPTION_INPUTS)

    def _trace(self, name: str, inputs: dict[str, tf.DType]) -> Any:
        specs = {key: tf.TensorSpec([None], dtype, key) for key, dtype in inputs.items()}
        serve = tf.function(lambda **given: self._serve(name, given), autograph=False)
        return serve.get_concrete_function(**specs)

    def _serve(self, name: str, given: Tensors) -> Tensors:
        streaming = name == "stream"
        question, text = given["question"], given["text" if streaming else "context"]
        batch = tf.shape(question)[0]
        state = self._loop.start(batch, 1)
        options, error = _options(self._defaults[name], given, batch)
        too_long = tf.strings.length(text, unit="UTF8_CHAR") > MAX_WHOLE_TEXT
        error = tf.where(too_long, TOO_LONG, error)
        error = tf.where(tf.strings.length(question) > MAX_QUESTION_BYTES, _LONG_QUESTION, error)
        for what, value in {"text": text, "question": question}.items():
            value = tf.where(error == "", value, "")
            valid = tf.strings.unicode_transcode(value, "UTF-8", "UTF-8") == value
            error = tf.where(valid, error, f"The {what} is not valid UTF-8.")
        if streaming:
            fits = tf.strings.length(given["state"]) <= MAX_STATE_BYTES
            state, fault = self._codec.decode(tf.where(fits, given["state"], "?"), question, state)
            error = tf.where(error == "", fault, error)

        # To the loop, a refused row is one that has already ended with this error.
        refused = error != ""
        state = {
            **state,
            "error": tf.where(refused, error, state["error"]),
            "done": refused | state["done"],
        }
        final = given["final"] if streaming else tf.fill([batch], True)
        asked = self._loop.ask(tf.where(refused, "", question))
        result, state = self._loop.read(asked, text, final, options, state, self._loop.no_index)
        outputs = {field.name: result[field.name] for field in dataclasses.fields(Answer)}
        if streaming:
            outputs |= {"done": result["done"], "state": self._codec.encode(state, question)}
        return outputs


_LONG_QUESTION = f"The question is over the limit of {MAX_QUESTION_BYTES:,} bytes."


def _options(
    defaults: dict[str, float], given: Tensors, batch: tf.Tensor
) -> tuple[Tensors, tf.Tensor]:
    """The loop's options for each row, and what is wrong with the caller's."""
    options = {name: tf.fill([batch], value) for name, value in defaults.items()}
    if "read_all" not in given:
        return options, tf.fill([batch], "")
    for name in ("min_score", "stop_threshold"):
        options[name] = tf.where(given[name] < 0, options[name], given[name])
    for name in ("read_all", "in_order"):
        options[name] = tf.where(given["read_all"], 1.0, options[name])
    error = tf.where(options["stop_threshold"] >= 0, "", "stop_threshold must be a number.")
    return options, tf.where(options["min_score"] <= 1, error, "min_score must be at most 1.")


def _digest(reader: Reader) -> str:
    """The same for two exports only if either can continue the other's streams."""
    config = {k: v for k, v in reader.model.get_config().items() if k != "name"}
    facts = [__version__, config, vars(reader.settings), reader.tokenizer.vocabulary]
    digest = hashlib.sha256(json.dumps(facts, default=str).encode())
    for weight in reader.model.weights:
        digest.update(weight.numpy().tobytes())
    return digest.hexdigest()
