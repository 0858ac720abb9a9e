"""Writes a reader as the next version of a SavedModel that stock TF Serving can run."""

import errno
import tempfile
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from incqa_keras.files import replacing
from incqa_keras.layers.recurrence import without_cudnn
from incqa_keras.reading import Reader
from incqa_keras.serving.signatures import Signatures

BATCHING = "batching.config"
WARM_UP = "assets.extra/tf_serving_warmup_requests"

_BATCHING = """\
max_batch_size { value: 32 }
batch_timeout_micros { value: 1000 }
num_batch_threads { value: 4 }
max_enqueued_batches { value: 64 }
"""
_EXAMPLE_TEXT = "Gates shut at dusk. The spare key is kept in the boiler room. " * 20
_EXAMPLE = {
    **{"question": "Where is the key?", "context": _EXAMPLE_TEXT, "text": _EXAMPLE_TEXT},
    **{"state": "", "final": True, "min_score": 0, "stop_threshold": -1, "read_all": True},
}
# The server has TensorFlow's own CPU ops and tensorflow-text's. It runs no Python, and no XLA.
_NOT_ON_THE_SERVER = ("Cudnn", "Nccl", "PyFunc", "EagerPyFunc", "Xla", "TPU")
_TEXT_OPS = ("NormalizeUTF8", "FastWordpieceTokenizeWithOffsets")


def export(reader: Reader, out: Path) -> Path:
    """Write `out/<next version>`, which a watching server sees only once it is whole.

    Raises:
        ValueError: The graph has an op that the stock server lacks.
    """
    with without_cudnn(reader.model):
        functions = Signatures(reader).functions
    module = tf.Module()
    module.weights_ = [weight.value for weight in reader.model.weights]
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as temporary:
        folder = Path(temporary, "model")
        try:
            tf.saved_model.save(module, str(folder), functions)
            _write_warm_up(folder / WARM_UP, functions)
        except tf.errors.OpError as error:
            raise OSError(f"Cannot write to {out}: {error.message}") from None
        if missing := ops_the_server_lacks(folder):
            raise ValueError(f"Stock TF Serving cannot run these ops: {', '.join(missing)}.")
        if not (out / BATCHING).exists():
            with replacing(out / BATCHING) as path:
                path.write_text(_BATCHING)
        return _publish(folder, out)


def ops_the_server_lacks(folder: Path) -> list[str]:
    (meta,) = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
    functions = meta.graph_def.library.function
    nodes = [*meta.graph_def.node, *(node for function in functions for node in function.node_def)]
    known = {*dir(tf.raw_ops), *_TEXT_OPS, *(function.signature.name for function in functions)}
    lacking = {n.op for n in nodes if n.op not in known or n.op.startswith(_NOT_ON_THE_SERVER)}
    if any("_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b for node in nodes):
        lacking.add("XlaLaunch (a function with jit_compile=True)")
    return sorted(lacking)


def _write_warm_up(path: Path, functions: dict[str, Any]) -> None:
    """One request for each signature: the server optimises each one's graph on first use."""
    path.parent.mkdir()
    with tf.io.TFRecordWriter(str(path)) as writer:
        for name, function in functions.items():
            log = PredictionLog()
            request = log.predict_log.request
            request.model_spec.signature_name = name
            for key, spec in function.structured_input_signature[1].items():
                request.inputs[key].CopyFrom(tf.make_tensor_proto([_EXAMPLE[key]], spec.dtype))
            writer.write(log.SerializeToString())


def _publish(folder: Path, out: Path) -> Path:
    while True:
        latest = max((int(path.name) for path in out.iterdir() if path.name.isdecimal()), default=0)
        try:
            return folder.rename(out / str(latest + 1))
        except OSError as error:  # another export may have just taken this number
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
